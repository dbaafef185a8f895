"""Heuristic search value iteration (HSVI). Both bounds are valid at every moment."""

from time import monotonic

import numpy as np

from crax.envs.pomdp import Floats
from crax.planning.blind import chain_values
from crax.planning.blocks import Blocks
from crax.planning.lower import Lower
from crax.planning.observable import blind_values, seeing_values
from crax.planning.plans import plan_chain
from crax.planning.upper import Upper

AIM = 0.7  # a trial tries to shrink the gap to this share
SWEEPS = 20
NEGLIGIBLE = 1e-11  # a gap of this share of the largest possible return counts as none
MAX_SIZE = 50_000_000  # numbers held, at which the search stops
CUT_WORK = 300_000_000  # multiplications for a cut bound, if its horizon is over CUT_STEPS
CUT_STEPS = 200
STEP_OVERHEAD = 20_000  # Python's time for one step, counted in multiplications


class Solver:
    def __init__(self, blocks: Blocks, discount: float, deadline: float) -> None:
        self._blocks, self._discount, self._deadline = blocks, discount, deadline
        self._lower = Lower(
            blocks, discount, blind_values(blocks.moves, blocks.reward, discount, self._share(4))
        )
        self._upper = Upper(
            blocks, discount, seeing_values(blocks.moves, blocks.reward, discount, self._share(3))
        )
        self._root = int(blocks.of_state[blocks.root]), np.ones(1)

    def bounds(self) -> tuple[float, float]:
        """On the best discounted return over an infinite horizon."""
        return self._lower.best(*self._root)[0], float(self._upper.value[self._blocks.root])

    def gap(self) -> float:
        """Relative to the bound nearer to 0."""
        lower, upper = self.bounds()
        if upper - lower <= NEGLIGIBLE * abs(self._blocks.reward).max() / (1 - self._discount):
            return 0.0
        return (upper - lower) / min(abs(lower), abs(upper)) if lower * upper > 0 else float("inf")

    def tighten(self, gap: float) -> None:
        """Searches until the gap is this small, or time or memory runs out."""
        backups = 0
        while self.gap() > gap and monotonic() < self._deadline and self._size() < MAX_SIZE:
            backups += self._trial()
            if backups > 20 + len(self._upper.value) / 10:  # so that tidying takes a steady share of the time
                self._upper.sweep(SWEEPS)
                for block, beliefs in self._upper.points():
                    self._lower.prune(block, beliefs)
                backups = 0

    def cut_bounds(self, discount: float, horizon: int) -> tuple[float, float]:
        """On the best return over `horizon` steps, under any discount."""
        chain, reward = plan_chain(self._blocks, self._lower.best(*self._root)[1])
        work = chain.nnz + self._blocks.moves.nnz + self._upper.size + STEP_OVERHEAD
        steps = min(horizon, max(CUT_STEPS, CUT_WORK // work))
        lower = chain_values(np.eye(1, len(reward))[0], chain, reward, discount, steps).discounted_return
        upper = self._upper.cut_value(discount, steps)

        # Each step that was not followed pays between the worst and the best reward, or nothing.
        later = horizon - steps if discount == 1 else (discount**steps - discount**horizon) / (1 - discount)
        worst, best = self._blocks.reward.min(initial=0), self._blocks.reward.max(initial=0)
        lower, upper = lower + later * worst, upper + later * best
        if discount == self._discount:  # the cut takes away what the best policy earns after it
            lower = max(lower, self.bounds()[0] - discount**horizon * self._upper.value.max(initial=0))
        return float(lower), float(upper)

    def _trial(self) -> int:
        """Follows the optimistic action to where the gap matters most, then backs up the way it came."""
        (block, belief), (lower, upper) = self._root, self.bounds()
        path, weight, turn_back = [], 1.0, self._share(2)
        room = MAX_SIZE - self._size() + self._upper.size
        while True:
            node, belief = self._upper.node(block, belief)
            following, above, below = self._backup(node, block, belief)
            here, weight = self._blocks[block], weight * self._discount
            chance = np.add.reduceat(following, here.offsets[:-1])
            excess = {
                edge: weight * (value - below[edge]) - AIM * (upper - lower) * chance[edge]
                for edge, value in above.items()
            }
            if max(excess.values(), default=0) <= 0 or monotonic() >= turn_back or self._upper.size >= room:
                break
            path.append((node, block, belief))
            edge = max(excess, key=excess.__getitem__)
            block, belief = int(here.target[edge]), following[here.span(edge)] / chance[edge]
        for step in reversed(path):
            self._backup(*step)
        return len(path) + 1

    def _backup(self, node: int, block: int, belief: Floats) -> tuple[Floats, dict[int, float], Floats]:
        following = self._blocks[block].forward @ belief
        return (
            following,
            self._upper.backup(node, block, following),
            self._lower.backup(block, belief, following),
        )

    def _size(self) -> int:
        return self._blocks.size + self._lower.size + self._upper.size

    def _share(self, parts: int) -> float:
        """The moment at which one of so many equal parts of the remaining time is spent."""
        now = monotonic()
        return now + (self._deadline - now) / parts
