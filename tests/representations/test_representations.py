"""Stepping an environment, and what each encoder makes of it."""

import numpy as np
import pytest
import scipy.stats
import torch
from helpers import METHODS, REPLAY, SMALL, job, trainer

from crax.config.build import build
from crax.envs.heaven_hell import heaven_hell
from crax.envs.partition import groups, slots
from crax.envs.pomdp import POMDP
from crax.envs.rock_sample import rock_sample
from crax.envs.shopping import shopping
from crax.errors import CraxError
from crax.ops.sparse import Sparse
from crax.planning import random_policy
from crax.representations.base import Representation
from crax.representations.gru import GRU


def random_model(seed):
    """Stochastic, with terminal rows, impossible outcomes and rewards that depend on everything."""
    rng = np.random.default_rng(seed)
    states, actions, observations = rng.integers(2, 9), rng.integers(1, 4), rng.integers(1, 5)
    table = rng.random((states * actions, states, observations))
    table *= table >= rng.choice([0.5, 0.95, 1]) * table.max(axis=(1, 2), keepdims=True)
    table /= table.sum(axis=(1, 2), keepdims=True)
    row, successor, observation = np.nonzero(table)
    start = rng.random(states) * (np.arange(states) < rng.integers(1, states + 1))
    return POMDP(
        "random",
        int(observations),
        0.9,
        start / start.sum(),
        rng.random((states, actions)) < 0.15,
        np.searchsorted(row, np.arange(states * actions + 1)),
        successor,
        observation,
        rng.integers(-2, 3, len(row)).astype(float),
        table[row, successor, observation],
    )


MODELS = [
    heaven_hell(1),
    shopping(2),
    rock_sample(3, 2, 0),
    rock_sample(3, 3, 2),
    *map(random_model, range(8)),
]


def on_model(monkeypatch, model, *overrides):
    """A trainer whose policy is uniform."""
    monkeypatch.setattr("crax.config.build.load_problem", lambda _: model)
    result = build(job(*overrides).config, [0, 1])
    result.learner.actor.output.data.zero_()
    return result


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_the_filter_equals_brute_force_bayes(backend, monkeypatch, model):
    rollout = on_model(
        monkeypatch, model, "representation=belief", "lanes=3", "window=30", "env.horizon=12"
    ).rollout
    window = rollout.collect()
    beliefs = rollout.features()[0].dense(model.n_states).numpy()
    joint = np.zeros((model.terminal.size, model.n_states, model.n_observations))
    joint[model.row, model.successor, model.observation] = model.probability
    joint = joint.reshape(*model.terminal.shape, *joint.shape[1:]) * ~model.terminal[..., None, None]
    for seed, lane, t in np.ndindex(2, 3, 30):
        if window.first[seed, t, lane]:
            mass = model.start
        np.testing.assert_allclose(beliefs[seed, t, lane], mass / mass.sum(), atol=1e-5)
        action, observed = window.outcome.index[seed, t, lane].tolist()
        mass = mass @ joint[:, action, :, observed - model.n_actions - 1]


@pytest.mark.parametrize(
    ("model", "most"), [(heaven_hell(3), 2), (shopping(5), 25), (rock_sample(5, 6, 2), 63)]
)
def test_beliefs_hold_only_the_states_that_can_be_in_doubt(model, most):
    assert slots(groups(model)).max() + 1 == most


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_sampled_episodes_have_the_exact_random_values(backend, monkeypatch, model):
    overrides = "representation=reactive", "lanes=4000", "window=20", "env.horizon=20", "learner.width=1"
    window = on_model(monkeypatch, model, *overrides).rollout.collect()
    first_episode = window.first.cumsum(1) == 1
    exact = random_policy(model, 20)
    for per_step, true in ((window.reward, exact.total_return), (1.0, exact.episode_length)):
        totals = (per_step * first_episode).sum(1).flatten().numpy()
        assert abs(totals.mean() - true) <= 4 * scipy.stats.sem(totals) + 1e-5
    assert (window.done & first_episode).sum(1).eq(1).all()


