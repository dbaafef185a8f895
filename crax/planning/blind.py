"""Exact values of policies that ignore what they observe."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from crax.envs.pomdp import POMDP, Floats
from crax.planning.dynamics import continuation, expected_reward


class Values(NamedTuple):
    """Expectations over one episode."""

    total_return: float
    discounted_return: float
    episode_length: float


def random_policy(model: POMDP, horizon: int) -> Values:
    """The values of uniformly random actions, over episodes cut at `horizon` steps."""
    moves = continuation(model).tocoo()
    entries = moves.data / model.n_actions, (moves.row // model.n_actions, moves.col)
    chain = csr_array(entries, shape=(model.n_states, model.n_states))
    return chain_values(model.start, chain, expected_reward(model).mean(axis=1), model.discount, horizon)


def random_spread(model: POMDP, horizon: int) -> float:
    """The standard deviation of one episode's discounted return, under uniformly random actions."""
    state, chance = model.row // model.n_actions, model.probability / model.n_actions
    on, shape = model.goes_on, (model.n_states, model.n_states)
    chain, paying = (
        csr_array((weight[on], (state[on], model.successor[on])), shape=shape)
        for weight in (chance, chance * model.reward)
    )
    paid, squared = (np.bincount(state, chance * model.reward**power) for power in (1, 2))
    first = second = np.zeros(model.n_states)  # the moments of the return from each state
    for _ in range(horizon):
        second = squared + 2 * model.discount * (paying @ first) + model.discount**2 * (chain @ second)
        first = paid + model.discount * (chain @ first)
    return math.sqrt(max(float(model.start @ second - (model.start @ first) ** 2), 0))


def repeated_actions(model: POMDP, horizon: int) -> list[Values]:
    """The values of always playing one action, for each action."""
    moves, reward = continuation(model), expected_reward(model)
    return [
        chain_values(
            model.start, moves[action :: model.n_actions], reward[:, action], model.discount, horizon
        )
        for action in range(model.n_actions)
    ]


def chain_values(start: Floats, chain: csr_array, reward: Floats, discount: float, horizon: int) -> Values:
    """The values of a Markov chain: start [n], chain [n, n], reward [n]. What a row lacks of 1 ends it."""
    alive, forward, totals = start, chain.T, np.zeros(3)
    for step in range(horizon):
        paid = alive @ reward
        totals += paid, discount**step * paid, alive.sum()
        alive = forward @ alive
    return Values(*totals.tolist())
