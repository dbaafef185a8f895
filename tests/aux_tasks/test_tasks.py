"""What auxiliary tasks are given, and how much their loss counts."""

from itertools import product

import pytest
import torch
from helpers import SMALL, trainer

import crax
from crax.aux_tasks.direct import Direct
from crax.aux_tasks.likelihood import OutcomeLikelihood
from crax.aux_tasks.per_action import PerAction
from crax.envs.base import Spec
from crax.errors import CraxError
from crax.networks import Size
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


def test_the_per_action_loss_and_logits_by_brute_force(backend):
    built = trainer(*RAUX, "aux_task=per_action")
    window, task, actor = built.rollout.collect(), built.topology.task, built.learner.actor
    actor.worth.data.normal_()
    (x,), classes = built.rollout.features(), task.likelihood.target(window).classes
    (observations, _), terms = task.likelihood.categories, []
    added = actor(x) - actor.network(x)
    for t, lane in product(range(7), range(3)):
        table = task.network(x)[1, t, lane].view(-1, 4)
        chances = torch.cat([table[:observations].softmax(0), table[observations:].softmax(0)])
        torch.testing.assert_close(added[1, t, lane], actor.worth[1] @ chances)
        (seen, paid), taken = classes[1, t, lane], window.action[1, t, lane, 0]
        terms.append(-(chances[seen, taken] * chances[observations + paid, taken]).log())
    torch.testing.assert_close(task(x, window)["aux_loss"][1], torch.stack(terms).mean())


def test_the_actor_reads_the_predictions_and_never_trains_them():
    built = trainer(*SMALL, "aux_topology=craux", "aux_task=per_action")
    built.learner.actor.worth.data.normal_()
    built.rollout.collect()
    logits = built.learner.actor(*built.topology.for_rl(built.rollout.features()))
    weights = [built.learner.actor.worth, *built.topology.aux_parameters()]
    of_worth, *others = torch.autograd.grad(logits.square().sum(), weights, allow_unused=True)
    assert of_worth.all()
    assert others == [None] * len(others)
    assert not {*built.learner.parameters()} & {*built.topology.parameters()}


def test_an_undeclared_reward_is_predicted_as_its_sign_and_its_size():
    window = trainer(*RAUX).rollout.collect()
    reward = torch.zeros_like(window.reward)
    reward[:, 0] = torch.tensor([-1.0, 0, 3])  # whose unit is 2
    likelihood = OutcomeLikelihood(Population([0, 1], 3), Spec(4, (100,), 0, None, 0.9), signs=True)
    target = likelihood.target(window._replace(reward=reward))
    assert target.classes[0, 0, :, -1].tolist() == [0, 1, 2]
    torch.testing.assert_close(target.reals[0, 0, :, 0], torch.tensor([0.5, 0, 1.5]).asinh())


def test_actions_that_cannot_be_listed_are_predicted_one_at_a_time_and_too_many_are_refused():
    def build(*sizes, **keys):
        spec = Spec(*sizes, 0, None, 0.9, **keys)
        return PerAction.for_population(Population([0], 2), spec, Size(4, 4), width=4, lr_factor=1)

    assert type(build(2, (3,), continuous=True)) is type(build(5, (3,), action_parts=(2, 3))) is Direct
    with pytest.raises(CraxError, match="would predict 100,500 numbers"):
        build(100, (1000,))
