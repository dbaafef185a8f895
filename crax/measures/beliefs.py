"""Exact beliefs, as the marginals of the state's variables and as predictions."""

import numpy as np
import torch
from scipy.sparse import csr_array

from crax.envs.legend import Variable
from crax.envs.partition import groups, slots
from crax.envs.pomdp import POMDP, Floats, Ints
from crax.ops.sparse import Sparse


def variables(model: POMDP) -> list[Variable]:
    """The model's own, or else the group of states that a belief lies in, and the state's slot in it."""
    if own := model.legend().variables:
        return list(own)
    group = groups(model)
    parts = {"group": group, "slot": slots(group)}
    return [Variable(name, of, [*map(str, range(of.max() + 1))]) for name, of in parts.items()]


def as_rows(vectors: Sparse, width: int) -> csr_array:
    """[..., entries] → [vectors, width]"""
    index, value = (part.flatten(0, -2).numpy() for part in vectors)
    row, entry = np.nonzero(value)
    return csr_array((value[row, entry], (row, index[row, entry])), (len(value), width))


def marginals(beliefs: csr_array, parts: list[Variable]) -> list[torch.Tensor]:
    """[histories, states] → for each variable, [histories, values]"""
    return [torch.tensor((beliefs @ _one_hot(v.of_state, len(v.labels))).toarray()).float() for v in parts]


class Outcomes:
    """Pr(o, r | b, a), with a column for each (a, o, r) that can happen."""

    def __init__(self, model: POMDP) -> None:
        state, action = np.divmod(model.row, model.n_actions)
        rewards, paid = np.unique(model.reward.astype(np.float32), return_inverse=True)
        keys = (action * model.n_observations + model.observation) * len(rewards) + paid
        _, first, column = np.unique(keys, return_index=True, return_inverse=True)
        self.action: Ints = action[first]
        self.observation: Ints = model.observation[first]
        self.reward: Floats = model.reward[first]
        self._table = csr_array((model.probability, (state, column)), (model.n_states, len(first)))

    def given(self, beliefs: csr_array, actions: Ints) -> csr_array:
        """[n, states] and [n] → [n, columns]"""
        chances = (beliefs @ self._table).tocoo()
        taken = self.action[chances.col] == actions[chances.row]
        return csr_array((chances.data[taken], (chances.row[taken], chances.col[taken])), chances.shape)


def _one_hot(values: Ints, width: int) -> csr_array:
    return csr_array((np.ones(len(values)), (np.arange(len(values)), values)), (len(values), width))
