"""A model as the matrices that planning needs. Row s · n_actions + a stands for (s, a)."""

import numpy as np
from scipy.sparse import csr_array

from crax.envs.pomdp import POMDP, Floats


def expected_reward(model: POMDP) -> Floats:
    """E[r | s, a]: [states, actions]."""
    return np.add.reduceat(model.probability * model.reward, model.offsets[:-1]).reshape(model.terminal.shape)


def continuation(model: POMDP) -> csr_array:
    """Pr(s′, and the episode goes on | s, a): [states · actions, states]."""
    goes_on = model.goes_on
    entries = model.probability[goes_on], (model.row[goes_on], model.successor[goes_on])
    return csr_array(entries, shape=(model.terminal.size, model.n_states))
