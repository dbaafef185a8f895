"""Square grids. Cell (x, y) has the index x · size + y; north is +y and east is +x."""

import numpy as np

from crax.envs.legend import Cell
from crax.envs.pomdp import Ints

NORTH, SOUTH, EAST, WEST, STAY = (0, 1), (0, -1), (1, 0), (-1, 0), (0, 0)
COMPASS = {NORTH: "north", SOUTH: "south", EAST: "east", WEST: "west"}


def square(size: int) -> list[Cell]:
    return [divmod(cell, size) for cell in range(size * size)]


def move(cell: Ints, directions: list[tuple[int, int]], size: int) -> Ints:
    """Where each direction leads from each cell, stopping at walls: [cells] → [cells, directions]."""
    x, y = np.divmod(cell[:, None], size)
    dx, dy = np.transpose(directions)
    return np.clip(x + dx, 0, size - 1) * size + np.clip(y + dy, 0, size - 1)
