"""Scores over several problems together, each normalised to 0 at its floor and 1 at its ceiling."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from math import isfinite

import numpy as np
import pandas as pd

from crax.errors import require
from crax.report import statistics
from crax.report.optima import EXACT, USABLE, Optimum
from crax.report.summary import headcount, outcomes
from crax.storage.results import CONDITION

THRESHOLDS = 101
_ENTRY = ["method", "variant"]
_INTERVAL = ["low", "high"]


@dataclass(frozen=True)
class Aggregate:
    scales: pd.DataFrame  # a row for each problem: its floor and its ceiling, and where they come from
    normalised: pd.DataFrame  # a row for each run that has ended on a problem with a scale
    scores: pd.DataFrame  # a row for each method and variant, with no score if it lacks a problem
    profiles: pd.DataFrame  # a row for each of those with a score, and each threshold
    improvement: pd.DataFrame  # a row for each ordered pair of them


def aggregate(runs: pd.DataFrame, scales: pd.DataFrame) -> Aggregate:
    usable = scales.query("ceiling > floor").set_index("problem")
    runs = runs.assign(variant=runs["method_variant"]).join(usable[["floor", "ceiling"]], "problem", "inner")
    runs["outcome"] = (outcomes(runs) - runs["floor"]) / (runs["ceiling"] - runs["floor"])
    # A mean needs a number for a failed seed. This one never beats a seed that finished.
    worst = runs["outcome"].replace(-np.inf, 0).groupby(runs["problem"]).transform("min").clip(upper=0)
    runs["normalised"] = runs["outcome"].clip(lower=worst)
    ended = runs.dropna(subset="outcome")

    rows, complete = [], {}
    for entry, own in runs.sort_values("order").groupby(_ENTRY, sort=False):
        by_problem = dict(list(own.dropna(subset="outcome").groupby("problem")))
        lacks = [problem for problem in usable.index if problem not in by_problem]
        strata = [] if lacks else [by_problem[problem]["normalised"].to_numpy() for problem in usable.index]
        if strata:
            complete[entry] = [by_problem[problem]["outcome"].to_numpy() for problem in usable.index]
        iqm, mean = statistics.interquartile_mean(*strata), statistics.mean(*strata)
        rows.append((*entry, len(by_problem), ", ".join(lacks), *headcount(own).values(), *iqm, *mean))
    estimates = [name + end for name in ("iqm", "mean") for end in ("", "_low", "_high")]
    scores = pd.DataFrame(rows, columns=[*_ENTRY, "problems", "lacks", *headcount(runs), *estimates])

    span = np.array([0, 1, *ended["normalised"]])
    thresholds = np.union1d(np.linspace(0, 1, THRESHOLDS), np.linspace(span.min(), span.max(), THRESHOLDS))
    profiles = [
        (*entry, *point)
        for entry, strata in complete.items()
        for point in zip(thresholds, *statistics.profile(strata, thresholds), strict=True)
    ]
    pairs = []
    for one, other in combinations(complete, 2):
        odds = statistics.probability_of_improvement(complete[one], complete[other])
        pairs += [(*one, *other, *odds), (*other, *one, *odds.complement())]
    return Aggregate(
        scales,
        ended[["problem", *_ENTRY, "seed", "status", "final", "floor", "ceiling", "normalised"]],
        scores,
        pd.DataFrame(profiles, columns=[*_ENTRY, "threshold", "share", *_INTERVAL]),
        pd.DataFrame(pairs, columns=[*_ENTRY, "other_method", "other_variant", "probability", *_INTERVAL]),
    )


def find_scales(
    runs: pd.DataFrame,
    curves: pd.DataFrame,
    optima: Mapping[str, Optimum],
    floors: Mapping[str, float],
    ceilings: Mapping[str, float],
) -> pd.DataFrame:
    """The user's floors and ceilings, else the model's, else those that the runs themselves reached."""
    problems = runs["problem"].unique().tolist()
    for name, value in [*floors.items(), *ceilings.items()]:
        require(name in problems, f"there is no problem '{name}'. Choose from: {', '.join(problems)}")
        require(isfinite(value), f"a floor or a ceiling must be a finite number, and {name} has {value}")
    starts = curves.drop_duplicates([*CONDITION, "metric"])
    rows = []
    for problem, own in runs.groupby("problem", sort=False):
        began = own[[*CONDITION, "metric"]].drop_duplicates().merge(starts)["mean"]
        floor = pd.Series([*began, *own["final"]], dtype=float).min(), "the lowest first or final score here"
        ceiling = own["final"].max(), "the best seed here"
        if (optimum := optima.get(problem)) and optimum.scale:
            floor, ceiling = (optimum.baseline, "the best blind policy"), _ceiling(optimum)
        elif optimum and optimum.within(EXACT):  # the seeds differ by noise alone
            floor = ceiling = optimum.low, "every blind policy"
        floor = (floors[problem], "given") if problem in floors else floor
        ceiling = (ceilings[problem], "given") if problem in ceilings else ceiling
        require(
            not (problem in (*floors, *ceilings) and floor[0] >= ceiling[0]),
            f"the floor of {problem}, {floor[0]:g}, must lie below its ceiling, {ceiling[0]:g}",
        )
        rows.append((problem, own["metric"].iloc[0], *floor, *ceiling))
    return pd.DataFrame(rows, columns=["problem", "metric", "floor", "floor_from", "ceiling", "ceiling_from"])


def _ceiling(optimum: Optimum) -> tuple[float, str]:
    if optimum.within(EXACT):
        return optimum.low, "the optimum"
    if optimum.within(USABLE):
        return optimum.high, "an upper bound on the optimum"
    return optimum.low, "a lower bound on the optimum"
