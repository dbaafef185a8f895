"""Gymnasium's action spaces as crax sees them."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from crax.errors import CraxError, require

MAX_ACTIONS = 4096


class Actions:
    """One discrete choice, numbered from 0. `decode` turns it into what the environment takes."""

    count: int  # as Spec.n_actions
    parts: tuple[int, ...] = ()
    continuous = False

    def __init__(self, space: Any) -> None:
        """The last component of a MultiDiscrete space varies fastest."""
        sizes, starts = classes(space)
        self.count = math.prod(sizes)
        _check_count(self.count)
        if isinstance(space, spaces.Discrete):
            self.decode: Any = range(starts[0], starts[0] + self.count).__getitem__
        else:
            table = (np.array(list(np.ndindex(*sizes))) + starts).astype(space.dtype)
            self.decode = lambda n: table[n].reshape(space.shape).copy()

    def random(self, generator: np.random.Generator, legal: np.ndarray) -> Any:
        """One that is legal, given [count] zeros and ones."""
        return int(generator.choice(np.flatnonzero(legal)))


class Parts(Actions):
    """A list with a choice for each component."""

    def __init__(self, space: Any) -> None:
        sizes, starts = classes(space)
        self.parts, self.count = tuple(sizes), sum(sizes)
        _check_count(self.count)
        self.decode = lambda action: np.add(action, starts).astype(space.dtype).reshape(space.shape)

    def random(self, generator: np.random.Generator, legal: np.ndarray) -> Any:
        return [Actions.random(self, generator, own) for own in np.split(legal, np.cumsum(self.parts)[:-1])]


class Reals(Actions):
    """A list of numbers from −1 to 1, which are stretched to the Box's bounds, or towards infinity."""

    continuous = True

    def __init__(self, space: spaces.Box) -> None:
        self.space, self.count = space, math.prod(space.shape)
        _check_count(self.count)
        self.low, self.high = (np.ravel(bound).astype(float) for bound in (space.low, space.high))
        self.decode = self._decode
        if space.is_bounded() and np.issubdtype(space.dtype, np.floating):
            self._sides, self.decode = (
                [*zip(self.low.tolist(), self.high.tolist(), strict=True)],
                self._stretch,
            )

    def _stretch(self, action: list[float]) -> np.ndarray:
        """The usual case, in plain Python, which is far quicker than NumPy for a few numbers."""
        real = [
            min(low + (x + 1) / 2 * (high - low), high)
            for x, (low, high) in zip(action, self._sides, strict=True)
        ]
        return np.array(real, self.space.dtype).reshape(self.space.shape)

    def _decode(self, action: list[float]) -> np.ndarray:
        share, low, high = (np.array(action) + 1) / 2, self.low, self.high
        inner = share.clip(1e-7, 1 - 1e-7)
        up, down = -np.log1p(-inner), np.log(inner)
        with np.errstate(invalid="ignore"):
            choices = [(up + down) / 2, high + down, low + up, low + share * (high - low)]
        real = np.choose(np.isfinite(high) + 2 * np.isfinite(low), choices)
        real = real if np.issubdtype(self.space.dtype, np.floating) else real.round()
        return real.clip(low, high).astype(self.space.dtype).reshape(self.space.shape)

    def random(self, generator: np.random.Generator, legal: np.ndarray) -> Any:
        return generator.uniform(-1, 1, self.count).astype(np.float32).tolist()


def actions_of(space: spaces.Space, joint: bool) -> Actions:
    if isinstance(space, spaces.Box):
        return Reals(space)
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return Actions(space) if joint else Parts(space)
    if isinstance(space, spaces.Discrete):
        return Actions(space)
    raise CraxError(
        f"its actions are a {type(space).__name__}, not Discrete, MultiDiscrete, MultiBinary or Box"
    )


def classes(space: Any) -> tuple[list[int], list[int]]:
    """How many values each number of a discrete space has, and the least of them."""
    if isinstance(space, spaces.MultiBinary):
        count = math.prod(space.shape)
        return [2] * count, [0] * count
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.ravel(sizes).tolist(), np.ravel(space.start).tolist()


def _check_count(count: int) -> None:
    require(count <= MAX_ACTIONS, f"it has more than {MAX_ACTIONS:,} actions")
