"""Whether a finished seed is stuck or has collapsed, from its curve and from what its problem allows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from crax.report.optima import ROUNDING, Optimum

STUCK, COLLAPSED = "stuck", "collapsed"
FEWEST_POINTS = 20
SURE = 3  # standard errors
SHORT_OF_OPTIMUM, SHORT_OF_PEERS = 0.25, 0.5  # of what there is to learn
LOST = 0.5  # of what it had gained
SMALL = 0.1  # of a score, where nothing says what there is to learn
RISING = 0.05  # of what there is to learn, in the last fifth of training


class Course(NamedTuple):
    """A seed's scores along training. Each difference is what is left of it beyond the noise."""

    final: float
    doubt: float  # how far the final score may be off
    start: float = np.nan
    peak: float = np.nan  # the best tenth of training
    climb: float = np.nan  # from the start to the peak
    gain: float = np.nan  # from the start to the end
    rise: float = np.nan  # in the last fifth
    fall: float = np.nan  # from the peak to the end


def course(curve: np.ndarray, final: float, se: float) -> Course:
    """`curve` has a value for each point in which an episode ended. `se` is the final score's, or NaN."""
    if len(curve) < FEWEST_POINTS:
        return Course(final, SURE * np.nan_to_num(se), *curve[:1])
    tenth, fifth = len(curve) // 10, len(curve) // 5
    noise = np.sqrt(np.mean(np.diff(curve) ** 2) / 2) + ROUNDING * abs(curve).max()  # of one point
    smooth = np.convolve(curve, np.ones(tenth) / tenth, "valid")
    doubt, blur = SURE * (noise * np.sqrt(2 / tenth) if np.isnan(se) else se), SURE * noise / np.sqrt(tenth)
    began, peak = min(curve[0] + SURE * noise, smooth[0] + blur), smooth.max()
    gain = max(smooth[-1] - blur, final - doubt) - began
    rise = max(smooth[-1], final - doubt) - smooth[-1 - fifth] - np.sqrt(2) * blur
    fall = peak - blur - (final + doubt)
    return Course(final, doubt, min(curve[0], smooth[0]), peak, peak - blur - began, gain, rise, fall)


def against_optimum(own: Course, optimum: Optimum) -> str:
    matters = SHORT_OF_OPTIMUM * optimum.scale
    if own.final + own.doubt >= optimum.low - matters:
        return ""
    if own.fall > max(LOST * (own.peak - own.start), matters) and own.peak > optimum.baseline + matters:
        return COLLAPSED
    return "" if own.rise > RISING * optimum.scale else STUCK


def against_peers(own: Course, peers: float, began_blind: bool) -> str:
    """`peers` is a score that other seeds surely reached.

    Unless a seed `began_blind`, it may have learned all there is before its first point. Then neither a flat
    curve nor a small difference means anything.
    """
    matters = 0 if began_blind else SMALL * abs(own.start)
    if own.fall > max(LOST * (own.peak - own.start), matters) and (own.climb > 0 or not began_blind):
        return COLLAPSED
    lead = peers - own.start
    behind = lead > max(own.doubt, matters) and own.final + own.doubt < peers - SHORT_OF_PEERS * lead
    flat = began_blind and own.gain <= 0
    return STUCK if (behind or flat) and not own.rise > RISING * max(lead, 0) else ""


def peers_score(runs: pd.DataFrame, courses: pd.Series) -> float:
    """The upper quartile of the best condition, so that one lucky seed in many shames no others."""
    sure = courses.map(lambda own: own.final - own.doubt)
    return sure.groupby([runs["method"], runs["variant"]]).quantile(0.75, interpolation="higher").max()
