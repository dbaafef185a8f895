"""RockSample with rocks that are drawn for each run, and a start that is drawn for each episode."""

import math
from typing import Any

import numpy as np

from crax.envs.simulator.fields import Discrete
from crax.envs.simulator.problem import Simulator
from crax.errors import require

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # north, east, south and west, as (row, column)
SAMPLE, FIRST_CHECK = 4, 5
HALF_EFFICIENCY_DISTANCE = 20


def rock_sample(size: int, rocks: int, max_steps: int) -> Simulator:
    """The reading is 0 after any action but a check. Then it is 1 + 2 · rock, and 1 more if it looks good."""
    last = size - 1  # the column that is the exit
    require(size >= 2, f"env.size must be at least 2, not {size}")
    require(
        1 <= rocks <= size * last, f"env.rocks must be from 1 to {size * last} at size {size}, not {rocks}"
    )
    accuracy = np.array(  # by the rows and the columns between the agent and a rock
        [
            [
                (1 + 2 ** (-math.hypot(rows, columns) / HALF_EFFICIENCY_DISTANCE)) / 2
                for columns in range(size)
            ]
            for rows in range(size)
        ]
    )

    def rock_at(state: Any, row: int, column: int, placed: int) -> int:
        for rock in range(placed):
            if state.rock_row[rock] == row and state.rock_column[rock] == column:
                return rock
        return -1

    def setup(state: Any, rng: Any) -> None:
        placed = 0
        while placed < rocks:
            row, column = rng.integers(size), rng.integers(last)
            if rock_at(state, row, column, placed) < 0:
                state.rock_row[placed], state.rock_column[placed] = row, column
                placed += 1

    def reset(state: Any, observation: Any, rng: Any) -> None:
        for rock in range(rocks):
            state.good[rock] = rng.integers(2)
        observation.row = state.row = rng.integers(size)
        observation.column = state.column = rng.integers(last)

    def step(state: Any, action: int, observation: Any, rng: Any) -> tuple[float, bool]:
        reward = 0.0
        if action < SAMPLE:
            state.row = min(max(state.row + MOVES[action, 0], 0), last)
            state.column = max(state.column + MOVES[action, 1], 0)
        elif action == SAMPLE:
            rock = rock_at(state, state.row, state.column, rocks)
            if rock >= 0:
                reward = 10.0 if state.good[rock] else -10.0
                state.good[rock] = 0
        else:
            rock = action - FIRST_CHECK
            rows, columns = abs(state.row - state.rock_row[rock]), abs(state.column - state.rock_column[rock])
            wrong = rng.random() >= accuracy[rows, columns]
            observation.reading = 1 + 2 * rock + (state.good[rock] ^ wrong)
        observation.row, observation.column = state.row, state.column
        return (10.0, True) if state.column == last else (reward, False)

    place = {"row": Discrete(size), "column": Discrete(size)}
    layout = {"rock_row": Discrete(size, rocks), "rock_column": Discrete(last, rocks)}
    return Simulator(
        f"pobax-RockSample-{size}-{rocks}",
        state={**place, "good": Discrete(2, rocks), **layout},
        observation={**place, "reading": Discrete(1 + 2 * rocks)},
        actions=FIRST_CHECK + rocks,
        rewards=(-10, 0, 10),
        discount=0.99,
        max_steps=max_steps,
        setup=setup,
        reset=reset,
        step=step,
    )
