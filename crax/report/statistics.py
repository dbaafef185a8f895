"""Estimates from one score for each seed, with 95% intervals.

A stratum holds the scores on one problem. Each counts the same, however many seeds it has.
"""

from collections.abc import Sequence
from fractions import Fraction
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
FEWEST_IN_STRATUM = 3


class Estimate(NamedTuple):
    value: float = np.nan
    low: float = np.nan  # where the seeds support no interval
    high: float = np.nan

    def complement(self) -> Estimate:
        return Estimate(1 - self.value, 1 - self.high, 1 - self.low)


def interquartile_mean(*strata: Floats) -> Estimate:
    """The mean after dropping the weight of the best and the worst ⌊n/4⌋ scores."""
    n = sum(map(len, strata))
    return _trimmed_mean(strata, n // 4 / n) if n else Estimate()


def mean(*strata: Floats) -> Estimate:
    return _trimmed_mean(strata, 0) if strata else Estimate()


def profile(strata: Sequence[Floats], thresholds: Floats) -> tuple[Floats, Floats, Floats]:
    """The share of seeds above each threshold, and the ends of its interval: each [thresholds]."""
    shares = _weights(strata) @ (np.concatenate(strata)[:, None] > thresholds)
    return shares[0], *_interval(shares[1:], strata)


def probability_of_beating(first: Floats, second: Floats) -> Estimate:
    return probability_of_improvement([first], [second])


def probability_of_improvement(first: Sequence[Floats], second: Sequence[Floats]) -> Estimate:
    """Pr(x > y) + ½ Pr(x = y), for x from the first and y from the second, in a random stratum.

    Whatever the distributions, its variance is at most that of a share of min(n, m) trials in each stratum.
    So Wilson's interval for such a share serves, also where no scores overlap and all resamples agree.
    """
    value = float(sum(_wins(x, np.sort(y)) for x, y in zip(first, second, strict=True)) / len(first))
    if (fewest := min(map(len, [*first, *second]))) < 2:
        return Estimate(value)
    trials = fewest * len(first)
    centre, reach = trials * value + Z**2 / 2, Z * np.sqrt(trials * value * (1 - value) + Z**2 / 4)
    return Estimate(value, *np.clip(np.array([centre - reach, centre + reach]) / (trials + Z**2), 0, 1))


def _wins(scores: Floats, ordered: Floats) -> Fraction:
    """Exact, so that an even contest comes to ½."""
    below, up_to = np.searchsorted(ordered, scores), np.searchsorted(ordered, scores, "right")
    return Fraction(int((below + up_to).sum()), 2 * len(scores) * len(ordered))


def _trimmed_mean(strata: Sequence[Floats], trim: float) -> Estimate:
    scores = np.concatenate(strata)
    order = np.argsort(scores)
    kept = np.diff(_weights(strata)[:, order].cumsum(axis=1).clip(trim, 1 - trim), prepend=trim)
    middle = np.median(scores)  # measured from here, ties stay exact
    means = middle + kept.round(14) @ (scores[order] - middle) / (1 - 2 * trim)
    low, high = map(float, _interval(means[1:], strata))
    return Estimate(means[0], low, high) if low < high else Estimate(means[0])


def _interval(resampled: Floats, strata: Sequence[Floats]) -> tuple[Floats, Floats]:
    """A percentile bootstrap, from [resamples, ...]."""
    n = min(map(len, strata))
    if n < FEWEST_IN_STRATUM or sum(map(len, strata)) < FEWEST_TO_RESAMPLE:
        return resampled[0] * np.nan, resampled[0] * np.nan
    # Resamples of few scores spread too little, by as much as a normal interval falls short of Student's.
    tail = stats.norm.sf(np.sqrt(n / (n - 1)) * stats.t.isf(TAIL, n - 1))
    return np.quantile(resampled, tail, axis=0), np.quantile(resampled, 1 - tail, axis=0)


def _weights(strata: Sequence[Floats]) -> Floats:
    """Of the scores as they are, and then in each resample: [1 + resamples, scores]. A row sums to 1."""
    return np.hstack([_draws(len(own), n) / len(own) for n, own in enumerate(strata)]) / len(strata)


@lru_cache(maxsize=8)
def _draws(n: int, stream: int) -> Ints:
    """Fixed, so that reports repeat."""
    counts = np.random.default_rng(stream).multinomial(n, np.full(n, 1 / n), RESAMPLES)
    return np.vstack([np.ones(n, int), counts])
