"""Aggregates over seeds. Each says how many seeds it rests on."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from crax.metrics.names import EPISODE_METRICS, EPISODES, SAMPLED
from crax.report.optima import Optimum
from crax.report.solving import holds_from, verdicts
from crax.report.statistics import interquartile_mean, probability_of_beating
from crax.storage.results import CONDITION
from crax.storage.scores import BY_EVALUATION, BY_TRAINING, RUN, bridged, without_repeats
from crax.storage.store import FAILED, FINISHED, UNFINISHED

_PAIR = [*CONDITION, "other_method", "other_variant"]
_LEARNING = ["seed", "step", "value", EPISODES]


def mean_curves(points: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """Means over the seeds that have reached each step, from the step at which all of them have a value.

    So seeds only ever leave a curve, and `n` falls where they do. A seed leaves the episodes' metrics after
    its last episode, and a step at which no seed ended one is left out.
    """
    keys, measured = [*CONDITION, "step"], without_repeats(points)
    logged = points.groupby(keys)[metrics]
    whole = logged.count().eq(logged.size(), axis=0) & measured.groupby(keys)[metrics].count().gt(0)
    joined = measured.assign(**{name: bridged(measured, name) for name in EPISODE_METRICS})
    groups = joined.groupby(keys)[metrics]
    wide = {"mean": groups.mean(), "se": groups.sem(), "n": groups.count()}
    curves = pd.concat(
        {name: table.rename_axis(columns="metric").stack(future_stack=True) for name, table in wide.items()},
        axis=1,
    )
    curves = curves[whole.to_numpy().ravel()].reorder_levels([*CONDITION, "metric", "step"])
    return curves.sort_index().reset_index()


def summarise(runs: pd.DataFrame, points: pd.DataFrame, optima: dict[str, Optimum]) -> pd.DataFrame:
    finished = points[points["status"] == FINISHED]
    learning = {name: _learning(finished, name) for name in runs["metric"].unique()}
    rows = []
    for condition, group in runs.groupby(CONDITION, sort=False):
        first, scored = group.iloc[0], group.dropna(subset="final")
        curves = pd.DataFrame(learning[first["metric"]].get(condition, []), columns=_LEARNING)
        values, episodes = (
            curves.pivot(index="step", columns="seed", values=name).reindex(columns=scored["seed"]).dropna()
            for name in ("value", EPISODES)
        )
        rows.append(
            dict(zip(CONDITION, condition, strict=True))
            | first[["problem", "metric", "steps"]].to_dict()
            | headcount(group)
            | _estimates("final", scored["final"])
            | _estimates("auc", values.mean().dropna())
            | _against(optima.get(first["problem"], Optimum(np.nan, np.nan, np.nan)), group, values, episodes)
            | {"greedy_mean": scored["greedy"].mean(), "greedy_se": scored["greedy"].sem()}
            | _provenance(group)
            | first[["order", "colour"]].to_dict()
        )
    return pd.DataFrame(rows).astype({"steps_to_target": "Int64"})


def _learning(points: pd.DataFrame, metric: str) -> dict[Any, pd.DataFrame]:
    """Each condition's curves. After a seed's last training episode, its evaluations carry its curve on."""
    own = without_repeats(points.reindex(columns=[*RUN, "step", *{metric, EPISODES, f"{SAMPLED}_{metric}"}]))
    own["value"] = own[metric]
    if metric in EPISODE_METRICS:
        own["value"] = bridged(own, metric).fillna(own[f"{SAMPLED}_{metric}"])
        begun = own[metric].notna().groupby([own[key] for key in RUN]).cummax()
        own["value"] = bridged(own, "value").where(begun)
    return dict(list(own.fillna({EPISODES: 0}).groupby(CONDITION)))


def compare(runs: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (env, problem, metric), group in runs.groupby(["env", "problem", "metric"], sort=False):
        conditions = group.groupby(["method", "variant"], sort=False)
        scores = {key: ended for key, own in conditions if len(ended := outcomes(own).dropna().to_numpy())}
        for first, second in combinations(scores, 2):
            odds = probability_of_beating(scores[first], scores[second])
            n, m = len(scores[first]), len(scores[second])
            rows.append((env, *first, *second, problem, metric, n, m, *odds))
            rows.append((env, *second, *first, problem, metric, m, n, *odds.complement()))
    return pd.DataFrame(
        rows, columns=[*_PAIR, "problem", "metric", "n", "other_n", "probability", "low", "high"]
    )


def outcomes(runs: pd.DataFrame) -> pd.Series:
    """The final scores, where failing is worse than any score. NaN for a run that has not ended."""
    return runs["final"].mask(runs["status"] == FAILED, -np.inf)


def headcount(runs: pd.DataFrame) -> dict[str, Any]:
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


def _provenance(runs: pd.DataFrame) -> dict[str, Any]:
    """What the scores rest on."""
    scored = runs.dropna(subset="final")
    basis = BY_EVALUATION if scored["episodes"].notna().all() else BY_TRAINING
    cut = {"cut_share": scored["cut_share"].mean(), "greedy_cut_share": scored["greedy_cut_share"].mean()}
    notes = {"made by other code": runs["current"].eq(False).all(), "tuning seeds": runs["tuning"].all()}
    notes[f"{runs['agent_fault'].count()} without a readable agent"] = runs["agent_fault"].notna().any()
    note = ", ".join(text for text, holds in notes.items() if holds)
    return {"scored_by": basis if len(scored) else "", **cut, "note": note}


def _against(
    optimum: Optimum, runs: pd.DataFrame, values: pd.DataFrame, episodes: pd.DataFrame
) -> dict[str, float]:
    """`values` and `episodes` have a row for each step and a column for each scored seed."""
    scored, ended, target = runs.dropna(subset="final"), outcomes(runs).count(), optimum.target
    final, judged = scored["final"].mean(), ended > 0 and np.isfinite(target)
    solved, unclear = verdicts(optimum, scored)
    step = np.nan
    if judged and solved.any() and (solved.all() or final >= target):
        variance = (scored["se"] ** 2 * scored["episodes"]).fillna(0).to_numpy()  # of one episode
        noise = (variance / episodes.loc[values.index].clip(lower=1)).sum(axis=1) ** 0.5 / len(scored)
        # If the curve ends below the target, only the final scores show that it was reached.
        step = np.fmin(holds_from(target, values.mean(axis=1), noise), runs["steps"].iloc[0])
    return {
        "optimum_low": optimum.low,
        "optimum_high": optimum.high,
        "gap_low": optimum.low - final,
        "gap_high": optimum.high - final,
        "target": target,
        "solved": solved.sum() / ended if judged else np.nan,
        "unclear": unclear.sum() if judged else 0,
        "steps_to_target": step,
    }
