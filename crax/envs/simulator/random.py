"""The `rng` of a simulator's functions. Its methods draw the same numbers whether compiled or not."""

import math
from functools import wraps
from typing import Any, NamedTuple

from numba import types
from numba.extending import overload, overload_method

from crax.envs.simulator.snapshot import Snapshot
from crax.ops.random import draw

_draw = Snapshot(draw.py_func, compiled=False).function
overload(_draw)(lambda stream, seed: lambda stream, seed: draw(stream, seed))


class Random(NamedTuple):
    """A few methods of NumPy's Generator, for one number at a time."""

    lane: Any  # its `stream` is an int64 array [1]

    def random(self) -> float:
        return _draw(self.lane.stream, 0)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * self.random()

    def integers(self, low: int, high: int | None = None) -> int:
        """From 0 to low − 1, or from low to high − 1."""
        if high is None:
            least, count = 0, int(low)
        else:
            least, count = int(low), int(high) - int(low)
        if count < 1:
            raise ValueError("rng.integers was given an empty range")
        return least + int(self.random() * count)

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        radius = math.sqrt(-2 * math.log(1 - self.random()))  # Box and Muller
        return loc + scale * radius * math.cos(2 * math.pi * self.random())


def _compile(method: Any) -> None:
    @wraps(method)  # Numba compares the two signatures
    def choose(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return method if self.instance_class is Random else None

    overload_method(types.BaseNamedTuple, method.__name__)(choose)


for _method in (Random.random, Random.uniform, Random.integers, Random.normal):
    _compile(_method)
