"""From a file's tables to the sparse model, checking that probabilities sum to 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crax.envs.legend import Legend
from crax.envs.pomdp import POMDP, Floats, Ints
from crax.envs.pomdp_file.body import Body, read_body
from crax.envs.pomdp_file.header import Header, read_header, read_start
from crax.envs.pomdp_file.table import NEVER, Table
from crax.envs.pomdp_file.tokens import Tokens
from crax.errors import CraxError, require

TOLERANCE = 1e-5 + 1e-12  # the format's, with room for rounding in the sum
MAX_OO_CELLS = 200_000_000


def pomdp_file(path: str) -> POMDP:
    """Reads a .pomdp file. A row that is marked `reset` ends the episode."""
    tokens = Tokens(path)
    header = read_header(tokens)
    start_at, start = tokens.at, read_start(tokens, header.states)
    body = read_body(tokens, header, start)
    if abs(start.sum() - 1) > TOLERANCE:
        raise tokens.error(f"the start sums to {start.sum():.7g}, not 1", start_at)

    shape = header.states.size, header.actions.size
    state, action = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    rows = Rows(tokens, header, body)
    row, successor, chance = rows.distributions("T", [action, state])
    steps = [action[row], state[row], successor]
    body.observations.spans(steps)  # too many outcomes are refused before the check below lists any
    rows.check_observations(action, state)
    step, observation, likelihood = rows.distributions("OO", steps)

    probability = chance[step] * likelihood
    possible = probability > 0  # a product can underflow
    step, observation = step[possible], observation[possible]
    reward = body.rewards.read([*(axis[step] for axis in steps), observation])
    return POMDP(
        name=Path(path).stem,
        n_observations=header.observations.size,
        discount=header.discount,
        start=start / start.sum(),
        terminal=np.isin(body.transitions.last_written([action, state]), body.resets).reshape(shape),
        offsets=np.searchsorted(row[step], np.arange(len(state) + 1)),
        successor=successor[step],
        observation=observation,
        reward=header.values * reward + 0.0,  # adding 0 turns −0 into 0
        probability=probability[possible],
        legend=lambda: Legend([*header.actions.index], [*header.observations.index], [*header.states.index]),
    )


@dataclass(frozen=True)
class Rows:
    """The rows of a file's probability tables. A row that does not sum to 1 is an error."""

    tokens: Tokens
    header: Header
    body: Body

    def distributions(self, kind: str, rows: Sequence[Ints]) -> tuple[Ints, Ints, Floats]:
        """The nonzero (position in `rows`, column, probability) of T, O or OO rows: [cells] each."""
        row, column, value = self._table(kind).nonzero(rows)
        total = np.bincount(row, value, minlength=len(rows[0]))
        wrong = np.flatnonzero(abs(total - 1) > TOLERANCE)
        if len(wrong):
            first = wrong[rows[0][wrong].argmin()]  # files go action by action
            raise self._error(kind, [int(axis[first]) for axis in rows], total[first])
        return row, column, value / total[row]

    def check_observations(self, action: Ints, successor: Ints) -> None:
        """Checks even the rows that no step leads to. The states that no OO names share theirs."""
        named = self.body.observations.named(axis=1)
        states = [*np.setdiff1d(np.arange(self.header.states.size), named)[:1], *named]
        too_large = f"the model is too large: its OO statements span over {MAX_OO_CELLS:,} entries"
        for done, state in enumerate(states):
            rows = [action, np.full(len(action), state), successor]
            cells = len(self.distributions("OO" if len(named) else "O", rows)[0])
            require(cells * (len(states) - done) <= MAX_OO_CELLS, f"{self.tokens.path}: {too_large}")

    def _table(self, kind: str) -> Table:
        return self.body.transitions if kind == "T" else self.body.observations

    def _error(self, kind: str, row: list[int], total: float) -> CraxError:
        states = row[2:] if kind == "O" else row[1:]
        labels = [self.header.actions.label(row[0]), *map(self.header.states.label, states)]
        cause = f"the row '{kind}: {' : '.join(labels)}' sums to {total:.7g}, not 1"
        time = int(self._table(kind).last_written([np.array([index]) for index in row])[0])
        if time == NEVER:
            return CraxError(f"{self.tokens.path}: {cause}: no statement writes it")
        if matrix := self.body.matrices & {time - 1, time}:
            width = (self.header.states if kind == "T" else self.header.observations).size
            time = self.tokens.after(matrix.pop(), row[-1] * width)
        return self.tokens.error(cause, time)
