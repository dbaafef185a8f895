"""The order in which tables and figures show labels, unless the user chooses one."""

import re
from typing import Any

import pandas as pd

PAPER_METHODS = ("TrueBelief", "React-1", "React-2", "React-4", "GRU", "GRU-RAux", "GRU-CRAux")


def reading_order(labels: pd.Series) -> pd.Series:
    """The paper's methods come first, and numbers count by their value: width=32 before width=128."""

    def key(label: Any) -> tuple[Any, ...]:
        parts = re.split(r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)", str(label))
        natural = [float(part) if n % 2 else part for n, part in enumerate(parts)]
        return [*PAPER_METHODS, label].index(label), natural, label

    return labels.map({label: n for n, label in enumerate(sorted(labels.unique(), key=key))})
