"""The named numbers of a simulator's state, or of its observation."""

import math
from collections.abc import Mapping
from numbers import Integral
from numbers import Real as Number
from typing import Any, NamedTuple

import numpy as np

from crax.errors import CraxError, require

MAX_NUMBERS = 100_000
MAX_RANGE, GAIN = 1000, 4  # as for a Gymnasium Box: bounds this close are mapped to ±GAIN before asinh


class Discrete(NamedTuple):
    """A whole number from 0 to n − 1, or an array of them."""

    n: int
    shape: int | tuple[int, ...] = ()


class Real(NamedTuple):
    """A finite number from `low` to `high`, or an array of them."""

    low: float = -math.inf
    high: float = math.inf
    shape: int | tuple[int, ...] = ()


class Fields:
    """Lays the numbers out in a row of 8-byte words, the discrete ones first, as a token has them."""

    def __init__(self, what: str, declared: Mapping[str, Discrete | Real]) -> None:
        require(isinstance(declared, Mapping) and bool(declared), f"{what} must be a dict of its fields")
        for name in declared:
            require(isinstance(name, str) and name.isidentifier(), f"{what} has a field {name!r}: no name")
        self.what, self._prefix = what, "" if what in declared else f"{what}."
        checked = {name: _checked(self._prefix + name, field) for name, field in declared.items()}
        self.declared = dict(sorted(checked.items(), key=lambda item: isinstance(item[1], Real)))
        sizes = [math.prod(field.shape) for field in self.declared.values()]
        self.size = sum(sizes)
        require(self.size <= MAX_NUMBERS, f"{what} has {self.size:,} numbers, and may have {MAX_NUMBERS:,}")
        self.dtype = np.dtype(
            [(name, int if isinstance(f, Discrete) else float, f.shape) for name, f in self.declared.items()]
        )
        each = [field for field, size in zip(self.declared.values(), sizes, strict=True) for _ in range(size)]
        self.categories = tuple(int(field.n) for field in each if isinstance(field, Discrete))
        self.reals = [field for field in each if isinstance(field, Real)]
        self.width = sum(self.categories) + len(self.reals)  # of a vector whose discrete parts are one-hot

    def places(self) -> np.ndarray:
        """Where each number begins in that vector: [size]."""
        return np.cumsum([0, *self.categories, *[1] * len(self.reals)])[:-1]

    def scaling(self) -> np.ndarray:
        """Each real's low, high, centre and scale: [reals, 4]."""
        rows = [
            (low, high, *(((low + high) / 2, 2 * GAIN / (high - low)) if high - low <= MAX_RANGE else (0, 1)))
            for low, high, _ in self.reals
        ]
        return np.array(rows, float).reshape(-1, 4)

    def encode(self, values: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """The index and the value [size] of the sparse vector, as the loop writes them."""
        shapes = {name: field.shape for name, field in self.declared.items()}
        require(
            isinstance(values, Mapping) and all(np.shape(values.get(k, [])) == v for k, v in shapes.items()),
            f"the {self.what} must be a dict of numbers with these shapes: {shapes}",
        )
        self.check(values)
        numbers = np.concatenate([np.ravel(values[name]) for name in shapes])
        classes, reals = np.split(numbers, [len(self.categories)])
        _, _, centre, scale = self.scaling().T
        index = self.places() + np.append(classes, np.zeros_like(reals)).astype(int)
        return index, np.append(np.ones_like(classes), np.arcsinh((reals - centre) * scale))

    def check(self, values: Any) -> None:
        """`values` has an array for each field's name."""
        for name, field in self.declared.items():
            own = np.asarray(values[name])
            if isinstance(field, Discrete):
                inside, bounds = (own >= 0) & (own < field.n) & (own % 1 == 0), f"from 0 to {field.n - 1}"
            else:
                inside = np.isfinite(own) & (own >= field.low) & (own <= field.high)
                bounds = f"finite and from {field.low:g} to {field.high:g}"
            if not inside.all():
                raise CraxError(f"{self._prefix}{name} is {own[~inside][0]}, but was declared to be {bounds}")


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _checked(name: str, field: Any) -> Any:
    """With its shape as a tuple."""
    if isinstance(field, Discrete):
        require(is_count(field.n), f"{name} must have 1 or more classes, not {field.n!r}")
    elif isinstance(field, Real):
        numbers = isinstance(field.low, Number) and isinstance(field.high, Number)
        require(numbers and field.low < field.high, f"{name} needs numbers low < high, not {field}")
    else:
        raise CraxError(f"{name} must be a crax.Discrete or a crax.Real, not {field!r}")
    shape = tuple(field.shape) if isinstance(field.shape, tuple | list) else (field.shape,)
    require(all(map(is_count, shape)), f"{name} needs a shape of positive integers, not {field.shape}")
    return field._replace(shape=shape)
