"""A hidden state from `info`, as a sparse vector for the critic."""

from typing import Any

import numpy as np

from crax.envs.gym.observations import BASE, MAX_NUMBERS
from crax.errors import require

DIGITS = 4  # of a whole number, whose range is not known


class State:
    """Whole numbers are read as their digits, each one-hot. Any others go through asinh."""

    def __init__(self, key: str, example: Any) -> None:
        self.key, values = key, numbers(example)
        self.count, self.is_whole = len(values), values.dtype.kind in "biu"

    @property
    def entries(self) -> int:
        return self.count * (DIGITS if self.is_whole else 1)

    @property
    def width(self) -> int:
        return self.entries * (BASE if self.is_whole else 1)

    @classmethod
    def find(cls, key: str | None, info: dict[str, Any]) -> State | None:
        values = numbers(info[key]) if key in info else np.empty(0)
        usable = key is not None and 1 <= len(values) <= MAX_NUMBERS and values.dtype.kind in "biuf"
        return cls(key, values) if usable else None

    def take_in(self, info: dict[str, Any]) -> None:
        """From trial play, as a real number may begin an episode as a whole one."""
        values = numbers(info.get(self.key, ()))
        self.is_whole = self.is_whole and not (values.dtype.kind == "f" and (values % 1).any())

    def read(self, infos: list[dict[str, Any]]) -> np.ndarray:
        """[infos, count]"""
        states = [numbers(info.get(self.key, ())) for info in infos]
        require(
            all(len(state) == self.count and np.isfinite(state).all() for state in states),
            f"info['{self.key}'] must hold {self.count} finite numbers at every step",
        )
        return np.array(states)

    def encode(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[n, count] → indices and values, each [n, entries]."""
        places = np.tile(np.arange(self.entries), (len(states), 1))
        if not self.is_whole:
            return places, np.arcsinh(states)
        require(
            not (states % 1).any(),
            f"info['{self.key}'] was whole, and now has a fraction. Give it floats from the start",
        )
        digits = states.astype(np.int64)[..., None] // BASE ** np.arange(DIGITS) % BASE
        digits = digits.reshape(len(states), -1)
        return BASE * places + digits, digits != 0


def numbers(value: Any) -> np.ndarray:
    """All of them, from any nest of tuples, lists and dictionaries."""
    parts = [*value.values()] if isinstance(value, dict) else value
    if isinstance(parts, tuple | list) and parts:
        return np.concatenate([numbers(part) for part in parts])
    return np.ravel(parts)
