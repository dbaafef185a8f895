"""From a file's tables to the sparse model, checking that probabilities sum to 1."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from crax.envs.pomdp import POMDP, Floats, Ints
from crax.envs.pomdp_file.body import read_body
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
    row, successor, chance = _distributions(tokens, header, "T", body.transitions, [action, state])
    _check_observations(tokens, header, body.observations, action, state)
    steps = [action[row], state[row], successor]
    step, observation, likelihood = _distributions(tokens, header, "OO", body.observations, steps)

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
    )


def _check_observations(tokens: Tokens, header: Header, table: Table, action: Ints, successor: Ints) -> None:
    """Every row must sum to 1, even if no step leads to it. States that no OO names share their rows."""
    named = table.named(axis=1)
    states = [*np.setdiff1d(np.arange(header.states.size), named)[:1], *named]
    for done, state in enumerate(states):
        rows = [action, np.full(len(action), state), successor]
        cells = len(_distributions(tokens, header, "OO" if len(named) else "O", table, rows)[0])
        require(
            cells * (len(states) - done) <= MAX_OO_CELLS,
            f"{tokens.path}: the model is too large: its OO statements span over {MAX_OO_CELLS:,} entries",
        )


def _distributions(
    tokens: Tokens, header: Header, kind: str, table: Table, rows: Sequence[Ints]
) -> tuple[Ints, Ints, Floats]:
    """The nonzero (row, column, probability) of the given (action, state, …) rows, each summing to 1."""
    row, column, value = table.nonzero(rows)
    total = np.bincount(row, value, minlength=len(rows[0]))
    wrong = np.flatnonzero(abs(total - 1) > TOLERANCE)[:1]
    if len(wrong):
        action, *states = (int(axis[wrong[0]]) for axis in rows)
        labels = [header.actions.label(action), *map(header.states.label, states[kind == "O" :])]
        cause = f"the row '{kind}: {' : '.join(labels)}' sums to {total[wrong[0]]:.7g}, not 1"
        time = int(table.last_written([axis[wrong] for axis in rows])[0])
        if time == NEVER:
            raise CraxError(f"{tokens.path}: {cause}: no statement writes it")
        raise tokens.error(cause, time)
    return row, column, value / total[row]
