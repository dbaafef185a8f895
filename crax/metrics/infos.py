"""Curves of the numbers that an environment puts in `info` at the last step of its episodes."""

import math
from collections.abc import Container
from typing import Any

import numpy as np

from crax.metrics.curves import POINTS, sparse_column

MOST_NAMES, LONGEST_NAME = 16, 64


class Infos:
    """Each seed keeps the first names that it meets, so that its state does not depend on its neighbours."""

    def __init__(self, seeds: int, steps: np.ndarray, used: bool) -> None:
        self.steps, room = steps, MOST_NAMES * used
        self.names = np.full((seeds, room), "", f"<U{LONGEST_NAME}")
        self.sums = np.zeros((seeds, room, POINTS, 2))  # with their counts

    def add(self, infos: list[tuple[int, dict[str, float]]], after: int) -> None:
        """Takes them out of the list. They are of the window that ended after so many steps."""
        point = np.searchsorted(self.steps, after)
        for n, info in infos:
            names = self.names[n].tolist()
            for name, value in info.items():
                name = name[:LONGEST_NAME]
                if name not in names and "" in names:
                    self.names[n, names.index("")] = names[names.index("")] = name
                if name in names and math.isfinite(value):
                    self.sums[n, names.index(name), point] += value, 1
        infos.clear()

    def curve(self, n: int, count: int, taken: Container[str]) -> dict[str, list[Any]]:
        """The n-th seed's first `count` points. A name that is taken gets a prefix."""
        with np.errstate(invalid="ignore"):
            means = self.sums[n, ..., 0] / self.sums[n, ..., 1]
        return {
            "info_" * (name in taken) + name: sparse_column(np.arange(POINTS), values, count)
            for name, values in zip(self.names[n].tolist(), means, strict=True)
            if name
        }
