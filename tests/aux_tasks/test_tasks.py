"""What auxiliary tasks are given, and how much their loss counts."""

import pytest
import torch
from helpers import SMALL, trainer

import crax
from crax.population import Population

RAUX = [*SMALL, "env.horizon=5", "aux_topology=raux"]


def test_raux_weighs_the_tasks_loss():
    built = trainer(*RAUX, "aux_topology.weight=0.25")
    window = built.rollout.collect()
    loss, logs = built.topology.aux_loss(*built.rollout.features(), window)
    torch.testing.assert_close(loss, logs["aux_loss"] / 4)


def test_the_latent_task_keeps_its_unit_of_reward_through_a_poorer_window():
    built = trainer(*RAUX, "aux_task=latent")
    window = built.rollout.collect()._replace(memory=built.rollout.before[-1])
    task, (x,) = built.topology.task, built.rollout.features()
    task.network.output.data.zero_()
    losses = [task(x, window._replace(reward=torch.full_like(window.reward, r))) for r in (-6, 3)]
    assert [own["reward_loss"][0].item() for own in losses] == pytest.approx([1, 0.25])


def test_a_users_task_can_tell_a_time_limit_from_an_end():
    class Counting(crax.Task):
        def __init__(self, spec, x_width):
            super().__init__()

        def forward(self, x, steps):
            return {"aux_loss": steps.terminal.float().sum(), "done": steps.done.float().sum()}

    built = trainer(*RAUX)  # no episode ends by itself in 5 steps
    window = built.rollout.collect()
    task = Counting.for_population(
        Population([0, 1], 3), built.rollout.env.spec, built.rollout.encoders[0].size
    )
    losses = task(*built.rollout.features(), window)
    assert (losses["aux_loss"].tolist(), losses["done"].tolist()) == ([0, 0], [3, 3])
