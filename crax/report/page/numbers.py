"""Numbers as the page stores them."""

import math

import numpy as np


def short(values: np.typing.ArrayLike, style: str = ".4g") -> list[float | None]:
    """Digits that nobody can see would be most of the file."""
    return [float(format(x, style)) if math.isfinite(x) else None for x in np.asarray(values, float).tolist()]
