"""Aggregates over seeds. Each says how many seeds it rests on."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from crax.report.optima import Optimum
from crax.report.statistics import interquartile_mean, probability_of_beating
from crax.results import CONDITION, metrics
from crax.runs.store import FAILED, FINISHED, UNFINISHED

_PAIR = [*CONDITION, "other_method", "other_variant"]


def mean_curves(points: pd.DataFrame) -> pd.DataFrame:
    """Means over the seeds that have reached each step, from the step at which all of them have a value.

    So seeds only ever leave a curve, and `n` falls where they do.
    """
    groups = points.groupby([*CONDITION, "step"])[metrics(points)]
    counts = groups.count()
    wide = {"mean": groups.mean(), "se": groups.sem(), "n": counts}
    whole = counts.eq(groups.size(), axis=0)
    curves = pd.concat(
        {name: table.rename_axis(columns="metric").stack(future_stack=True) for name, table in wide.items()},
        axis=1,
    )
    curves = curves[whole.to_numpy().ravel()].reorder_levels([*CONDITION, "metric", "step"])
    return curves.sort_index().reset_index()


def summarise(
    runs: pd.DataFrame, points: pd.DataFrame, metric: str, optima: dict[str, Optimum]
) -> pd.DataFrame:
    finished = dict(list(points[points["status"] == FINISHED].groupby(CONDITION)))
    rows = []
    for condition, group in runs.groupby(CONDITION, sort=False):
        problem, scored = group["problem"].iloc[0], group.dropna(subset="final")
        curves = finished.get(condition, points[:0]).pivot(index="step", columns="seed", values=metric)
        curves = curves[scored["seed"]].dropna()
        rows.append(
            dict(zip(CONDITION, condition, strict=True))
            | {"problem": problem, "metric": metric, "steps": group["steps"].iloc[0]}
            | _headcount(group)
            | _estimates("final", scored["final"])
            | _estimates("auc", curves.mean())
            | _against(optima.get(problem, Optimum(np.nan, np.nan)), group, curves)
        )
    return pd.DataFrame(rows).astype({"steps_to_target": "Int64"})


def compare(runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    rows = []
    for (env, problem), group in runs.groupby(["env", "problem"], sort=False):
        conditions = group.groupby(["method", "variant"], sort=False)
        scores = {key: ended for key, own in conditions if len(ended := _outcomes(own))}
        for first, second in combinations(scores, 2):
            p, low, high = probability_of_beating(scores[first], scores[second])
            n, m = len(scores[first]), len(scores[second])
            rows.append((env, *first, *second, problem, metric, n, m, p, low, high))
            rows.append((env, *second, *first, problem, metric, m, n, 1 - p, 1 - high, 1 - low))
    return pd.DataFrame(
        rows, columns=[*_PAIR, "problem", "metric", "n", "other_n", "probability", "low", "high"]
    )


def _outcomes(runs: pd.DataFrame) -> np.ndarray:
    """The final scores of the runs that have ended, where failing is worse than any score."""
    return runs["final"].mask(runs["status"] == FAILED, -np.inf).dropna().to_numpy()


def _headcount(runs: pd.DataFrame) -> dict[str, Any]:
    status, started = runs["status"], runs["reached"] > 0
    missing = {
        "failed": status == FAILED,
        "unfinished": (status == UNFINISHED) & started,
        "not started": (status == UNFINISHED) & ~started,
        "with no value": (status == FINISHED) & runs["final"].isna(),
    }
    return {
        "seeds": len(runs),
        "n": runs["final"].count(),
        "failed": (status == FAILED).sum(),
        "unfinished": (status == UNFINISHED).sum(),
        "missing": ", ".join(f"{which.sum()} {why}" for why, which in missing.items() if which.any()),
    }


def _estimates(name: str, scores: pd.Series) -> dict[str, float]:
    values = scores.mean(), scores.sem(), *interquartile_mean(scores.to_numpy())
    keys = (f"{name}_{key}" for key in ("mean", "se", "iqm", "iqm_low", "iqm_high"))
    return dict(zip(keys, values, strict=True))


def _against(optimum: Optimum, runs: pd.DataFrame, curves: pd.DataFrame) -> dict[str, float]:
    """`curves` has a row for each step and a column for each finished seed."""
    final, outcomes, target = runs["final"].mean(), _outcomes(runs), optimum.target
    return {
        "optimum_low": optimum.low,
        "optimum_high": optimum.high,
        "gap_low": optimum.low - final,
        "gap_high": optimum.high - final,
        "target": target,
        "solved": (outcomes >= target).mean() if len(outcomes) and np.isfinite(target) else np.nan,
        "steps_to_target": curves.index[curves.mean(axis=1) >= target].min(),
    }
