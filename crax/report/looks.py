"""How a method and its variants look, in every panel."""

import zlib
from collections import Counter
from typing import NamedTuple

import pandas as pd

# Okabe and Ito's palette for colour-blind readers, less its yellow, which is faint on white.
PAPER_COLOURS = {
    "TrueBelief": "#000000",
    "React-1": "#CC79A7",
    "React-2": "#E69F00",
    "React-4": "#56B4E9",
    "GRU": "#009E73",
    "GRU-RAux": "#0072B2",
    "GRU-CRAux": "#D55E00",
}
OTHER_COLOURS = ["#332288", "#882255", "#999933", "#AA4499", "#117733", "#DDCC77"]  # from Tol's muted one
# The lengths have no common factor, so each pair comes once before any repeats.
DASHES = [(), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (8, 2)]
MARKERS = "os^Dv*phd"


class Look(NamedTuple):
    name: str  # short, and unique in its report
    label: str  # in full
    colour: str
    dashes: tuple[float, ...]
    marker: str


def colour(method: str) -> str:
    """It depends on the name alone, so that it is the same in every report."""
    return PAPER_COLOURS.get(method, OTHER_COLOURS[zlib.crc32(method.encode()) % len(OTHER_COLOURS)])


def choose_looks(summary: pd.DataFrame) -> dict[tuple[str, str], Look]:
    """By method and variant. Those that share a colour differ in their dashes and markers."""
    looks = {}
    used: Counter[str] = Counter()
    for method, variants in summary.groupby("method", sort=False)["variant"].unique().items():
        shade = colour(method)
        for number, variant in enumerate(variants, 1):
            name = f"{method} ({number})" if len(variants) > 1 else method
            label, n = f"{name}: {variant}" if variant else name, used[shade]
            looks[method, variant] = Look(
                name, label, shade, DASHES[n % len(DASHES)], MARKERS[n % len(MARKERS)]
            )
            used[shade] += 1
    return looks