def test_reactive_sees_the_latest_pairs_of_this_episode_alone(backend):
    encoder = trainer("representation=reactive", "representation.memory=2", seeds=[0]).topology.encoders[0]
    start, width = 4, 20  # HeavenHell-3: 4 actions, the start, then 15 observations
    index = torch.tensor([[start, start], [0, 6], [1, 5], [start, start], [2, 7]]).view(1, 5, 1, 2)
    value = torch.tensor([[1.0, 0], [1, 1], [1, 1], [1, 0], [1, 1]]).view(1, 5, 1, 2)
    first = torch.tensor([True, False, False, True, False]).view(1, 5, 1)
    phi = encoder.unroll(encoder.blank(1), Sparse(index, value), first).dense(2 * width)[0, :, 0]
    assert [row.nonzero().flatten().tolist() for row in phi] == [
        [start],
        [0, 6, width + start],
        [1, 5, width, width + 6],
        [start],
        [2, 7, width + start],
    ]


def dense(features, encoder):
    return features.dense(encoder.size.width) if isinstance(features, Sparse) else features


@pytest.mark.parametrize("method", METHODS)
def test_learning_sees_what_acting_saw_and_no_memory_outlives_its_episode(backend, method):
    rollout = trainer(*SMALL, *METHODS[method], "env=shopping", "env.size=2", "env.horizon=5").rollout
    for _ in range(4):
        window = rollout.collect()
        for encoder, before, stepped in zip(rollout.encoders, rollout.before, rollout.stepped, strict=True):
            acted = dense(encoder.features(stepped), encoder)
            again = dense(encoder.unroll(before, window.token, window.first), encoder)
            torch.testing.assert_close(again, acted)
            starts = acted[0][window.first[0]]
            torch.testing.assert_close(starts, starts[:1].expand_as(starts))


def test_replayed_features_equal_those_of_acting(backend):
    built = trainer(*SMALL, *REPLAY, *METHODS["GRU-CRAux"], "env=shopping", "env.size=2", "env.horizon=8")
    rollout, replay, encoder = built.rollout, built.replay, built.topology.encoders[1]
    acted, outcomes, batches = [], [], 0
    for number in torch.arange(15):  # the ring holds 6 windows
        window = rollout.collect()
        acted.append(rollout.stepped[1][0].clone())
        outcomes.append(window.outcome.index.clone())
        replay.add(window, number)
        recent, recent_outcomes = torch.cat(acted[-6:], dim=1), torch.cat(outcomes[-6:], dim=1)
        for past, found in replay.batches(number):
            assert found.all()
            assert past.first[:, 0].all()
            replayed = encoder.unroll(encoder.blank(3), past.token, past.first)
            for seed, segment in np.ndindex(2, 3):
                # [starts, lanes, n, 9] against [n, 9]
                same = (
                    recent_outcomes[seed]
                    .unfold(0, 9, 1)
                    .eq(past.outcome.index[seed, :, segment].T)
                    .all((2, 3))
                )
                error = (recent[seed].unfold(0, 9, 1) - replayed[seed, :, segment].T).abs().amax((2, 3))
                assert (same & (error < 1e-5)).any()
            batches += 1
    assert batches == 2 * 14


def test_an_encoder_with_weights_cannot_inherit_an_unroll_that_would_not_train_them():
    rollout = trainer().rollout
    with pytest.raises(CraxError, match="needs an `unroll` of its own"):
        Representation.unroll(rollout.encoders[0], rollout.before[0], *rollout.collect()[:2])


def test_a_subclass_runs_its_own_python_at_every_step(monkeypatch):
    class Counting(GRU):
        steps = 0

        def step(self, *arguments):
            self.steps += 1
            super().step(*arguments)

    monkeypatch.setattr("crax.representations.gru.GRU", Counting)
    rollout = trainer("window=5").rollout
    for _ in range(3):
        rollout.collect()
    assert rollout.encoders[0].steps == 15
