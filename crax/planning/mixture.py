"""The linear program behind the upper bound: write a belief as the cheapest mixture of known beliefs.

The kernels are plain loops, which compile fastest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from crax.envs.pomdp import Floats, Ints
from crax.ops.cache import cached

POOL = 64  # points that each round adds to the tableau
ROUNDS = 2
PIVOTS = 100  # in one round. Stopping early only loosens the bound.
TINY = 1e-9


def kernel(function: Callable[..., Any]) -> Any:
    return cached(njit(fastmath=True, error_model="numpy")(function))


def cheapest_mixture(
    belief: Floats, corner: Floats, points: Floats, value: Floats
) -> tuple[float, Floats, Floats]:
    """Finds belief = weight @ points + rest, both ≥ 0, with a low cost = weight @ value + rest @ corner.

    belief [width], corner [width], points [n, width], value [n] → cost, weight [n], rest [width].
    """
    weight, rest = np.zeros(len(points)), np.zeros(len(belief))
    return _mix(belief, corner, points, value, weight, rest), weight, rest


@kernel
def _mix(
    belief: Floats, corner: Floats, points: Floats, value: Floats, weight: Floats, rest: Floats
) -> float:
    n, width = points.shape
    inverse, price, support, k = np.empty(width), np.empty(width), np.empty(width, np.int64), 0
    for s in range(width):
        inverse[s], price[s] = 1 / max(belief[s], 1e-200), corner[s]
        if belief[s] > 0:
            support[k] = s
            k += 1
    fit = np.empty(n)  # the most of each point that the belief can hold
    for i in range(n):
        most = 0.0
        for s in range(width):
            most = max(most, points[i, s] * inverse[s])
        fit[i] = 1 / most if most < 1e100 else 0.0

    # Column generation. Rows are scaled by the belief and columns by their fit, so entries are in [0, 1].
    pool, free = np.empty(POOL * ROUNDS, np.int64), np.empty(POOL * ROUNDS, np.int64)
    basic, table = np.empty(k, np.int64), np.empty((k + 1, POOL * ROUNDS + 1))
    used = min(k, 0)  # for a literal 0, Numba would compile the callee twice
    for _ in range(ROUNDS):
        m = _add_promising(pool, used, points, value, price, fit, weight)
        if m == used:
            break
        for j in range(m):
            i = pool[j]
            weight[i], free[j], table[k, j] = 0.0, j, value[i] * fit[i]
            for r in range(k):
                table[r, j] = points[i, support[r]] * fit[i] * inverse[support[r]]
                table[k, j] -= points[i, support[r]] * fit[i] * corner[support[r]]
        for r in range(k):
            table[r, m], basic[r], price[support[r]] = 1.0, -1 - r, corner[support[r]]
        table[k, m] = 0.0
        _simplex(table, m, basic, free)
        for j in range(m):
            if free[j] < 0:
                price[support[-1 - free[j]]] -= table[k, j] * inverse[support[-1 - free[j]]]
        for r in range(k):
            if basic[r] >= 0 and table[r, m] > 0:
                weight[pool[basic[r]]] = table[r, m] * fit[pool[basic[r]]]
        used = 0
        for j in range(m):
            if weight[pool[j]] > 0:
                pool[used] = pool[j]
                used += 1

    # The tableau's rounding must not reach the bound: shrink the weights until they fit the belief.
    excess, cost = 1.0, 0.0
    for r in range(k):
        for j in range(used):
            rest[support[r]] += weight[pool[j]] * points[pool[j], support[r]]
        excess = max(excess, rest[support[r]] * inverse[support[r]])
    for j in range(used):
        weight[pool[j]] /= excess
        cost += weight[pool[j]] * value[pool[j]]
    for s in range(width):
        left = belief[s] - rest[s] / excess
        rest[s] = left if left > 1e-14 * belief[s] else 0.0
        cost += rest[s] * corner[s]
    return cost


@kernel
def _add_promising(
    pool: Ints, first: int, points: Floats, value: Floats, price: Floats, fit: Floats, weight: Floats
) -> int:
    """Puts in pool[first:] the unused points that would save most at these prices. Returns the new size."""
    saving, m = np.empty(len(pool)), first
    for i in range(len(points)):
        if fit[i] > 0 and weight[i] == 0:
            gain = -value[i]
            for s in range(len(price)):
                gain += points[i, s] * price[s]
            if gain > TINY * abs(value[i]) and (m < first + POOL or gain * fit[i] > saving[m - 1]):
                m = min(m + 1, first + POOL)
                j = m - 1
                while j > first and saving[j - 1] < gain * fit[i]:
                    pool[j], saving[j] = pool[j - 1], saving[j - 1]
                    j -= 1
                pool[j], saving[j] = i, gain * fit[i]
    return m


@kernel
def _simplex(table: Floats, m: int, basic: Ints, free: Ints) -> None:
    """Pivots a condensed tableau, whose last row is the costs and whose column m is the right-hand side.

    `basic` names each row's variable and `free` each column's. Slack r is named −1 − r.
    """
    k, tolerance = len(basic), 0.0
    for j in range(m):
        tolerance = min(tolerance, TINY * table[k, j])
    for _ in range(PIVOTS):
        column, best = -1, tolerance
        for j in range(m):
            if table[k, j] < best:
                column, best = j, table[k, j]
        if column < 0:
            return
        row, best = -1, 1e300
        for r in range(k):
            if table[r, column] > TINY:
                ratio = (max(table[r, m], 0.0) + 1e-13) / table[r, column]  # a tie goes to the larger pivot
                if ratio < best:
                    row, best = r, ratio
        if row < 0:
            return
        scale, table[row, column] = 1 / table[row, column], 1.0
        for j in range(m + 1):
            table[row, j] *= scale
        for r in range(k + 1):
            factor = table[r, column]
            if r != row and factor != 0:
                table[r, column] = 0.0
                for j in range(m + 1):
                    table[r, j] -= factor * table[row, j]
        basic[row], free[column] = free[column], basic[row]


# Compile, or load from Numba's cache, on import: the solver can then tell that time from its own.
cheapest_mixture(np.ones(1), np.ones(1), np.ones((1, 1)), np.ones(1))
