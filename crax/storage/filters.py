"""Chooses runs by their labels, their state and their settings, with filters such as method=GRU,React-1."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from crax.errors import CraxError, require
from crax.storage.settings import flatten
from crax.storage.store import FAILED, FINISHED, UNFINISHED

Where = str | Sequence[str] | Mapping[str, Any]

PROBLEM_KEYS = ("problem", "env")
# These values are no slip of the pen, even where no run has them.
STATES = {
    "status": (FINISHED, UNFINISHED, FAILED),
    "current": ("true", "false", "unknown"),
    "tuning": ("true", "false"),
}
SHOWN_CHOICES = 30
_FILTER = re.compile(r"\s*([\w.]+)\s*(!?=)(.*)", re.DOTALL)
_RANGE = re.compile(r"range\((?:(\d+), *)?(\d+)\)")
_COMMA = re.compile(r",(?![^(\[]*[)\]])")  # outside brackets


class Filter(NamedTuple):
    key: str
    values: list[str]  # a run needs one of them, or none if `negated`
    negated: bool = False

    def __str__(self) -> str:
        return f"{self.key}{'!' * self.negated}={','.join(self.values)}"


def is_filter(text: str) -> bool:
    return bool(_FILTER.fullmatch(text))


def parse(where: Where) -> list[Filter]:
    if isinstance(where, Mapping):
        return [
            Filter(key, [*map(_text, value if pd.api.types.is_list_like(value) else [value])])
            for key, value in where.items()
        ]
    filters = []
    for text in [where] if isinstance(where, str) else where:
        if not (match := _FILTER.fullmatch(text)):
            raise CraxError(f"'{text}' is not a filter. Write KEY=VALUE or KEY!=VALUE, such as method=GRU")
        filters.append(Filter(match[1], [match[3].strip()], match[2] == "!="))
    return filters


def select(runs: pd.DataFrame, where: Where) -> pd.DataFrame:
    """The runs that pass every filter."""
    chosen, passed = runs, ""
    for own in parse(where):
        left = chosen[places(runs, own)[chosen.index].notna() != own.negated]
        among = f" of those with{passed}" * bool(passed)
        require(len(left) > 0, f"no run{among} has {own}. {_choices(_names(chosen, own.key))}")
        chosen = left
        passed += f" {own}"
    return chosen


def places(runs: pd.DataFrame, own: Filter) -> pd.Series:
    """For each run, the place of the first of the filter's values that it has, or NaN.

    Each value must fit some run. A misspelt one would drop a method from a figure, or after != remove it.
    """
    names = _names(runs, own.key)
    known = {name for each in names for name in each}
    if not known:
        keys = {key for settings in runs["settings"] for key, _ in flatten(settings)}
        near = [*sorted(key for key in keys if own.key in key), *difflib.get_close_matches(own.key, keys)]
        choices = dict.fromkeys([*(near or sorted(keys)), "problem", "method", "variant", "seed", *STATES])
        raise CraxError(f"no run has a setting '{own.key}'. Choose from: {', '.join(choices)}")
    place: dict[str, int] = {}
    for n, value in enumerate(part for text in own.values for part in _parts(text, known)):
        fitting = [name for name in known.union(STATES.get(own.key, ())) if _fits(name, value)]
        require(bool(fitting), f"no run has {own.key}={value}. {_choices(names)}")
        place = dict.fromkeys(fitting, n) | place
    return names.map(lambda each: min((place[name] for name in each if name in place), default=None))


def _names(runs: pd.DataFrame, key: str) -> pd.Series:
    """What each run answers to under this key, the usual name first. Empty if it has no such setting."""
    if key in PROBLEM_KEYS:
        options = [str(settings["env"].get("name")) for settings in runs["settings"]]
        return pd.Series([*zip(runs["problem"], runs["env"], options, strict=True)], runs.index)
    if key in ("method", "variant", "seed", *STATES):
        return runs[key].map(lambda value: ("unknown" if pd.isna(value) else _text(value),))
    found = {
        run.key: tuple(
            _text(value) for name, value in flatten(run.settings) if name == key.removesuffix(".name")
        )
        for run in runs.drop_duplicates("key").itertuples()
    }
    return runs["key"].map(found.get)


def _parts(value: str, known: set[str]) -> list[str]:
    """Commas part the values, unless the whole is some run's own, as a variant or a list may be."""
    if any(name.replace(" ", "") == value.replace(" ", "") for name in known):
        return [value]
    listed = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    return [part.strip() for part in _COMMA.split(listed)]


def _fits(name: str, value: str) -> bool:
    if span := _RANGE.fullmatch(value):
        return name.isdecimal() and int(span[1] or 0) <= int(name) < int(span[2])
    try:
        return float(name) == float(value)
    except ValueError:
        pattern = ".*".join(map(re.escape, value.replace(", ", ",").split("*")))
        pattern = pattern.lower() if name in ("true", "false") else pattern
        return bool(re.fullmatch(pattern, name.replace(", ", ","), re.DOTALL))


def _text(value: Any) -> str:
    """As on the command line."""
    return "null" if value is None else str(value).lower() if pd.api.types.is_bool(value) else str(value)


def _choices(names: pd.Series) -> str:
    known = [repr(name) if not name or "," in name else name for name in names.str[0].dropna().unique()]
    more = f" and {len(known) - SHOWN_CHOICES} more" * (len(known) > SHOWN_CHOICES)
    return f"Choose from: {', '.join(known[:SHOWN_CHOICES])}{more}" if known else "They have no such setting"
