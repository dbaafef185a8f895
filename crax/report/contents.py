"""Everything that a report says, before it is drawn or written."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from crax.errors import require
from crax.report.looks import reading_order
from crax.report.optima import OPTIMUM_METRIC, Optimum, find_optimum
from crax.report.summary import compare, mean_curves, summarise
from crax.results import CONDITION, metrics, read_runs
from crax.runs.store import find_runs
from crax.scores import final_scores


@dataclass(frozen=True)
class Report:
    folders: Sequence[Path]
    metric: str  # that the main figure and the statistics are about
    metrics: list[str]  # all that were logged
    runs: pd.DataFrame  # a row for each run, with its final score
    points: pd.DataFrame  # a row for each run and step
    curves: pd.DataFrame  # a row for each condition, metric and step
    summary: pd.DataFrame  # a row for each condition
    comparisons: pd.DataFrame  # a row for each ordered pair of conditions on one problem
    optima: dict[str, Optimum]  # by problem, where known


def analyse(folders: Sequence[Path], metric: str | None = None) -> Report:
    metric = metric or OPTIMUM_METRIC
    runs, points = read_runs(find_runs(*folders))
    logged = metrics(points)
    require(metric in logged, f"no run logs '{metric}'. Choose from: {', '.join(logged)}")
    chosen = points[[*CONDITION, "seed", "status", "step", metric]]
    runs = runs.join(final_scores(chosen)[metric].rename("final"), on=[*CONDITION, "seed"])
    runs = runs.sort_values(["env", "problem", "method", "variant"], key=reading_order)

    problems = runs.groupby("problem") if metric == OPTIMUM_METRIC else []
    optima = {problem: optimum for problem, group in problems if (optimum := find_optimum(group))}
    summary = summarise(runs, chosen, metric, optima)
    tables = runs, points, mean_curves(points), summary, compare(runs, metric)
    return Report(folders, metric, logged, *tables, optima)
