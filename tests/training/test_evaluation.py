"""Scores come from whole episodes, which nothing selects, on random streams of their own."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import QUIET, job
from studies import TINY, home, train  # noqa: F401

from crax.envs.pomdp import deterministic
from crax.envs.shopping import shopping
from crax.errors import CraxError
from crax.execution.cohort import Cohort
from crax.execution.progress import Progress
from crax.planning import random_policy, repeated_actions
from crax.training.evaluation import Evaluations, score
from crax.training.rollout import Rollout


class Stroll(gym.Env):
    """Pays `pay` at each step. An episode lasts one of `lengths`, and for ever after the first few."""

    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, lengths=(0,), pay=2.0, shows=0.0):
        self.lengths, self.pay, self.shows = lengths, float(pay), float(shows)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.choice(self.lengths)
        return np.zeros(1), {}

    def step(self, action):
        self.left -= 1
        return np.array([self.shows]), self.pay, self.left == 0, False, {}


gym.register("Stroll-v0", Stroll)
STROLL = ["env=gymnasium", "env.id=Stroll-v0", "representation=reactive", "output_dir=study", *QUIET]


def final(*overrides):
    train(study := job(*overrides))
    return {name: values[-1] for name, values in study.run(0).read()["curve"].items()}


def test_the_score_is_exact_where_the_episodes_that_end_in_training_are_not_typical():
    seeds = list(range(40))
    overrides = (
        "env=shopping env.size=3 representation=reactive lanes=256 window=4 steps=2048 optimizer.lr=1e-9"
    )
    train(study := job(*overrides.split(), f"seed={seeds}", "output_dir=study", *QUIET))
    last = {
        name: np.array([study.run(seed).read()["curve"][name][-1] for seed in seeds])
        for name in ("return", "sampled_return", "sampled_discounted_return", "sampled_return_se")
    }
    truth, error = random_policy(shopping(3), 100), last["sampled_return"].std() / 40**0.5
    assert last["return"].mean() > truth.total_return + 20 * error
    assert last["sampled_return"].mean() == pytest.approx(truth.total_return, abs=3 * error)
    assert last["sampled_discounted_return"].mean() == pytest.approx(truth.discounted_return, abs=3 * error)
    assert last["sampled_return_se"].mean() == pytest.approx(last["sampled_return"].std(), rel=0.3)


def test_greedy_takes_the_likeliest_action():
    cohort = Cohort(job("env=shopping", "env.size=2", "representation=reactive", *QUIET), [0], "cpu")
    cohort.trainer.learner.actor.output.data.zero_()
    cohort.trainer.learner.actor.output_bias.data[0, 1] = 0.01
    values = score(cohort.rollout("test", 5, greedy=True), 200, np.array([100]))[0]
    assert values == pytest.approx([*repeated_actions(shopping(2), 100)[1], 0, 0, 10, 0], abs=1e-9)


def test_a_lane_counts_the_episodes_that_it_completes_or_else_its_first():
    cohort = Cohort(job(*STROLL, "+env.kwargs.lengths=[3]"), [0], "cpu")
    for starts, each in ((1, 1), (5, 1), (6, 2), (50, 16)):
        values = score(cohort.rollout("test", 2, greedy=False), starts, np.array([1000]))[0]
        assert values == pytest.approx([6, 2 + 1.98 + 1.9602, 3, 0, 0, 2 * each, 0], abs=1e-9)


def test_neither_short_nor_long_episodes_are_favoured():
    """Half pay 2, and half 70. Pooling those that end in time, or those that start in time, is far off."""
    cohort = Cohort(
        job(*STROLL, "+env.kwargs.lengths=[1,35]", "lanes=1", "learner.width=1"), list(range(600)), "cpu"
    )
    returns = score(cohort.rollout("test", 2, greedy=False), 32, np.full(600, 1000))[:, 0]
    assert returns.mean() == pytest.approx(36, abs=3 * returns.std() / 600**0.5)


def test_an_episode_that_never_ends_is_cut_and_counted_as_cut():
    last = final(*STROLL, "steps=1000")
    assert (last["return"], last["episodes"]) == (None, 0)
    assert (last["sampled_return"], last["sampled_cut_share"], last["greedy_cut_share"]) == (2000, 1, 1)


def test_long_episodes_that_training_saw_end_are_whole():
    last = final(*STROLL, "+env.kwargs.lengths=[1100]", "lanes=1", "window=100", "steps=1200")
    assert (last["sampled_return"], last["sampled_cut_share"]) == (2200, 0)


def test_evaluation_changes_nothing_in_training(monkeypatch):
    def weights():
        cohort = Cohort(job(*TINY, "steps=420"), [0, 1], "cpu")
        while not cohort.over:
            cohort.update()
        return cohort.trainer.state_dict(), np.isfinite(cohort.evaluations.values).all()

    with_it = weights()
    monkeypatch.setattr(Evaluations, "add", lambda *_: None)
    without = weights()
    assert (with_it[1], without[1]) == (True, False)
    torch.testing.assert_close(with_it[0], without[0], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("overrides", "points", "share"),
    [(["env=rock_sample"], 10, 0.05), (["env=gymnasium", "env.id=CartPole-v1"], 4, 0.025)],
)
def test_evaluations_take_a_small_share_of_the_steps(overrides, points, share):
    cohort, steps = Cohort(job(*overrides, "representation=reactive", *QUIET), [0], "cpu"), []

    def counting(*arguments):
        rollout = cohort.rollout(*arguments)
        rollout.collect = lambda: (steps.append(rollout.window.done.numel()), Rollout.collect(rollout))[1]
        return rollout

    cohort.evaluations.make_rollout = counting
    cohort.evaluations.add([*range(len(cohort.evaluations.at))])
    assert np.isfinite(cohort.evaluations.values).all() and len(cohort.evaluations.at) == points
    assert sum(steps) < share * 2_000_000


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("pay=nan", "the reward nan"),
        ("pay=1e39", r"the reward 1e\+39"),
        ("shows=-inf", "an observation .* -inf"),
    ],
)
def test_an_environment_is_named_when_its_numbers_are_not_finite(key, message):
    with pytest.raises(CraxError, match=f"Stroll-v0 returned {message}"):
        train(job(*STROLL, f"+env.kwargs.{key}"))


def test_a_model_with_a_reward_that_is_not_finite_is_refused():
    zero, one = np.zeros((1, 1), int), np.ones((1, 1, 1))
    tables = {"successor": zero, "terminal": zero > 0, "signal": zero[None], "likelihood": one}
    with pytest.raises(CraxError, match="Odd has a reward that is not finite"):
        deterministic("Odd", n_observations=1, discount=1, start=one[0, 0], reward=zero * np.nan, **tables)


def test_progress_counts_a_failed_seed_as_far_as_it_came(capsys, monkeypatch):
    monkeypatch.setattr("crax.execution.progress.LINE_SECONDS", -1)
    for failed, last in (([], "100%"), ([1], "60%")):
        progress = Progress("Job", [0, 1], 1000, terminal=False)
        progress.show({"seeds": [0, 1], "steps": 200, "trained": True})
        progress.show({"seeds": [0, 1][: 2 - len(failed)], "failed": failed, "steps": 1000})
        progress.close()
        printed = capsys.readouterr().err
        assert last in printed.splitlines()[-1] and printed.count("100%") == (not failed)
        assert ("1 of 2 seeds failed" in printed) == bool(failed)
