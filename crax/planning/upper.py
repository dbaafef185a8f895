"""The upper bound: an MDP whose states, the nodes, are beliefs.

Node s is the corner that is sure of state s, and the search adds the others. Each belief that can
follow a node is written as a mixture of nodes: at first of corners, and later of the nearer nodes that
a backup finds. The best value is convex in the belief, so this MDP's value is at least the POMDP's,
for every discount and horizon.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array

from crax.envs.pomdp import Floats, Ints
from crax.planning.blocks import Blocks
from crax.planning.growing import Growing
from crax.planning.mixture import cheapest_mixture

Row = tuple[Ints, Floats]  # of a sparse matrix: its columns and values
EMPTY: Row = np.zeros(0, np.int64), np.zeros(0)
ROW_OVERHEAD = 50  # Python's memory for one Row, counted in numbers


class Upper:
    def __init__(self, blocks: Blocks, discount: float, corners: Floats) -> None:
        self._blocks, self._discount = blocks, discount
        self._value, self._reward = Growing(corners), Growing(blocks.reward)  # [nodes], [nodes, actions]
        self._q = Growing(blocks.reward + discount * (blocks.moves @ corners).reshape(blocks.reward.shape))
        self._beliefs: list[Row] = []  # of the nodes after the corners
        self._mixtures: dict[int, Row] = {}  # the nodes that follow, by node · actions + action
        self._pools: dict[int, tuple[Growing, Growing]] = {}  # by block: beliefs [n, width] and nodes [n]
        self._known: dict[tuple[int, bytes], int] = {}  # a belief's place in its pool
        self.size = 0  # numbers held

    @property
    def value(self) -> Floats:
        return self._value.rows

    def points(self) -> Iterator[tuple[int, Floats]]:
        """Each block that has nodes, with their beliefs: [n, width]."""
        return ((block, beliefs.rows) for block, (beliefs, _) in self._pools.items())

    def node(self, block: int, belief: Floats) -> tuple[int, Floats]:
        """Finds or adds a node whose belief equals this one in float32. Returns it with its own belief."""
        states, support = self._blocks.states[block], np.flatnonzero(belief)
        if len(support) == 1:
            return int(states[support[0]]), belief
        key, (beliefs, nodes) = (block, belief.astype(np.float32).tobytes()), self._pool(block)
        if key not in self._known:
            self._known[key] = beliefs.append(belief)
            self._beliefs.append((states[support], belief[support]))
            self._q.append(belief @ self._q.rows[states])
            self._reward.append(belief @ self._blocks[block].reward)
            nodes.append(self._value.append(self._q.rows[-1].max()))
            self.size += 4 * len(belief) + 2 * self._blocks.n_actions + ROW_OVERHEAD
        return int(nodes.rows[self._known[key]]), beliefs.rows[self._known[key]].copy()

    def backup(self, node: int, block: int, following: Floats) -> dict[int, float]:
        """Tightens a node, given forward @ belief. Returns probability · value on the best action's edges."""
        q, tried = self._q.rows[node], dict[int, dict[int, float]]()
        # An old q is still an upper bound, so only an action that looks best needs a new one.
        while (action := int(q.argmax())) not in tried:
            tried[action], mixture = self._mix(block, action, following)
            row, ahead = node * len(q) + action, sum(tried[action].values())
            old = self._mixtures.get(row)
            if old is not None and (before := float(self.value[old[0]] @ old[1])) <= ahead:
                ahead = before
            else:
                self._mixtures[row] = mixture
                self.size += 2 * len(mixture[0]) + (ROW_OVERHEAD if old is None else -2 * len(old[0]))
            q[action] = min(q[action], self._reward.rows[node, action] + self._discount * ahead)
        self.value[node] = min(self.value[node], q[action])
        return tried[action]

    def sweep(self, times: int) -> None:
        """Value iteration, which spreads what the backups found to every node."""
        q_of = self._bellman(self._discount)
        for _ in range(times):
            np.minimum(self._q.rows, q_of(self.value), out=self._q.rows)
            np.minimum(self.value, self._q.rows.max(axis=1), out=self.value)

    def cut_value(self, discount: float, horizon: int) -> float:
        """At least the best return over `horizon` steps."""
        q_of, value = self._bellman(discount), np.zeros(len(self.value))
        for _ in range(horizon):
            value = q_of(value).max(axis=1)
        return float(value[self._blocks.root])

    def _mix(self, block: int, action: int, following: Floats) -> tuple[dict[int, float], Row]:
        here, costs, parts = self._blocks[block], {}, []
        for edge in here.edges_of[action]:
            belief, target = following[here.span(edge)], here.target[edge]
            if belief.any():
                states, (beliefs, nodes) = self._blocks.states[target], self._pool(target)
                corner, value = self.value[states], self.value[nodes.rows]
                costs[edge], weight, rest = cheapest_mixture(belief, corner, beliefs.rows, value)
                used, left = weight.nonzero(), rest.nonzero()
                parts += [(nodes.rows[used], weight[used]), (states[left], rest[left])]
        return costs, _join(parts)

    def _pool(self, block: int) -> tuple[Growing, Growing]:
        if block not in self._pools:
            self._pools[block] = Growing(np.zeros((0, self._blocks.width[block]))), Growing(EMPTY[0])
        return self._pools[block]

    def _bellman(self, discount: float) -> Callable[[Floats], Floats]:
        """The map from the nodes' values [nodes] to their action values [nodes, actions]."""
        corners, rows = len(self._blocks.reward), np.array(list(self._mixtures), np.int64)
        mixtures = _matrix(list(self._mixtures.values()), len(self.value))
        beliefs, of_corner = _matrix(self._beliefs, corners), rows < self._blocks.reward.size

        def q_of(value: Floats) -> Floats:
            ahead, mixed = self._blocks.moves @ value[:corners], mixtures @ value
            np.minimum.at(ahead, rows[of_corner], mixed[of_corner])
            ahead = np.append(ahead, beliefs @ ahead.reshape(corners, -1))
            np.minimum.at(ahead, rows, mixed)
            return self._reward.rows + discount * ahead.reshape(len(value), -1)

        return q_of


def _join(parts: list[Row]) -> Row:
    indices, values = zip(EMPTY, *parts, strict=True)
    return np.concatenate(indices), np.concatenate(values)


def _matrix(rows: list[Row], width: int) -> csr_array:
    indices, values = _join(rows)
    return csr_array(
        (values, indices, np.cumsum([0, *(len(index) for index, _ in rows)])), (len(rows), width)
    )
