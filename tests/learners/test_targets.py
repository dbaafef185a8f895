"""What learners learn towards, and on which scales, worked by hand."""

import pytest
import torch
from helpers import SMALL, trainer

from crax.envs.window import Window
from crax.learners.base import FLOOR


def targets(learner, reward, value=(0, 0), terminal=(True, True)):
    """Of two steps that each end an episode, after which V would be 10."""
    reward, value, terminal = (torch.tensor(each).view(1, 2, 1) for each in (reward, value, terminal))
    window = Window(None, None, None, reward.float(), terminal, torch.ones_like(terminal))
    learner.rescale(window)
    return learner.targets(value.float(), window, lambda own, _: torch.full_like(own, 10), torch.zeros(()))


@pytest.fixture
def learner():
    return trainer(
        "+tuned=paper", "+method=gru", "representation.width=1", "learner.entropy_weight=0.5", seeds=[0]
    ).learner


def test_a_target_bootstraps_at_a_time_limit_and_sets_the_critics_scale(learner):
    found = targets(learner, reward=(2, 1), value=(5, 3), terminal=(True, False))
    cut = 1 + learner.spec.discount * 10
    assert found.target.flatten().tolist() == pytest.approx([2, cut])
    targets(learner, reward=(0, 0))
    assert learner.critic.scale.item() == pytest.approx(((2**2 + cut**2) / 2) ** 0.5, rel=1e-5)


def test_no_value_beyond_the_largest_possible_return_is_learned_from(learner):
    most = 0.02 / (1 - learner.spec.discount)
    found = targets(learner, reward=(-0.02, 0.01), terminal=(True, False))
    assert most < 10 and found.target[0, 1].item() == pytest.approx(0.01 + learner.spec.discount * most)


def test_values_stay_in_bounds_where_episodes_end_only_at_a_short_time_limit():
    built = trainer("env=gymnasium", "env.id=Pendulum-v1", "+env.kwargs.max_episode_steps=10", seeds=[0])
    for _ in range(60):
        built.update()
    assert 100 < built.learner.critic.scale.item() < 1e4  # no return is below −1,630


def test_a_window_without_rewards_leaves_the_entropys_weight_as_it_is(learner):
    assert [targets(learner, reward).temperature.item() for reward in ((3, -8), (0, 0))] == [4, 4]


def test_advantages_that_are_only_noise_are_not_magnified(learner):
    assert targets(learner, reward=(5, 5), value=(0, 1e-5)).spread.item() == pytest.approx(FLOOR * 5)


def test_every_epoch_of_ppo_compares_with_the_policy_that_acted():
    built = trainer(*SMALL, "env=shopping", "learner=ppo", "learner.clip=0.001", "optimizer.lr=0.1")
    assert (built.update()[1]["clipped_share"] > 0.5).all()
