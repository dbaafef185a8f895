"""Everything that a report says, before it is drawn or written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from crax.errors import require
from crax.metrics.names import EPISODE_METRICS, EPISODES, EVALUATION_METRICS, GREEDY, SAMPLED
from crax.report.aggregate import Aggregate, aggregate, find_scales
from crax.report.diagnoses import diagnose
from crax.report.naming import named
from crax.report.optima import OPTIMUM_METRIC, Optimum, find_optimum
from crax.report.summary import compare, mean_curves, summarise
from crax.storage.filters import Where, parse
from crax.storage.results import metrics, read_runs
from crax.storage.scores import RUN, final_scores, headline
from crax.storage.store import FINISHED, Run, find_runs


@dataclass(frozen=True)
class Report:
    folders: Sequence[Path]
    metrics: list[str]  # all that have a curve
    runs: pd.DataFrame  # a row for each run, with its final score
    points: pd.DataFrame  # a row for each run and step
    curves: pd.DataFrame  # a row for each condition, metric and step
    summary: pd.DataFrame  # a row for each condition
    comparisons: pd.DataFrame  # a row for each ordered pair of conditions on one problem
    optima: dict[str, Optimum]  # by problem, where known
    aggregate: Aggregate | None = None  # if there are several problems
    diagnoses: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row for each seed that did not learn

    @property
    def headlines(self) -> dict[str, str]:
        """For each problem, the metric that the main figure and the statistics are about."""
        return dict(zip(self.summary["problem"], self.summary["metric"], strict=True))


def analyse(
    folders: Sequence[Path],
    metric: str | None = None,
    where: Where = (),
    labels: Mapping[str, str] | None = None,
    floors: Mapping[str, float] | None = None,
    ceilings: Mapping[str, float] | None = None,
) -> Report:
    labels = labels or {}
    runs, points = named(*read_runs(find_runs(*folders), where), parse(where), labels)
    logged = [name for name in metrics(points) if _has_curve(name)]
    require(not metric or metric in logged, f"no run logs '{metric}'. Choose from: {', '.join(logged)}")
    runs["metric"] = [metric or headline(settings["env"]) for settings in runs["settings"]]
    runs["agent_fault"] = [
        Run.of(run.folder, run.seed).agent_fault() if run.status == FINISHED else None
        for run in runs.itertuples()
    ]
    finals = final_scores(points)
    scored = (own.join(_scores(finals, name), on=RUN) for name, own in runs.groupby("metric"))
    runs = pd.concat(scored).loc[runs.index]

    problems = runs[runs["metric"] == OPTIMUM_METRIC].groupby("problem")
    optima = {problem: optimum for problem, group in problems if (optimum := find_optimum(group))}
    curves, summary = mean_curves(points, logged), summarise(runs, points, optima)
    ends = ({labels.get(name, name): end for name, end in (own or {}).items()} for own in (floors, ceilings))
    # Other code's runs are not averaged with today's, even on another problem.
    outdated = runs["current"].eq(False)
    comparable = runs if outdated.all() else runs[~outdated]
    scales = find_scales(comparable, curves, optima, *ends)
    overall = aggregate(comparable, scales) if len(scales) > 1 or floors or ceilings else None
    diagnoses = diagnose(runs, points, finals, optima)
    return Report(folders, logged, runs, points, curves, summary, compare(runs), optima, overall, diagnoses)


def _has_curve(name: str) -> bool:
    """Counts and standard errors only qualify other numbers."""
    return name.endswith(EPISODE_METRICS) or name not in (EPISODES, *EVALUATION_METRICS)


def _scores(finals: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Each run's final score, and what is known of the evaluation behind it."""
    scores = finals.reindex(columns=[metric, f"{GREEDY}_{metric}", f"{SAMPLED}_{metric}_se"])
    scores = scores.set_axis(["final", "greedy", "se"], axis=1)
    if metric in (*EPISODE_METRICS, *EVALUATION_METRICS):
        scores["episodes"] = finals[f"{SAMPLED}_{EPISODES}"]
        scores["cut_share"] = finals[f"{SAMPLED}_cut_share"]
        scores["greedy_cut_share"] = finals[f"{GREEDY}_cut_share"]
    return scores.reindex(columns=["final", "greedy", "se", "episodes", "cut_share", "greedy_cut_share"])
