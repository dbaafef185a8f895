"""What a report calls its runs, and the order and the colours in which it shows them."""

from collections.abc import Mapping, Sequence

import pandas as pd

from crax.errors import require
from crax.report.looks import colours
from crax.storage.filters import PROBLEM_KEYS, STATES, Filter, places
from crax.storage.order import reading_order
from crax.storage.results import CONDITION
from crax.storage.scores import RUN
from crax.storage.variants import tell_apart

_LABELLED = ["problem", "method", "variant", "method_variant"]


def named(
    runs: pd.DataFrame, points: pd.DataFrame, filters: Sequence[Filter], labels: Mapping[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The chosen runs and their points. Variants now name only what differs among those."""
    asked = {own.key: places(runs, own) for own in filters if not own.negated}
    shown = _labelled(arranged(runs.assign(**tell_apart(runs)), asked), labels)
    owners = shown.loc[runs.index, ["method", "variant"]].iloc[
        pd.MultiIndex.from_frame(runs[RUN]).get_indexer(pd.MultiIndex.from_frame(points[RUN]))
    ]
    points = points.assign(method=owners["method"].array, variant=owners["variant"].array)
    return shown, points


def arranged(runs: pd.DataFrame, asked: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Sorted, with each method and variant's `order` and `colour`. `asked` has each filter's places."""
    keys = pd.DataFrame(asked, runs.index).add_prefix("asked ")
    keys = keys.join(runs[[*CONDITION, "problem"]].apply(reading_order))
    settings = [f"asked {key}" for key in asked if key not in (*PROBLEM_KEYS, *STATES, "method", "seed")]
    of_method = keys.filter(["asked method", "method", *settings, "variant"])
    entries = runs.loc[of_method.sort_values([*of_method]).index, ["method", "variant"]].drop_duplicates()
    entries = entries.assign(order=range(len(entries)), colour=colours(entries["method"].tolist()))
    runs = runs.join(entries.set_index(["method", "variant"]), on=["method", "variant"])
    keys = keys.filter(["asked problem", "asked env", "env", "problem"]).join(runs["order"])
    return runs.loc[keys.sort_values([*keys], kind="stable").index]


def _labelled(runs: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    known = [name for name in pd.unique(runs[_LABELLED].to_numpy().ravel("F")) if name]
    for name in labels:
        require(name in known, f"there is no '{name}' to label. Choose from: {', '.join(map(repr, known))}")
    new = runs.assign(**{key: runs[key].map(lambda name: labels.get(name, name)) for key in _LABELLED})
    for keys in ["problem"], ["method"], ["method", "variant"], ["method", "method_variant"]:
        kept = new.loc[runs.drop_duplicates(keys).index, keys]
        twins = kept.loc[kept.duplicated(), keys[-1]].tolist()
        require(not twins, f"the label '{next(iter(twins), '')}' would stand for different runs")
    return new
