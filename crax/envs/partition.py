"""Which states can be in doubt together."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from crax.envs.pomdp import POMDP, Ints


@lru_cache(maxsize=1)  # the belief and the measures each ask for it
def groups(model: POMDP) -> Ints:
    """Numbers the states from 0, so that every belief lies within one number: [states]."""
    goes_on, label = model.goes_on, np.arange(model.n_states)
    label[model.start > 0] = np.argmax(model.start > 0)
    state, action = np.divmod(model.row[goes_on], model.n_actions)
    event = action * model.n_observations + model.observation[goes_on]
    merged = merge(np.unique(label, return_inverse=True)[1], state, event, model.successor[goes_on])
    assert merged is not None
    return merged


def slots(group: Ints) -> Ints:
    """Each state's rank in its group, so that no two that can be in one belief share a number: [states]."""
    order = np.argsort(group, kind="stable")
    rank = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return rank[np.argsort(order)]


def merge(
    label: Ints, source: Ints, event: Ints, successor: Ints, in_time: Callable[[], bool] = lambda: True
) -> Ints | None:
    """Gives one label to the states that one event can lead to from one label, until nothing changes.

    `label` is [states], and the others are [outcomes]. None if time runs out.
    """
    count = label.max() + 1
    while in_time():
        key = label[source] * (event.max(initial=0) + 1) + event
        order = np.argsort(key)
        together, reached = np.diff(key[order]) == 0, label[successor[order]]
        links = np.ones(together.sum()), (reached[:-1][together], reached[1:][together])
        merged, component = connected_components(csr_array(links, (count, count)), directed=False)
        if merged == count:
            return label
        label, count = component[label].astype(np.int64), merged
    return None
