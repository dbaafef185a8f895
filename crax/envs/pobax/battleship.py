"""Battleship: sink four hidden ships in few shots, told only whether each shot hit."""

from typing import Any

from crax.envs.simulator.fields import Discrete
from crax.envs.simulator.problem import Simulator

SIDE, SHIPS = 10, (5, 4, 3, 2)
CELLS, SHIP_CELLS = SIDE * SIDE, sum(SHIPS)


def battleship(discount: float) -> Simulator:
    """A cell is row · 10 + column. The last shot pays 100, and each other one costs 1."""
    return Simulator(
        "pobax-Battleship",
        state={"ship": Discrete(2, CELLS), "shot": Discrete(2, CELLS), "hits": Discrete(SHIP_CELLS + 1)},
        observation={"hit": Discrete(2)},
        actions=CELLS,
        rewards=(-1, CELLS),
        discount=discount,
        max_steps=CELLS,
        reset=reset,
        step=step,
        legal=legal,
        shows_mask=False,
    )


def reset(state: Any, observation: Any, rng: Any) -> None:
    for length in SHIPS:
        # The direction is drawn once, and then the place until it is free. Ships may touch.
        along, across = (1, SIDE) if rng.integers(2) else (SIDE, 1)
        while True:
            bow = along * rng.integers(SIDE - length + 1) + across * rng.integers(SIDE)
            taken = 0
            for k in range(length):
                taken += state.ship[bow + k * along]
            if not taken:
                break
        for k in range(length):
            state.ship[bow + k * along] = 1


def step(state: Any, action: int, observation: Any, rng: Any) -> tuple[int, bool]:
    state.shot[action] = 1
    observation.hit = state.ship[action]
    state.hits += observation.hit
    return (CELLS, True) if state.hits == SHIP_CELLS else (-1, False)


def legal(state: Any, action: int) -> bool:
    return not state.shot[action]
