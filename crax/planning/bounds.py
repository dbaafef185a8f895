"""Bounds on the best discounted return, from the cache or else from the solver."""

from math import isfinite
from time import monotonic

import numpy as np

from crax.envs.pomdp import POMDP
from crax.errors import require
from crax.planning import cache
from crax.planning.blocks import Blocks, TooLarge

GAP = 0.001
HORIZON = 100  # the usual cut, which every solve also bounds
ROUNDING = 1e-13  # bounds are widened by this share of the largest possible return
SEARCH_SHARE = 0.93  # of the time limit. The rest is for the cut bounds.
MAX_GAP = 1e9  # stands for an infinite one, which JSON lacks


def solve(model: POMDP, time_limit: float, gap: float = GAP) -> tuple[float, float]:
    """(lower, upper) on the best return over an infinite horizon. It also tightens later `optimum` calls."""
    require(
        model.discount < 1,
        f"{model.name} has a discount of 1, so its return over an infinite horizon cannot be bounded",
    )
    return _bounds(model, None, gap, time_limit)


def optimum(model: POMDP, horizon: int, time_limit: float) -> tuple[float, float] | None:
    """(lower, upper) on the best return of episodes cut at `horizon` steps; None if too large to solve."""
    require(horizon >= 1, f"the horizon must be at least 1, not {horizon}")
    try:
        return _bounds(model, horizon, precision(model), time_limit)
    except TooLarge:
        return None


def precision(model: POMDP) -> float:
    """The gap at which `optimum` stops. It shrinks with rewards that differ by less than 1."""
    span = max(np.ptp(model.reward), abs(model.reward).max() * model.terminal.any())
    return GAP * min(float(span) or 1, 1)


def _bounds(model: POMDP, horizon: int | None, gap: float, time_limit: float) -> tuple[float, float]:
    require(gap >= 0, f"the gap must be at least 0, not {gap}")
    require(
        time_limit > 0 and isfinite(time_limit),
        f"the time limit must be over 0 seconds and finite, not {time_limit}",
    )
    file = cache.cache_file(model)
    known = cache.load(file)
    entry = known.get(horizon)
    if entry is None or (entry.gap > gap and entry.time_limit < time_limit):
        cuts = {horizon} if horizon else {HORIZON, *filter(None, known)}
        # The search needs a discount below 1, and need not look far past a cut. Its cut bounds hold for any.
        discount = model.discount if horizon is None else min(model.discount, 1 - 1 / max(horizon, HORIZON))
        known = cache.store(file, _search(model, discount, cuts, gap, time_limit))
    lower, upper, *_ = known[horizon]
    if horizon and None in known:  # a longer solve may not have bounded this cut
        after = model.discount**horizon / (1 - model.discount)
        lower = max(lower, known[None].lower - after * float(model.reward.max(initial=0)))
        upper = min(upper, known[None].upper - after * float(model.reward.min(initial=0)))
    return lower, upper


def _search(model: POMDP, discount: float, cuts: set[int], gap: float, time_limit: float) -> cache.ByHorizon:
    started = monotonic()
    blocks = Blocks(model, started + max(time_limit / 4, 1))
    from crax.planning.solver import Solver  # imports Numba, which a cache hit must not pay for

    # Compiling counts against the limit, but must not leave bounds in the cache that had no search.
    solver = Solver(blocks, discount, max(started + SEARCH_SHARE * time_limit, monotonic() + time_limit / 2))
    solver.tighten(gap)

    def entry(lower: float, upper: float, steps: float) -> cache.Bounds:
        slack = ROUNDING * float(abs(blocks.reward).max()) * steps
        return cache.Bounds(lower - slack, upper + slack, time_limit, min(solver.gap(), MAX_GAP))

    found: cache.ByHorizon = {cut: entry(*solver.cut_bounds(model.discount, cut), cut) for cut in cuts}
    if discount == model.discount:
        found[None] = entry(*solver.bounds(), 1 / (1 - discount))
    return found
