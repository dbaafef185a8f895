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


def test_a_window_without_rewards_leaves_the_entropys_weight_as_it_is(learner):
    assert [targets(learner, reward).temperature.item() for reward in ((3, -8), (0, 0))] == [4, 4]


def test_advantages_that_are_only_noise_are_not_magnified(learner):
    assert targets(learner, reward=(5, 5), value=(0, 1e-5)).spread.item() == pytest.approx(FLOOR * 5)


def test_every_epoch_of_ppo_compares_with_the_policy_that_acted():
    built = trainer(*SMALL, "env=shopping", "learner=ppo", "learner.clip=0.001", "optimizer.lr=0.1")
    assert (built.update()[1]["clipped_share"] > 0.5).all()
