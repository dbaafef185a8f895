"""First bounds, which need no beliefs: a blind agent from below, and one that sees the state from above."""

from collections.abc import Callable
from time import monotonic

import numpy as np
from scipy.sparse import csr_array

from crax.envs.pomdp import Floats

PRECISION = 1e-9  # relative to the largest value


def blind_values(moves: csr_array, reward: Floats, discount: float, deadline: float) -> Floats:
    """At most the value of repeating each action for ever: [states, actions]."""
    actions, entries = reward.shape[1], moves.tocoo()
    same_action = entries.col.astype(np.int64) * actions + entries.row % actions
    chain = csr_array((entries.data, (entries.row, same_action)), (reward.size, reward.size))

    def step(value: Floats) -> Floats:
        return reward.ravel() + discount * (chain @ value)

    return _fixed_point(step, reward.size, discount, deadline)[0].reshape(reward.shape)


def seeing_values(moves: csr_array, reward: Floats, discount: float, deadline: float) -> Floats:
    """At least the best value of an agent that sees the state: [states]."""

    def step(value: Floats) -> Floats:
        return (reward + discount * (moves @ value).reshape(reward.shape)).max(axis=1)

    return _fixed_point(step, len(reward), discount, deadline)[1]


def _fixed_point(
    step: Callable[[Floats], Floats], size: int, discount: float, deadline: float
) -> tuple[Floats, Floats]:
    """Brackets a Bellman operator's fixed point. MacQueen's bounds hold however early it stops."""
    value = np.zeros(size)
    while True:
        previous, value = value, step(value)
        remainder = (value - previous) * discount / (1 - discount)
        if abs(remainder).max() <= PRECISION * abs(value).max() or monotonic() >= deadline:
            return value + remainder.min(initial=0), value + remainder.max(initial=0)
