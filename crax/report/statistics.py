"""Estimates from one score for each seed, with 95% intervals."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import stats

from crax.envs.pomdp import Floats, Ints

RESAMPLES = 2000
TAIL = 0.025
Z = stats.norm.isf(TAIL)
# Resamples stay within the scores' range, and the range of fewer misses even the median over 5% of the time.
FEWEST_TO_RESAMPLE = 6


class Estimate(NamedTuple):
    value: float = np.nan
    low: float = np.nan  # where the seeds support no interval
    high: float = np.nan


def interquartile_mean(scores: Floats) -> Estimate:
    """The mean after dropping the best and the worst ⌊n/4⌋ scores, with a percentile bootstrap."""
    n = len(scores)
    value = stats.trim_mean(scores, 0.25) if n else np.nan
    if n < FEWEST_TO_RESAMPLE:
        return Estimate(value)
    resampled = np.repeat(np.tile(scores, RESAMPLES), _draws(n).ravel()).reshape(RESAMPLES, n)
    # Resamples of few scores spread too little, by as much as a normal interval falls short of Student's.
    tail = stats.norm.sf(np.sqrt(n / (n - 1)) * stats.t.isf(TAIL, n - 1))
    low, high = np.quantile(stats.trim_mean(resampled, 0.25, axis=1), (tail, 1 - tail))
    return Estimate(value, low, high) if low < high else Estimate(value)


def probability_of_beating(first: Floats, second: Floats) -> Estimate:
    """Pr(x > y) + ½ Pr(x = y), for x from the first and y from the second.

    Whatever the distributions, its variance is at most that of a share of min(n, m) trials. So Wilson's
    interval for such a share serves, also for scores that do not overlap, whose resamples all agree.
    """
    n, m = len(first), len(second)
    below, up_to = np.searchsorted(np.sort(second), first), np.searchsorted(np.sort(second), first, "right")
    value, trials = (below + up_to).sum() / (2 * n * m), min(n, m)
    if trials < 2:
        return Estimate(value)
    centre, reach = trials * value + Z**2 / 2, Z * np.sqrt(trials * value * (1 - value) + Z**2 / 4)
    return Estimate(value, *np.clip(np.array([centre - reach, centre + reach]) / (trials + Z**2), 0, 1))


@lru_cache(maxsize=8)
def _draws(n: int) -> Ints:
    """How often each resample holds each score: [resamples, n]. Fixed, so that reports repeat."""
    return np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES)
