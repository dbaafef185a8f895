"""Stored runs as one tidy table."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crax.study.store import Run, find_runs

CONDITION = ["env", "method", "variant"]
METRICS = ["return", "discounted_return", "episode_length"]
FINAL_SHARE = 0.05


def load_results(*folders: str | os.PathLike[str]) -> pd.DataFrame:
    """A row for each run and logging point, from one or more output folders.

    Its columns are env, method, variant, seed, status, step, and one for each logged metric.
    """
    return read_runs(find_runs(*folders))[1]


def read_runs(runs: Sequence[Run]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each run, even one with no point yet, and a row for each point.

    The first has env, method, variant, seed, status, error, steps (planned), settings and folder.
    """
    rows, curves = [], []
    settings: dict[Path, dict[str, Any]] = {}
    for run in runs:
        record, folder = run.read(), run.path.parent
        own = settings.setdefault(folder, record["settings"])
        labels = {key: record[key] for key in ("env", "method", "seed", "status", "error")}
        rows.append(labels | {"steps": own["steps"], "settings": own, "folder": folder})
        curves.append({name: np.array(values, dtype=float) for name, values in record["curve"].items()})

    table = pd.DataFrame(rows)
    variants: dict[Path, str] = {}
    for _, group in table.groupby(["env", "method"]):
        folders = group["folder"].unique()
        variants.update(zip(folders, _variants([settings[folder] for folder in folders]), strict=True))
    table.insert(2, "variant", table["folder"].map(variants))
    table = table.sort_values([*CONDITION, "seed"])

    curves = [curves[n] for n in table.index]
    points = table.loc[
        table.index.repeat([len(curve["step"]) for curve in curves]), [*CONDITION, "seed", "status"]
    ]
    for name in dict.fromkeys(["step", *METRICS, *(name for curve in curves for name in curve)]):
        points[name] = np.concatenate([curve.get(name, np.nan * curve["step"]) for curve in curves])
    return table.reset_index(drop=True), points.astype({"step": int}).reset_index(drop=True)


def final_scores(points: pd.DataFrame) -> pd.DataFrame:
    """Each finished run's METRICS over the last 5% of its steps, indexed by condition and seed."""
    finished = points[points["status"] == "finished"]
    last = finished.groupby([*CONDITION, "seed"])["step"].transform("max")
    return finished[finished["step"] > (1 - FINAL_SHARE) * last].groupby([*CONDITION, "seed"])[METRICS].mean()


def _variants(conditions: Sequence[dict[str, Any]]) -> list[str]:
    """For conditions with the same labels: the settings that tell each from the rest."""
    flat = [dict(_flatten(settings)) for settings in conditions]
    seen = defaultdict(set)
    for settings in flat:
        for key, value in settings.items():
            seen[key].add(value)
    # A key that only some have follows from one that differs, as RMSprop's alpha does from optimizer.
    variants = [
        [f"{key}={value}" for key, value in settings.items() if len(seen[key]) > 1] for settings in flat
    ]
    if len(set(map(frozenset, variants))) < len({frozenset(settings.items()) for settings in flat}):
        common = set.intersection(*(set(settings.items()) for settings in flat))
        variants = [[f"{k}={v}" for k, v in settings.items() if (k, v) not in common] for settings in flat]
    return [", ".join(sorted(parts)) for parts in variants]


def _flatten(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}".removesuffix(".name"), str(value)
