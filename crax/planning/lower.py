"""The lower bound: plans that an agent could follow, each with its value in every state of its block."""

from dataclasses import dataclass

import numpy as np

from crax.envs.pomdp import Floats
from crax.planning.blocks import Blocks
from crax.planning.growing import Growing
from crax.planning.plans import Plan

MIN_GAIN = 1e-9  # relative; a smaller one is not worth a plan
CHUNK = 256  # beliefs valued at once


@dataclass(frozen=True)
class Shelf:
    """The plans of one block that are still worth trying."""

    vectors: Growing  # [n, width]
    plans: list[Plan]


class Lower:
    def __init__(self, blocks: Blocks, discount: float, blind: Floats) -> None:
        self._blocks, self._discount, self._blind = blocks, discount, blind  # blind: [states, actions]
        self._shelves: dict[int, Shelf] = {}

    @property
    def size(self) -> int:
        """The numbers held."""
        return sum(shelf.vectors.rows.size for shelf in self._shelves.values())

    def best(self, block: int, belief: Floats) -> tuple[float, Plan]:
        shelf = self._shelf(block)
        values = shelf.vectors.rows @ belief
        return float(values.max()), shelf.plans[values.argmax()]

    def backup(self, block: int, belief: Floats, following: Floats) -> Floats:
        """Adds the best plan for a belief, given forward @ belief. Returns probability · value: [edges]."""
        here, plans = self._blocks[block], []
        worth, vectors = np.empty(len(here.action)), np.empty(len(following))
        for first, last in here.runs:
            shelf, span = self._shelf(here.target[first]), slice(here.offsets[first], here.offsets[last])
            values = following[span].reshape(last - first, -1) @ shelf.vectors.rows.T
            best = values.argmax(axis=1)
            worth[first:last], vectors[span] = values.max(axis=1), shelf.vectors.rows[best].ravel()
            plans += [shelf.plans[index] for index in best.tolist()]
        q = belief @ here.reward + self._discount * np.bincount(here.action, worth, self._blocks.n_actions)
        action, (old, _) = int(q.argmax()), self.best(block, belief)
        if q[action] > old + MIN_GAIN * abs(old):
            vectors *= np.repeat(here.action == action, np.diff(here.offsets))
            shelf = self._shelf(block)
            shelf.vectors.append(here.reward[:, action] + self._discount * (here.backward @ vectors))
            shelf.plans.append(Plan(block, action, tuple(plans[edge] for edge in here.edges_of[action])))
        return worth

    def prune(self, block: int, beliefs: Floats) -> None:
        """Keeps the plans that are best at a corner or at one of the beliefs [n, width]."""
        shelf = self._shelf(block)
        vectors = shelf.vectors.rows
        best = [(beliefs[i : i + CHUNK] @ vectors.T).argmax(axis=1) for i in range(0, len(beliefs), CHUNK)]
        keep = np.unique(np.concatenate([vectors.argmax(axis=0), *best]))
        self._shelves[block] = Shelf(Growing(vectors[keep]), [shelf.plans[index] for index in keep])

    def _shelf(self, block: int) -> Shelf:
        if block not in self._shelves:
            plans = [Plan(int(block), action) for action in range(self._blocks.n_actions)]
            self._shelves[block] = Shelf(Growing(self._blind[self._blocks.states[block]].T), plans)
        return self._shelves[block]
