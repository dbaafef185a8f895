"""What the loop hands to each of its parts."""

import pytest
import torch
from helpers import METHODS, REPLAY, SMALL, trainer

from crax.population.tensors import map_tensors

CRAUX = [*SMALL, *METHODS["GRU-CRAux"], "env=shopping", "env.size=2"]


def test_each_epoch_of_ppo_sees_the_features_of_the_weights_as_they_are_then():
    built = trainer(*CRAUX, "learner=ppo", "optimizer.lr=0.1")
    rollout, seen = built.rollout, []

    def for_rl(features):
        with torch.no_grad():
            pairs = zip(rollout.encoders, rollout.before, strict=True)
            true = [own.unroll(memory, rollout.window.token, rollout.window.first) for own, memory in pairs]
        torch.testing.assert_close(features, true)
        seen.append(true[0])
        return features

    built.topology.for_rl = for_rl
    built.update()
    assert len(seen) == 3 and not torch.allclose(seen[0], seen[2], atol=0.01)


def test_a_task_gets_its_own_encoders_memory_from_before_the_window():
    built, given = trainer(*CRAUX), []
    built.update()
    left = built.rollout.stepped[1][0][:, -1].clone()
    built.topology.task.register_forward_pre_hook(lambda _, inputs: given.append(inputs[1].memory[0].clone()))
    built.update()
    assert left.any() and torch.equal(given[0], left)


def test_the_schedules_follow_training_to_its_last_partial_window():
    built, seen = trainer(*CRAUX, "steps=200"), []
    assert built.total_updates == 10  # of 21 steps each
    for schedule in (built.learner.entropy_weight, *(own.schedule for own in built.optimizers)):
        schedule.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].item()))
    for _ in range(3):
        built.update()
    assert seen == pytest.approx([0] * 3 + [0.1] * 3 + [0.2] * 3)


def test_the_auxiliary_weights_step_at_their_own_rate():
    """Adam's first step is its rate, whatever the gradient."""
    built = trainer(*CRAUX, "optimizer.lr=0.01", "optimizer.aux_lr=0.07")
    weights = [encoder.hidden for encoder in built.topology.encoders]
    before = [weight.clone() for weight in weights]
    built.descend(sum(weight.flatten(1).sum(1) for weight in weights), progress=torch.zeros(()))
    steps = [(old - new).mean().item() for old, new in zip(before, weights, strict=True)]
    assert steps == pytest.approx([0.01, 0.07], rel=1e-3)


def test_a_seed_with_no_segment_to_replay_learns_nothing_from_replay():
    built = trainer(*CRAUX, *REPLAY)
    window = map_tensors(torch.clone, built.rollout.collect())
    window.first[0] = False
    before = built.topology.encoders[1].hidden.clone()
    for _ in range(2):  # a segment is longer than one window
        built.learn_from_replay(built.replay, window, torch.zeros(()))
        built.updates.add_(1)
    assert (before != built.topology.encoders[1].hidden).flatten(1).any(1).tolist() == [False, True]
