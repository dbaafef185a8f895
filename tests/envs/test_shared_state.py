"""Gymnasium environments and embeddings that keep more, or other, state than they seem to."""

import gymnasium
import numpy as np
import pytest
from checked_code import REPLAYED
from gymnasium.envs.registration import EnvSpec
from helpers import SMALL, job
from torch import nn

import crax
from crax.config.build import build
from crax.envs.gym.problem import GymProblem
from crax.envs.gym.remote import Remote
from crax.errors import CraxError


class Drift(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 99, (1,)), gymnasium.spaces.Discrete(3)
    seen = np.zeros(1, np.float32)  # of all copies

    def __init__(self, stride=1, noise=0):
        self.stride, self.noise = stride, noise

    def reset(self, *, seed=None, options=None):
        if self.noise:
            np.random.seed(seed)
        self.x = self.seen[0] = 0
        return self.seen, {"state": self.x}

    def step(self, action):
        self.x += self.stride * action
        self.seen[0] = self.x + self.noise * np.random.rand()
        return self.seen, 0, self.x > 9, False, {"state": self.x}


def problem(**keys):
    return GymProblem(EnvSpec("Drift-v0", Drift), 0.9, keys)


def test_copies_in_another_process_may_share_their_observations_array():
    remote = Remote(Drift, 3)
    for env in remote.envs:
        env.reset(seed=0)
    remote.begin([2, 0, 1])
    assert [env.step(None)[0].item() for env in remote.envs] == [2, 0, 1]


def test_a_state_that_begins_whole_keeps_its_fractions():
    np.testing.assert_allclose(problem(stride=0.25).state.encode(np.array([[0.75]]))[1], np.log([[2]]))
    with pytest.raises(CraxError, match="now has a fraction"):
        problem().state.encode(np.array([[0.75]]))


def test_the_trial_finds_a_random_stream_that_copies_share():
    with pytest.warns(UserWarning, match="cannot be repeated"):
        problem(noise=1)


class Counting(crax.ObservationEmbedding):
    def __init__(self, spec):
        super().__init__(2)
        self.layer, self.calls = nn.Linear(3, 2), 0

    def forward(self, vector, picture):
        self.calls += 1
        return self.layer(picture.mean((2, 3)))


def test_an_embedding_of_pictures_keeps_its_state():
    config = job(*SMALL, *REPLAYED["pictures"]).config
    built = build(config | {"embedding": {"_target_": Counting}}, [0, 1])
    built.rollout.collect()
    assert built.topology.encoders[0].stack.module.calls == 7
