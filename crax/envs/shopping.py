"""Shopping-n: ask once where the item is, then remember it on the way there."""

import numpy as np

from crax.envs.grid import EAST, NORTH, SOUTH, STAY, WEST, move, square
from crax.envs.legend import Legend, place
from crax.envs.pomdp import POMDP, check_size, deterministic
from crax.errors import require

ACTIONS = [STAY, WEST, EAST, NORTH, SOUTH, STAY]
NAMES = ["query", "left", "right", "up", "down", "buy"]
QUERY, BUY = 0, 5


def shopping(size: int) -> POMDP:
    """State = agent's cell · cells + item's cell. Observations: the agent's cells, then the item's."""
    require(size >= 1, f"env.size must be at least 1, not {size}")
    name, cells = f"Shopping-{size}", size * size
    check_size(name, cells * cells * len(ACTIONS))

    agent, item = np.divmod(np.arange(cells * cells), cells)
    successor = move(agent, ACTIONS, size) * cells + item[:, None]
    reward = np.full(successor.shape, -1.0)
    reward[:, QUERY] = -2
    reward[:, BUY] = np.where(agent == item, 10, -5)
    signal = np.tile(agent[:, None, None], (1, len(ACTIONS), 1))
    signal[:, QUERY, 0] = cells + item

    def legend() -> Legend:
        parts = place("Agent", agent, square(size)), place("Item", item, square(size))
        seen = [f"{what} {cell}" for what in ("at", "item at") for cell in square(size)]
        return Legend(NAMES, seen, variables=parts, landmarks=[("Start", (0, 0))])

    return deterministic(
        name,
        n_observations=2 * cells,
        discount=0.99,
        start=(agent == 0) / cells,
        successor=successor,
        reward=reward,
        terminal=reward > 0,
        signal=signal,
        likelihood=np.ones(signal.shape),
        legend=legend,
    )
