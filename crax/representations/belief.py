"""TrueBelief: the exact posterior over states, given that the episode has not ended."""

import numpy as np
import torch
from torch import Tensor

from crax.envs.base import Spec
from crax.envs.partition import groups, slots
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
