"""What a finite POMDP's numbers stand for, to measure and to draw beliefs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Cell = tuple[int, int]  # (x, y) on a grid


class Variable(NamedTuple):
    """One part of the state, such as the agent's cell or a rock's quality."""

    name: str
    of_state: NDArray[np.int64]  # [states]: its value in each
    labels: Sequence[str]  # of its values
    cells: Sequence[Cell | None] = ()  # where on the grid each value's probability is shown


class Legend(NamedTuple):
    """Whatever is empty goes by its number. On a grid, the first variable is the agent's cell."""

    actions: Sequence[str] = ()
    observations: Sequence[str] = ()
    states: Sequence[str] = ()
    variables: Sequence[Variable] = ()  # their marginals must determine the belief
    landmarks: Sequence[tuple[str, Cell]] = ()  # cells that are drawn with a name


def place(name: str, of_state: NDArray[np.int64], cells: Sequence[Cell]) -> Variable:
    return Variable(name, of_state, [str(cell) for cell in cells], cells)
