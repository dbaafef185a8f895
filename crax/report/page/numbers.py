"""Numbers as the page stores them. They are rounded here alone, and shown as they are stored."""

import math

import numpy as np
from numpy.typing import ArrayLike

FIGURES = 4


def short(values: ArrayLike, style: str = f".{FIGURES}g") -> list[float | None]:
    """Digits that nobody can see would be most of the file."""
    return [float(format(x, style)) if math.isfinite(x) else None for x in np.asarray(values, float).tolist()]


def style_for(values: ArrayLike) -> str:
    """Four figures, and more where an offset would leave too few for the values' range."""
    known = np.ma.masked_invalid(np.asarray(values, float)).compressed()
    offset = abs(known).max() / np.ptp(known) if len(known) and np.ptp(known) else 1
    return f".{FIGURES + min(max(math.floor(math.log10(offset)), 0), FIGURES)}g"
