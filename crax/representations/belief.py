"""TrueBelief: the exact posterior over states, given that the episode has not ended."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from crax.envs.base import Spec
from crax.envs.pomdp import POMDP, Ints
from crax.networks import Size
from crax.ops.bayes import Likelihoods, bayes_update
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.representations.base import Memory, Representation


class Belief(Representation):
    """Holds only as many entries as there can be states in doubt at once."""

    def __init__(self, population: Population, spec: Spec) -> None:
        super().__init__()
        model = spec.model
        assert model is not None
        self.population = population
        self.size = Size(model.n_states, 1)

        slot, starts = slots(groups(model)), np.flatnonzero(model.start)
        self.entries = int(slot.max()) + 1
        start_index, start_value = np.zeros(self.entries, int), np.zeros(self.entries, np.float32)
        start_index[slot[starts]], start_value[slot[starts]] = starts, model.start[starts]
        order = np.lexsort((model.observation, model.row))
        goes_on = order[model.goes_on[order]]
        offsets = np.searchsorted(model.row[goes_on], np.arange(model.terminal.size + 1))
        self.longest = max(1, int(np.diff(offsets).max()))
        tables = (
            model.successor,
            model.observation + spec.first_observation,
            model.probability.astype(np.float32),
        )
        # One spare outcome, so that the tables are never empty.
        kept = (np.append(table[goes_on], table[:1]) for table in tables)
        self.model = Likelihoods(*map(population.tensor, (offsets, *kept, slot, start_index, start_value)))

    def blank(self, *shape: int) -> Memory:
        shape = (*shape, self.entries)
        return self.population.zeros(*shape, dtype=torch.long), self.population.zeros(*shape)

    def step(self, memory: Memory, token: Sparse, first: Tensor, out: Memory) -> None:
        bayes_update(self.model, self.longest, Sparse(*memory), token.index, first, Sparse(*out))

    def features(self, memory: Memory) -> Sparse:
        return Sparse(*memory)


def slots(group: Ints) -> Ints:
    """Each state's rank in its group, so that no two that can be in one belief share a number: [states]."""
    order = np.argsort(group, kind="stable")
    rank = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return rank[np.argsort(order)]


def groups(model: POMDP) -> Ints:
    """Labels the states so that every belief lies within one group: [states].

    The start states form a group. If states are in one group, so are all their successors under one
    action and observation.
    """
    goes_on = model.goes_on
    state, action = np.divmod(model.row[goes_on], model.n_actions)
    event, successor = action * model.n_observations + model.observation[goes_on], model.successor[goes_on]
    group = np.arange(model.n_states)
    group[model.start > 0] = np.argmax(model.start > 0)
    while True:
        _, leader, cause = np.unique(group[state] * (event.max(initial=0) + 1) + event, True, True)
        links = group[successor], group[successor[leader[cause]]]
        if np.array_equal(*links):
            return group
        graph = coo_array((np.ones(len(state), bool), links), shape=(model.n_states,) * 2)
        group = connected_components(graph, directed=False)[1][group].astype(np.int64)
