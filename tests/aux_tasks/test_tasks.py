"""What auxiliary tasks are given, and how much their loss counts."""

from itertools import product

import pytest
import torch
from helpers import SMALL, trainer

import crax
from crax.population import Population
from crax.population.tensors import map_tensors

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


def test_the_multi_step_loss_by_brute_force():
    built = trainer(*RAUX, "aux_task=multi_step", "aux_task.horizon=4", "aux_task.stride=3")
    window, task = built.rollout.collect(), built.topology.task
    (x,), target, terms = built.rollout.features(), task.likelihood.target(window), []
    for start, lane in product((0, 3, 6), range(3)):
        state = x[:, start, lane : lane + 1]
        for t in range(start, min(start + 4, 7)):
            action, own = map_tensors(
                lambda part, at=(t, lane): part[:, *at][:, None, None], (window.one_hot_action, target)
            )
            states = task.model.unroll((state,), action, torch.zeros(2, 1, 1, dtype=torch.bool))
            terms.append(-task.likelihood.log_prob(task.head(states, action), own).flatten())
            state = states[:, 0]
            if window.done[0, t, lane]:  # at the time limit, in both seeds
                break
    assert len(terms) == 3 * (4 + 2 + 1)
    ours, true = task(x, window)["multi_step_loss"], torch.stack(terms).mean(0)
    torch.testing.assert_close(ours, true)
    torch.testing.assert_close(*(torch.autograd.grad(loss.sum(), x) for loss in (ours, true)))
