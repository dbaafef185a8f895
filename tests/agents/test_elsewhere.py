"""An agent's φ, and agents on other instances, from checkpoints and as GIFs."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from helpers import QUIET, SMALL, job
from PIL import Image, ImageSequence
from studies import home, train  # noqa: F401

import crax
from crax.errors import CraxError
from crax.execution.announce import announce
from crax.execution.cohort import Cohort


class Walk(gym.Env):
    """Shows its step, pays 2 for each, and ends after `length`. An odd seed adds `extra` steps."""

    metadata, action_space = {"render_modes": ["rgb_array"], "render_fps": 5}, Discrete(2)

    def __init__(self, length=4, extra=0, numbers=1, render_mode=None):
        self.length, self.extra, self.render_mode = length, extra, render_mode
        self.observation_space = Box(0, np.inf, (numbers,))

    def reset(self, seed=None, options=None):
        self.t, self.end = 0, self.length + self.extra * (seed % 2)
        return np.zeros(self.observation_space.shape), {}

    def step(self, action):
        self.t += 1
        return np.full(self.observation_space.shape, self.t), 2, self.t == self.end, False, {}

    def render(self):
        return np.full((4, 6, 3), 40 * self.t, np.uint8)


gym.register("Hike-v0", Walk)
WALK = ["env=gymnasium", "env.id=Hike-v0"]


def agent_of(*overrides):
    train(job(*SMALL, *QUIET, "steps=100", "output_dir=study", *overrides))
    return crax.load_agent("study")


def test_features_are_the_belief_for_true_belief_also_on_another_instance():
    for name, right in (("sharp", 0.9), ("dull", 0.7)):
        Path(f"{name}.pomdp").write_text(
            "discount: 0.9 values: reward states: 2 actions: 1 observations: 2 T: * identity "
            f"O: * {right} {1 - right} {1 - right} {right} R: * : * : * : * 1"
        )
    agent = agent_of("env=pomdp_file", "env.path=sharp.pomdp", "representation=belief")
    with pytest.raises(CraxError, match="Call act first"):
        agent.features()
    for own, belief in ((agent, [81 / 82, 1 / 82]), (agent.on("env.path=dull.pomdp"), [49 / 58, 9 / 58])):
        for observation in (2, 0, 0):
            own.act(observation)
        assert own.features() == pytest.approx(belief, abs=1e-6)
    assert agent.on("env.horizon=7").evaluate(1)["return"].item() == 7


def test_another_instance_is_read_with_the_calibration_of_training():
    agent = agent_of(*WALK, "aux_topology=craux", "representation.width=5")
    longer = agent.on("env.kwargs.length=30")
    assert [own.evaluate(2)["return"].tolist() for own in (agent, longer)] == [[8, 8], [60, 60]]
    agent.act([3.0]), longer.act([3.0])
    assert agent.features().tolist() == longer.features().tolist()
    assert agent.features().tolist() == [*agent.features("rl"), *agent.features("aux")]
    assert agent.features("aux").shape == (5,)
    for override, message in {
        "+env.kwargs.numbers=3": "does not fit the agent: real numbers in an observation 3, not 1$",
        "env.discont=1": "Did you mean 'env.discount'",
        "env.discount=7": "must be from 0 to 1",
        "lanes=2": "a key below env",
    }.items():
        with pytest.raises(CraxError, match=message):
            agent.on(override)


def test_an_episode_that_never_ends_is_cut(monkeypatch):
    agent = agent_of(*WALK, "representation=reactive").on(f"env.kwargs.extra={10**9}")
    monkeypatch.setattr("crax.agents.agent.MAX_LANES", 3)
    monkeypatch.setattr("crax.agents.agent.LONGEST", 41)
    with pytest.warns(match="cut at 41 steps"):
        episodes = agent.evaluate(60)
    assert set(episodes["return"]) == {8, 82} and 20 < (episodes["episode_length"] == 4).sum() < 40
    assert agent.evaluate(5, max_steps=3)["return"].tolist() == [6] * 5


def test_an_unfinished_run_gives_the_agent_of_its_checkpoint():
    announce(study := job(*WALK, *SMALL, *QUIET, "steps=1000", "output_dir=study", "seed=[0,1]"))
    with pytest.raises(CraxError, match="no checkpoint yet"):
        crax.load_agent("study", seed=1)
    cohort = Cohort(study, [0, 1], "cpu")
    cohort.problem.calibration[0] = 17  # which random play would not give again
    cohort.update(), cohort.update(), cohort.save_checkpoints()
    with pytest.warns(match="has had 42 of 1,000 steps"):
        agent = crax.load_agent("study", seed=1)
    assert agent.steps == 42 and agent._problem.calibration[0] == 17
    assert torch.equal(agent.learner.actor.output[0], cohort.trainer.learner.actor.output[1])
    with pytest.warns(match="unfinished"):
        assert len(crax.load_agent(Path(__file__).parents[1] / "stored/0.1.0", seed=1).evaluate(2)) == 2


def test_a_gif_has_a_frame_for_each_step():
    assert agent_of(*WALK, "representation=reactive").record("walk.gif") == 8
    with Image.open("walk.gif") as gif:
        frames = [
            (own.convert("L").getpixel((5, 3)), own.info["duration"]) for own in ImageSequence.Iterator(gif)
        ]
    assert frames == [(40 * t, 200) for t in range(5)]


def test_a_problem_that_does_not_render_says_so():
    with pytest.raises(CraxError, match=r"^HeavenHell-3 cannot be recorded"):
        agent_of("representation=reactive").record("none.gif")
    assert not Path("none.gif").exists()
