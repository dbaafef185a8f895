"""The settings that a search tries."""

import math
from collections.abc import Iterator
from typing import Any

from scipy.stats import qmc

from crax.errors import require

Point = dict[str, float]  # by dotted key


def points(space: dict[str, Any], count: int) -> list[Point]:
    """The start of one Sobol sequence, so a larger search begins with the trials of a smaller one."""
    ranges = dict(_ranges(space))
    require(bool(ranges), "search.space holds no range")
    places = qmc.Sobol(len(ranges), rng=0).random_base2((count - 1).bit_length())[:count]
    return [
        {key: _value(ranges[key], share) for key, share in zip(ranges, place, strict=True)}
        for place in places
    ]


def _ranges(space: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[float]]]:
    for key, entry in space.items():
        if isinstance(entry, dict):
            yield from _ranges(entry, f"{prefix}{key}.")
        elif entry is not None:
            require(
                isinstance(entry, list)
                and [type(end) in (int, float) for end in entry] == [True, True]
                and 0 < entry[0] <= entry[1] < math.inf,
                f"search.space.{prefix}{key} must be [low, high] with 0 < low ≤ high, or null, not {entry}",
            )
            yield prefix + key, entry


def _value(ends: list[float], share: float) -> float:
    """On a logarithmic scale. Two digits are all that 8 seeds could tell apart."""
    low, high = ends
    value = low * (high / low) ** float(share)
    return round(value) if type(low) is type(high) is int else min(max(float(f"{value:.2g}"), low), high)
