"""The look of each method and variant, which is the same in every panel."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgba_array

from crax.storage.order import PAPER_METHODS

# Okabe and Ito's palette for colour-blind readers, less its yellow, which is faint on white.
_OKABE_ITO = ["#000000", "#CC79A7", "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00"]
PAPER_COLOURS = dict(zip(PAPER_METHODS, _OKABE_ITO, strict=True))
# From Tol's palettes, which serve the same readers.
OTHER_COLOURS = ["#332288", "#882255", "#999933", "#AA4499", "#117733", "#33BBEE", "#EE3377", "#888888"]
_SPARE_COLOURS = [to_hex((r, g, b)) for r, g, b in product(np.linspace(0, 0.8, 7), repeat=3)]
DISTINCT = 0.4  # the distance at which two thin lines are told apart at a glance
SWEEP = range(3, 6)  # with more variants, neighbours on one ramp of colours look alike
MARKERS = "os^Dv*phd"
DASHES = [(), (4, 1.5), (5, 1.2, 1, 1.2), (8, 2)]  # change once the markers are used up


class Look(NamedTuple):
    name: str  # short, and unique in its report
    label: str  # in full
    colour: str
    dashes: tuple[float, ...]
    marker: str


def colours(methods: list[str]) -> list[str]:
    """One for each entry, where a method has an entry for each of its variants.

    The paper's methods keep theirs, and each other entry takes the one furthest from all that are taken.
    A short sweep over one method alone runs from dark to light instead.
    """
    if len(set(methods)) == 1 and len(methods) in SWEEP:
        return [to_hex(rgb) for rgb in colormaps["viridis"](np.linspace(0, 0.88, len(methods)))]
    chosen = {methods.index(name): colour for name, colour in PAPER_COLOURS.items() if name in methods}
    for n in sorted({*range(len(methods))} - chosen.keys()):
        for palette in OTHER_COLOURS, _OKABE_ITO, _SPARE_COLOURS:
            room = _distances(palette, ["white", *chosen.values()]).min(axis=1)
            if room.max() >= DISTINCT:
                break
        chosen[n] = palette[room.argmax()]
    return [chosen[n] for n in range(len(methods))]


def _distances(first: list[str], second: list[str]) -> np.ndarray:
    """[first, second], with the usual weights for how well the eye sees red, green and blue."""
    gaps = to_rgba_array(first)[:, None, :3] - to_rgba_array(second)[None, :, :3]
    return np.sqrt(gaps**2 @ [3, 4, 2])


def full_name(method: str, variant: str) -> str:
    return f"{method}: {variant}" if variant else method


def choose_looks(summary: pd.DataFrame) -> dict[tuple[str, str], Look]:
    """By method and variant, in the report's order."""
    looks: dict[tuple[str, str], Look] = {}
    for method, variants in (
        summary.sort_values("order").drop_duplicates("order").groupby("method", sort=False)
    ):
        for n, own in enumerate(variants.itertuples()):
            name = f"{method} ({n + 1})" if len(variants) > 1 else method
            rounds, marker = divmod(len(looks), len(MARKERS))
            style = own.colour, DASHES[rounds % len(DASHES)], MARKERS[marker]
            looks[method, own.variant] = Look(name, full_name(name, own.variant), *style)
    return looks
