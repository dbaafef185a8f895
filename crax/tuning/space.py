"""The settings that a search tries."""

import math
from typing import Any

from scipy.stats import qmc

from crax.errors import require
from crax.storage.settings import flatten

Point = dict[str, float]  # by dotted key


def points(space: dict[str, Any], count: int) -> list[Point]:
    """The start of one Sobol sequence, so a larger search begins with the trials of a smaller one."""
    ranges = {key: entry for key, entry in flatten(space) if entry is not None}
    for key, entry in ranges.items():
        require(
            isinstance(entry, list)
            and [type(end) in (int, float) for end in entry] == [True, True]
            and 0 < entry[0] <= entry[1] < math.inf,
            f"search.space.{key} must be [low, high] with 0 < low ≤ high, or null, not {entry}",
        )
    require(bool(ranges), "search.space holds no range")
    places = qmc.Sobol(len(ranges), rng=0).random_base2((count - 1).bit_length())[:count]
    return [
        {key: _value(ranges[key], share) for key, share in zip(ranges, place, strict=True)}
        for place in places
    ]


def _value(ends: list[float], share: float) -> float:
    """On a logarithmic scale. Two digits are all that 8 seeds could tell apart."""
    low, high = ends
    value = low * (high / low) ** float(share)
    return round(value) if type(low) is type(high) is int else min(max(float(f"{value:.2g}"), low), high)
