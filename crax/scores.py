"""The final score of each run."""

import pandas as pd

from crax.results import CONDITION, metrics
from crax.runs.store import FINISHED

FINAL_SHARE = 0.05


def final_scores(points: pd.DataFrame) -> pd.DataFrame:
    """Each finished run's metrics over the last 5% of its steps, indexed by condition and seed."""
    finished = points[points["status"] == FINISHED]
    last = finished.groupby([*CONDITION, "seed"])["step"].transform("max")
    ending = finished[finished["step"] > (1 - FINAL_SHARE) * last]
    return ending.groupby([*CONDITION, "seed"])[metrics(points)].mean()
