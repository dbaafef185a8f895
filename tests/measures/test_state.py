"""The probe for a hidden state, on a problem with no model."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from helpers import QUIET, SMALL, job
from studies import home, numbers, train  # noqa: F401

import crax
from crax.execution.cohort import Cohort
from crax.metrics.names import is_measure


class Echo(gym.Env):
    """Shows a fair coin at each step. The state is the present coin and the one before, in other units."""

    observation_space = Discrete(2)

    def __init__(self, units=(1, 1), continuous=False):
        self.units, self.action_space = units, Box(-1, 1) if continuous else Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.coin = 0, int(self.np_random.integers(2))
        return self.toss()

    def step(self, action):
        self.t += 1
        coin, info = self.toss()
        return coin, 0, self.t == 8, False, info

    def toss(self):
        before, self.coin = self.coin, int(self.np_random.integers(2))
        return self.coin, {"state": np.multiply([self.coin, before], self.units)}


gym.register("Echo-v0", Echo)
ECHO = ["env=gymnasium", "env.id=Echo-v0", *SMALL, *QUIET, "measures=true", "steps=105"]


@pytest.mark.parametrize(
    ("memory", "keys", "expected"),
    [
        (1, "{units:[0.01,900.0]}", 1 / 2),  # it knows one of two coins, however small its unit
        (1, "{units:[0,1],continuous:true}", 0),
        (2, "{units:[0,3]}", 7 / 8),  # the coin before the first of 8 steps was never shown
    ],
)
def test_a_reactive_agent_decodes_just_the_coins_that_it_holds(memory, keys, expected):
    own = job(*ECHO, "representation=reactive", f"representation.memory={memory}", f"+env.kwargs={keys}")
    series = Cohort(own, [0], "cpu").measures
    assert series.suite.measure(series.topology, 1) == [{"state_r2": pytest.approx(expected, abs=0.01)}]


def test_it_is_logged_changes_no_training_and_depends_on_no_neighbour():
    common = [*ECHO, "aux_topology=craux", "representation.width=4"]
    on, off = (
        job(*common, "seed=[0,1]", "output_dir=on"),
        job(*common, "seed=1", "measures=false", "output_dir=off"),
    )
    train(on), train(off)
    curve = on.run(1).read()["curve"]
    assert numbers(off.run(1))[0] == {name: own for name, own in curve.items() if not is_measure(name)}
    last = {name: own[-1] for name, own in curve.items() if is_measure(name)}
    assert {*last} == {f"state_r2{role}{when}" for role in ("", "_rl", "_aux") for when in ("", "_untrained")}
    assert crax.load_agent("off").measure().to_dict() == pytest.approx(last, abs=1e-4)
    assert last["state_r2"] != last["state_r2_untrained"]
