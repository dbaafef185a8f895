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
        self.space: Any = space
        self._table = np.array(list(np.ndindex(*sizes))) + starts

    def decode(self, action: Any) -> Any:
        return self.decode_all(np.reshape(action, (1, -1)))[0]

    def decode_all(self, actions: np.ndarray) -> list[Any]:
        """[n, entries]"""
        values = self._values(actions).reshape(len(actions), *self.space.shape).astype(self.space.dtype)
        if isinstance(self.space, spaces.Discrete):
            return values.tolist()
        return list(values) if self.space.shape else [values[n, ...] for n in range(len(values))]

    def _values(self, actions: np.ndarray) -> np.ndarray:
        return self._table.take(actions, axis=0)

    def random(self, generator: np.random.Generator, legal: np.ndarray) -> Any:
        """One that is legal, given [count] zeros and ones."""
        return int(generator.choice(np.flatnonzero(legal)))


class Parts(Actions):
    """A list with a choice for each component."""

    def __init__(self, space: Any) -> None:
        sizes, self._starts = classes(space)
        self.space, self.parts, self.count = space, tuple(sizes), sum(sizes)
        _check_count(self.count)

    def _values(self, actions: np.ndarray) -> np.ndarray:
        return actions + self._starts

    def random(self, generator: np.random.Generator, legal: np.ndarray) -> Any:
        return [Actions.random(self, generator, own) for own in np.split(legal, np.cumsum(self.parts)[:-1])]


class Reals(Actions):
    """A list of numbers from −1 to 1, which are stretched to the Box's bounds, or towards infinity."""

    continuous = True

    def __init__(self, space: spaces.Box) -> None:
        self.space, self.count = space, math.prod(space.shape)
        _check_count(self.count)
        self.low, self.high = (np.ravel(bound).astype(float) for bound in (space.low, space.high))
        self._span = np.nan_to_num(self.high - self.low, posinf=0)
        self._is_bounded = space.is_bounded() and np.issubdtype(space.dtype, np.floating)

    def _values(self, actions: np.ndarray) -> np.ndarray:
        share, low, high = (actions.astype(float) + 1) / 2, self.low, self.high
        stretched = np.minimum(low + share * self._span, high)
        if self._is_bounded:
            return stretched
        inner = share.clip(1e-7, 1 - 1e-7)
        up, down = -np.log1p(-inner), np.log(inner)
        choices = [(up + down) / 2, high + down, low + up, stretched]
        real = np.choose(np.isfinite(high) + 2 * np.isfinite(low), choices)
        real = real if np.issubdtype(self.space.dtype, np.floating) else real.round()
        return real.clip(low, high)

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
