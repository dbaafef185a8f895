"""The passive T-Maze (Ni et al., 2023): a test of memory alone, as there is no time for a single detour."""

from typing import Any

from crax.envs.simulator.fields import Discrete
from crax.envs.simulator.problem import Simulator

EAST, WEST, NORTH, SOUTH = range(4)
CORRIDOR, JUNCTION = 2, 3  # 0 and 1 are the cues, which only the first observation shows


def passive_t_maze(size: int) -> Simulator:
    """The junction is `size` moves away, and the episode has one step more. The right turn there pays 1.

    Each earlier step that ends behind the quickest walk costs 1 / size.
    """

    def reset(state: Any, observation: Any, rng: Any) -> None:
        observation.view = state.goal = rng.integers(2)

    def step(state: Any, action: int, observation: Any, rng: Any) -> tuple[float, bool]:
        if state.time == size:
            observation.view = CORRIDOR
            return 1.0 * (state.cell == size and action == NORTH + state.goal), True
        state.time += 1
        state.cell = max(state.cell + (action == EAST) - (action == WEST), 0)
        observation.view = JUNCTION if state.cell == size else CORRIDOR
        return -1 / size if state.cell < state.time else 0.0, False

    return Simulator(
        f"PassiveTMaze-{size}",
        state={"goal": Discrete(2), "cell": Discrete(size + 1), "time": Discrete(size + 1)},
        observation={"view": Discrete(4)},
        actions=4,
        rewards=(-1 / size, 0, 1),
        max_steps=size + 1,
        reset=reset,
        step=step,
    )
