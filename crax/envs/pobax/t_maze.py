"""T-Maze: see the goal's side at the start of a corridor, and turn that way at its end."""

from typing import Any

from crax.envs.simulator.fields import Discrete
from crax.envs.simulator.problem import Simulator

NORTH, SOUTH, EAST, WEST = range(4)
CORRIDOR, CUE, JUNCTION = range(3)  # where the goal is north, the start looks like the corridor
RIGHT, WRONG = 4.0, -0.1


def t_maze(size: int, max_steps: int) -> Simulator:
    junction = size + 1

    def look(state: Any) -> int:
        if state.cell == junction:
            return JUNCTION
        return CUE if state.cell == 0 and state.goal == SOUTH else CORRIDOR

    def reset(state: Any, observation: Any, rng: Any) -> None:
        state.goal = rng.integers(2)
        observation.view = look(state)

    def step(state: Any, action: int, observation: Any, rng: Any) -> tuple[float, bool]:
        if action == EAST:
            state.cell = min(state.cell + 1, junction)
        elif action == WEST:
            state.cell = max(state.cell - 1, 0)
        elif state.cell == junction:
            return RIGHT if action == state.goal else WRONG, True
        observation.view = look(state)
        return 0.0, False

    return Simulator(
        f"pobax-TMaze-{size}",
        state={"cell": Discrete(junction + 1), "goal": Discrete(2)},
        observation={"view": Discrete(3)},
        actions=4,
        rewards=(WRONG, 0, RIGHT),
        discount=0.99,
        max_steps=max_steps,
        reset=reset,
        step=step,
    )
