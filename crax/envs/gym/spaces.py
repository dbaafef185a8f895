"""Gymnasium's spaces as crax sees them: numbered actions, and observations as rows of numbers."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from crax.envs.pomdp import Floats
from crax.errors import CraxError, require

MAX_ACTIONS = 4096
MAX_NUMBERS = 4096  # in one observation
MAX_CLASSES = 100_000  # of all its discrete numbers together
MAX_RANGE = 1000  # bounds further apart are taken to say nothing of a Box's usual values
GAIN = 4  # what the bounds become before asinh; values mostly stay far inside them, and would be faint at 1

Path = tuple[int | str, ...]  # the keys that lead to a part of a nested observation


class Actions:
    """Numbers the actions from 0. In a MultiDiscrete space, the last component varies fastest."""

    def __init__(self, space: spaces.Space) -> None:
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            raise CraxError(f"its actions are a {type(space).__name__}, not Discrete or MultiDiscrete")
        sizes, starts = _classes(space)
        self.count = math.prod(sizes)
        require(self.count <= MAX_ACTIONS, f"it has more than {MAX_ACTIONS:,} actions")
        if isinstance(space, spaces.Discrete):
            self.decode: Any = range(starts[0], starts[0] + self.count).__getitem__
        else:
            table = (np.array(list(np.ndindex(*sizes))) + starts).astype(space.dtype)
            self.decode = lambda n: table[n].reshape(space.shape).copy()


class Observations:
    """A row holds the discrete numbers of an observation, and then the real ones."""

    def __init__(self, space: spaces.Space) -> None:
        self.parts = sorted(_parts(space, ()), key=lambda part: isinstance(part[1], spaces.Box))
        self.size = sum(math.prod(part.shape) for _, part in self.parts)
        require(
            1 <= self.size <= MAX_NUMBERS,
            f"an observation has {self.size:,} numbers, and must have from 1 to {MAX_NUMBERS:,}",
        )
        self.categories: list[int] = []
        self.starts: list[int] = []
        low, high = [], []
        for _, part in self.parts:
            if isinstance(part, spaces.Box):
                low += part.low.ravel().tolist()
                high += part.high.ravel().tolist()
            else:
                sizes, starts = _classes(part)
                self.categories += sizes
                self.starts += starts
        require(sum(self.categories) <= MAX_CLASSES, f"its observations have over {MAX_CLASSES:,} classes")
        self.centre, self.scale = np.reshape(list(map(_centre_and_scale, low, high)), (-1, 2)).T

    def slots(self, row: Floats) -> list[tuple[Path, Floats]]:
        """For each part of an observation, the view of the row [size] to copy it to."""
        views = np.split(row, np.cumsum([math.prod(part.shape) for _, part in self.parts])[:-1])
        return [
            (path, view.reshape(part.shape)) for (path, part), view in zip(self.parts, views, strict=True)
        ]

    def compress(self, reals: Floats) -> Floats:
        """[..., reals]. A fixed function, so that no seed depends on another and nothing drifts."""
        return np.arcsinh((reals - self.centre) * self.scale)


def _parts(space: spaces.Space, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _parts(part, (*path, key))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box):
        yield path, space
    else:
        raise CraxError(
            f"its observations hold a {type(space).__name__}; "
            "crax takes Discrete, MultiDiscrete, MultiBinary and Box, in any Tuple or Dict"
        )


def _classes(space: Any) -> tuple[list[int], list[int]]:
    """How many values each number of a discrete space has, and the least of them."""
    if isinstance(space, spaces.MultiBinary):
        count = math.prod(space.shape)
        return [2] * count, [0] * count
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(sizes).tolist(), np.ravel(space.start).tolist()


def _centre_and_scale(low: float, high: float) -> tuple[float, float]:
    return ((low + high) / 2, 2 * GAIN / (high - low)) if 0 < high - low <= MAX_RANGE else (0, 1)
