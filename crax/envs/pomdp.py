"""A finite POMDP as one sparse table of outcomes."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from crax.envs.legend import Legend
from crax.errors import require

MAX_ROWS = 5_000_000
MAX_OUTCOMES = 20_000_000

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class POMDP:
    """Pr(s′, o, r | s, a), with one entry for each outcome that can happen.

    The outcomes of (s, a) are the entries offsets[i]:offsets[i + 1] of row i = s · n_actions + a,
    sorted by (s′, o). A terminal row draws and pays like any other, and then the episode ends.
    """

    name: str
    n_observations: int
    discount: float
    start: Floats  # [states]
    terminal: Bools  # [states, actions]
    offsets: Ints  # [states · actions + 1]
    successor: Ints  # [outcomes]
    observation: Ints  # [outcomes]
    reward: Floats  # [outcomes]
    probability: Floats  # [outcomes]
    legend: Callable[[], Legend] = field(default=Legend)  # made on demand, as a large model has many names

    def __post_init__(self) -> None:
        for name in ("start", "reward", "probability"):
            require(
                bool(np.isfinite(getattr(self, name)).all()), f"{self.name} has a {name} that is not finite"
            )

    @cached_property
    def digest(self) -> str:
        """Of its numbers, in the precision that they are trained in. Names play no part."""
        hashed = hashlib.sha256(
            repr((self.n_actions, int(self.n_observations), float(self.discount))).encode()
        )
        for whole in (self.terminal, self.offsets, self.successor, self.observation):
            hashed.update(np.ascontiguousarray(whole, "<i4").data)
        for real in (self.start, self.reward, self.probability):
            hashed.update(np.ascontiguousarray(real + 0.0, "<f4").data)  # adding 0 turns −0 into 0
        return hashed.hexdigest()[:16]

    @property
    def n_states(self) -> int:
        return self.terminal.shape[0]

    @property
    def n_actions(self) -> int:
        return self.terminal.shape[1]

    @cached_property
    def row(self) -> Ints:
        """The row of each outcome: [outcomes]."""
        return np.repeat(np.arange(self.terminal.size), np.diff(self.offsets))

    @cached_property
    def goes_on(self) -> Bools:
        """Whether the episode continues after each outcome: [outcomes]."""
        return ~self.terminal.ravel()[self.row]


def check_size(name: str, rows: int, outcomes: int = 0) -> None:
    """Refuses a model past the limits. Call it before allocating the tables."""
    require(rows <= MAX_ROWS, f"{name} is too large: over {MAX_ROWS:,} (state, action) pairs")
    require(outcomes <= MAX_OUTCOMES, f"{name} is too large: over {MAX_OUTCOMES:,} outcomes")


def deterministic(
    name: str,
    *,
    n_observations: int,
    discount: float,
    start: Floats,  # [states]
    successor: Ints,  # [states, actions]
    reward: Floats,  # [states, actions]
    terminal: Bools,  # [states, actions]
    signal: Ints,  # [next states, actions, k]: the observations that can follow, in rising order
    likelihood: Floats,  # [next states, actions, k]: their probabilities
    legend: Callable[[], Legend] = Legend,
) -> POMDP:
    """A model whose moves are certain. A terminal row draws s′ from the start distribution."""
    starts, ends = np.flatnonzero(start), terminal.ravel()
    branches = np.where(ends, len(starts), 1)
    check_size(name, terminal.size, int(branches.sum()) * signal.shape[-1])

    row = np.repeat(np.arange(terminal.size), branches)
    following, chance = successor.ravel()[row], np.ones(len(row))
    following[ends[row]] = np.tile(starts, ends.sum())
    chance[ends[row]] = np.tile(start[starts], ends.sum())

    action = row % terminal.shape[1]
    probability = chance[:, None] * likelihood[following, action]
    branch, k = np.nonzero(probability)
    return POMDP(
        name=name,
        n_observations=n_observations,
        discount=discount,
        start=start,
        terminal=terminal,
        offsets=np.searchsorted(row[branch], np.arange(terminal.size + 1)),
        successor=following[branch],
        observation=signal[following[branch], action[branch], k],
        reward=reward.ravel()[row[branch]].astype(np.float64),
        probability=probability[branch, k],
        legend=legend,
    )
