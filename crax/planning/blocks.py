"""Splits the states into blocks, such that every belief that can occur lies within one block.

A block is what the agent knows for sure, such as its own cell. Beliefs and value vectors are dense
within a block, which in RockSample-5-6 holds 64 of the 1,600 states.
"""

from dataclasses import dataclass
from itertools import pairwise
from time import monotonic

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order

from crax.envs.partition import merge, slots
from crax.envs.pomdp import POMDP, Floats, Ints
from crax.errors import CraxError
from crax.planning.dynamics import expected_reward

MAX_SOLVER_OUTCOMES = 2_000_000
MAX_FAN_OUT = 1_000_000  # numbers in all the beliefs that can follow one belief


class TooLarge(CraxError):
    """A model that can be simulated, but not solved."""


@dataclass(frozen=True)
class Block:
    """An edge is an (action, observation) pair after which the episode can go on."""

    reward: Floats  # [width, actions]
    action: Ints  # [edges]
    target: Ints  # [edges]: the block that the edge leads to, in rising order
    offsets: Ints  # [edges + 1]: each edge's rows of `forward`, one for each state of its target
    forward: csr_array  # [offsets[-1], width]: Pr(s′, o, and the episode goes on | s, a)
    backward: csr_array  # its transpose
    edges_of: list[list[int]]  # by action
    runs: list[tuple[int, int]]  # the (first, last + 1) edges of each target

    def span(self, edge: int) -> slice:
        return slice(self.offsets[edge], self.offsets[edge + 1])


class Blocks:
    """A model with one more state, `root`, which acts as the start distribution does and is its own block."""

    def __init__(self, model: POMDP, deadline: float) -> None:
        if len(model.probability) > MAX_SOLVER_OUTCOMES:
            raise TooLarge(f"{model.name} is too large to solve: over {MAX_SOLVER_OUTCOMES:,} outcomes")
        self.root, self.n_actions = model.n_states, model.n_actions
        self._n_observations = model.n_observations
        n, reward = self.root + 1, expected_reward(model)
        self.reward = np.vstack([reward, model.start @ reward])  # [n, actions]
        source, action, observation, successor, chance = _outcomes(model)
        self.moves = csr_array((chance, (source * self.n_actions + action, successor)), (self.reward.size, n))

        graph = csr_array((chance, (source, successor)), (n, n))
        keep = np.isin(source, breadth_first_order(graph, self.root, return_predecessors=False))
        self._source, self._successor, self._chance = source[keep], successor[keep], chance[keep]
        self._event = action[keep] * model.n_observations + observation[keep]
        label = merge(
            np.arange(n), self._source, self._event, self._successor, lambda: monotonic() < deadline
        )
        # [n]. One block for all but the root is always correct.
        self.of_state = (np.arange(n) == self.root).astype(np.int64) if label is None else label
        self.width = np.bincount(self.of_state)  # [blocks]
        self.states = _Groups(self.of_state, len(self.width))
        self._outcomes = _Groups(self.of_state[self._source], len(self.width))
        self._built: dict[int, Block] = {}
        self.size = 0  # numbers held by the blocks built so far

        owner = self.of_state[self._source]
        _, edges = np.unique(owner * (self._event.max(initial=0) + 1) + self._event, return_index=True)
        fan_out = np.bincount(owner[edges], self.width[self.of_state[self._successor[edges]]], 1).max()
        if fan_out > MAX_FAN_OUT:
            raise TooLarge(
                f"{model.name} is too large to solve: a belief leads to over {MAX_FAN_OUT:,} numbers"
            )

    def __getitem__(self, block: int) -> Block:
        if block not in self._built:
            self._built[block] = built = self._build(block)
            self.size += built.offsets[-1] + 4 * built.forward.nnz
        return self._built[block]

    def _build(self, block: int) -> Block:
        outcomes, events = self._outcomes[block], self.n_actions * self._n_observations
        source, successor = self._source[outcomes], self._successor[outcomes]
        keys, edge = np.unique(self.of_state[successor] * events + self._event[outcomes], return_inverse=True)
        target, action = keys // events, keys % events // self._n_observations
        offsets = np.concatenate([[0], self.width[target].cumsum()])
        places = offsets[edge] + self.states.rank[successor], self.states.rank[source]
        forward = csr_array((self._chance[outcomes], places), (offsets[-1], self.width[block]))
        return Block(
            reward=self.reward[self.states[block]],
            action=action,
            target=target,
            offsets=offsets,
            forward=forward,
            backward=forward.T.tocsr(),
            edges_of=[np.flatnonzero(action == a).tolist() for a in range(self.n_actions)],
            runs=list(pairwise([*np.flatnonzero(np.diff(target, prepend=-1)).tolist(), len(target)])),
        )


class _Groups:
    """The indices that have each label, and each index's `rank` among those with its label."""

    def __init__(self, label: Ints, count: int) -> None:
        self._order = np.argsort(label, kind="stable")
        self._offsets = np.searchsorted(label[self._order], np.arange(count + 1))
        self.rank = slots(label)

    def __getitem__(self, label: int) -> Ints:
        return self._order[self._offsets[label] : self._offsets[label + 1]]


def _outcomes(model: POMDP) -> tuple[Ints, Ints, Ints, Ints, Floats]:
    """The (s, a, o, s′, probability) after which the episode goes on, and then the root's."""
    state, action = np.divmod(model.row, model.n_actions)
    goes_on = np.flatnonzero(model.goes_on)
    first = goes_on[model.start[state[goes_on]] > 0]
    both = np.concatenate([goes_on, first])
    source = np.concatenate([state[goes_on], np.full(len(first), model.n_states)])
    chance = np.concatenate(
        [model.probability[goes_on], model.probability[first] * model.start[state[first]]]
    )
    return source, action[both], model.observation[both], model.successor[both], chance
