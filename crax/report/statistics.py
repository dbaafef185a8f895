"""Estimates from one score for each seed, with 95% percentile bootstrap intervals."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import stats

from crax.envs.pomdp import Floats, Ints

RESAMPLES = 2000
TAILS = (0.025, 0.975)


class Estimate(NamedTuple):
    value: float = np.nan
    low: float = np.nan  # one seed has no interval
    high: float = np.nan


def interquartile_mean(scores: Floats) -> Estimate:
    """The mean after dropping the best and the worst ⌊n/4⌋ scores."""
    n = len(scores)
    if n < 2:
        return Estimate(*scores)
    resampled = np.repeat(np.tile(scores, RESAMPLES), _draws(n, 0).ravel()).reshape(RESAMPLES, n)
    interval = np.quantile(stats.trim_mean(resampled, 0.25, axis=1), TAILS)
    return Estimate(stats.trim_mean(scores, 0.25), *interval)


def probability_of_beating(first: Floats, second: Floats) -> Estimate:
    """Pr(x > y) + ½ Pr(x = y), for x from the first and y from the second. Each is resampled on its own."""
    n, m = len(first), len(second)
    below, up_to = np.searchsorted(np.sort(second), first), np.searchsorted(np.sort(second), first, "right")
    value = (below + up_to).sum() / (2 * n * m)
    if min(n, m) < 2:
        return Estimate(value)
    # Counting draws needs no sort for each resample, and a tuning study has thousands of pairs.
    lowest = np.pad(_draws(m, 1).cumsum(axis=1), ((0, 0), (1, 0)))  # the draws among the k lowest
    wins = (_draws(n, 0) * (lowest[:, below] + lowest[:, up_to])).sum(axis=1)
    return Estimate(value, *np.quantile(wins / (2 * n * m), TAILS))


@lru_cache(maxsize=8)
def _draws(n: int, stream: int) -> Ints:
    """How often each resample holds each score: [resamples, n]. Fixed, so that reports repeat."""
    return np.random.default_rng(stream).multinomial(n, np.full(n, 1 / n), RESAMPLES)
