"""What counts as measured in a run, and its final score."""

from typing import Any

import numpy as np
import pandas as pd

from crax.metrics.names import EPISODE_METRICS, EPISODES, EVALUATION_METRICS, SAMPLED
from crax.storage.results import CONDITION, metrics
from crax.storage.store import FINISHED

FINAL_SHARE = 0.05
RUN = [*CONDITION, "seed"]
BY_EVALUATION, BY_TRAINING = "evaluation", "training"
BASES = {
    BY_EVALUATION: "over whole episodes of the final policy",
    BY_TRAINING: f"over the last {FINAL_SHARE:.0%} of training",
}


def headline(env: dict[str, Any]) -> str:
    """A finite POMDP, which has a horizon, states its own discount. Elsewhere it is only a learning aid."""
    return "discounted_return" if "horizon" in env else "return"


def final_scores(points: pd.DataFrame) -> pd.DataFrame:
    """Each finished run's metrics, indexed by condition and seed.

    Those of episodes come from the last evaluation. The others, and all those of a run that has no
    evaluation, are means over the last 5% of its steps.
    """
    finished = without_repeats(points[points["status"] == FINISHED])
    last = finished.groupby(RUN)["step"].transform("max")
    scores = finished[finished["step"] > (1 - FINAL_SHARE) * last].groupby(RUN)[metrics(points)].mean()
    evaluation = finished[finished["step"] == last].set_index(RUN).reindex(columns=EVALUATION_METRICS)
    scores[list(EVALUATION_METRICS)] = evaluation
    for name in scores.columns.intersection(EPISODE_METRICS):
        scores[name] = scores[f"{SAMPLED}_{name}"].fillna(scores[name])
    return scores


def without_repeats(points: pd.DataFrame) -> pd.DataFrame:
    """NaN for the episodes' metrics at each point in which no episode ended."""
    if EPISODES not in points:
        return points
    names = points.columns.intersection(EPISODE_METRICS)
    return points.assign(**{name: points[name].mask(points[EPISODES] == 0) for name in names})


def bridged(points: pd.DataFrame, name: str) -> pd.Series:
    """A metric with straight lines across each run's gaps. It stays NaN before and after the run's values."""
    known = pd.DataFrame({"value": points[name], "step": points["step"].where(points[name].notna())})
    runs = known.groupby([points[key] for key in RUN])
    before, after = runs.ffill(), runs.bfill()
    share = (points["step"] - before["step"]) / (after["step"] - before["step"]).replace(0, np.inf)
    return before["value"] + share * (after["value"] - before["value"])
