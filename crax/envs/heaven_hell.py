"""HeavenHell-n: ask the priest which exit is heaven, then remember it on the way there."""

import numpy as np

from crax.envs.grid import COMPASS, EAST, NORTH, SOUTH, WEST
from crax.envs.legend import Legend, Variable, place
from crax.envs.pomdp import POMDP, check_size, deterministic
from crax.errors import require

ACTIONS = [NORTH, SOUTH, EAST, WEST]


def heaven_hell(size: int) -> POMDP:
    """State = side · cells + cell, where side 0 has heaven on the left."""
    require(size >= 1, f"env.size must be at least 1, not {size}")
    name, cells = f"HeavenHell-{size}", 4 * size + 2
    check_size(name, 2 * cells * len(ACTIONS))

    stem = [(0, y) for y in range(size + 1)]
    arms = [(sign * x, size) for sign in (-1, 1) for x in range(1, size + 1)]
    corridor = [(x, -1) for x in range(size + 1)]
    cell_at = {place: cell for cell, place in enumerate(stem + arms + corridor)}
    neighbour = np.array(
        [[cell_at.get((x + dx, y + dy), cell) for dx, dy in ACTIONS] for (x, y), cell in cell_at.items()]
    )

    side, cell = np.divmod(np.arange(2 * cells), cells)
    left, right, priest = cell == 2 * size, cell == 3 * size, cell == cells - 1
    payoff = np.where(side == 0, 1, -1) * (left.astype(int) - right)
    reward = np.repeat(payoff[:, None], len(ACTIONS), axis=1).astype(float)
    signal = np.broadcast_to((cell + side * priest)[:, None, None], (*reward.shape, 1))

    def legend() -> Legend:
        agent, exits = place("Agent", cell, list(cell_at)), [(-size, size), (size, size)]
        seen = [*(f"at {label}" for label in agent.labels[:-1]), "heaven is west", "heaven is east"]
        heaven = Variable("Heaven", side, ["west", "east"], exits)
        actions, landmarks = [COMPASS[way] for way in ACTIONS], [("Start", stem[0]), ("Priest", corridor[-1])]
        return Legend(actions, seen, variables=[agent, heaven], landmarks=landmarks)

    return deterministic(
        name,
        n_observations=cells + 1,
        discount=0.99,
        start=(cell == 0) / 2,
        successor=side[:, None] * cells + neighbour[cell],
        reward=reward,
        terminal=reward != 0,
        signal=signal,
        likelihood=np.ones(signal.shape),
        legend=legend,
    )
