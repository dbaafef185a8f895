"""The order and the look of methods and their variants, in every panel."""

import re
import zlib
from collections import Counter
from typing import Any, NamedTuple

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
OTHER_COLOURS = ["#332288", "#882255", "#999933", "#AA4499", "#117733"]  # from Tol's muted palette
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


def reading_order(labels: pd.Series) -> pd.Series:
    """The paper's methods come first, and numbers count by their value: width=32 before width=128."""
    first = list(PAPER_COLOURS)

    def key(label: str) -> tuple[Any, ...]:
        parts = re.split(r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)", label)
        natural = [float(part) if n % 2 else part for n, part in enumerate(parts)]
        return first.index(label) if label in first else len(first), natural, label

    return labels.map({label: n for n, label in enumerate(sorted(labels.unique(), key=key))})


def choose_looks(summary: pd.DataFrame) -> dict[tuple[str, str], Look]:
    """By method and variant. Those that share a colour differ in their dashes and markers."""
    looks = {}
    used: Counter[str] = Counter()
    ordered = summary.sort_values(["method", "variant"], key=reading_order)
    for method, variants in ordered.groupby("method", sort=False)["variant"].unique().items():
        shade = colour(method)
        for number, variant in enumerate(variants, 1):
            name = f"{method} ({number})" if len(variants) > 1 else method
            label, n = f"{name}: {variant}" if variant else name, used[shade]
            looks[method, variant] = Look(
                name, label, shade, DASHES[n % len(DASHES)], MARKERS[n % len(MARKERS)]
            )
            used[shade] += 1
    return looks
