"""Which seeds solve a problem, and from which step, given that their scores are noisy."""

import numpy as np
import pandas as pd
from scipy import stats

from crax.report.optima import Optimum

RISK = 0.001  # that noise alone passes any one of these tests
Z = stats.norm.isf(RISK)


def verdicts(optimum: Optimum, runs: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Whether each scored run is solved, and whether its episodes are too few to tell.

    A score must reach the target, or be within its noise of the optimum. It must also lie beyond the noise
    of the baseline. A score with no known noise is taken as it is.
    """
    final, episodes = runs["final"], runs["episodes"]
    doubt = (stats.t.isf(RISK, episodes - 1) * runs["se"]).fillna(0)
    high = (final >= optimum.target) | (final + doubt >= optimum.low)
    # A few lucky episodes may all be alike, so their own spread cannot rule out the random policy.
    luck = (optimum.random + Z * optimum.random_sd / np.sqrt(episodes)).fillna(-np.inf)
    clear = (final - doubt > optimum.baseline) & (final > luck)
    return high & clear, high & ~clear


def holds_from(target: float, curve: pd.Series, noise: pd.Series) -> float:
    """The step from which a curve stays at the target, but for noise. NaN if there is none."""
    dips = curve.index[curve + Z * noise < target]
    excess = curve[curve.index > max(dips, default=0)] - target
    # Of a noisy rise, this picks the point after which the most lies above the target, and not a lucky one.
    ahead = excess[::-1].cumsum()[::-1]
    return ahead.idxmax() if (ahead >= 0).any() else np.nan
