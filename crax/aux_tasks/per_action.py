"""The outcome of every action, predicted before one is chosen, so that the actor can read it."""

import torch
from torch import Tensor, nn

from crax.aux_tasks.direct import Direct
from crax.aux_tasks.likelihood import OutcomeLikelihood, Target
from crax.envs.base import Spec
from crax.envs.window import Window
from crax.errors import require
from crax.networks import MLP, Lookup, Size
from crax.ops.predictions import appraise
from crax.population import Population
from crax.representations.base import Features

MAX_OUTPUTS = 2**15


class PerAction(Direct):
    """Its network reads x alone, and has outputs for each action. Those of the action taken are trained."""

    @classmethod
    def for_population(
        cls, population: Population, spec: Spec, x: Size, width: int, lr_factor: float
    ) -> Direct:
        """Continuous actions, and those of several parts, cannot be listed."""
        task = (Direct if spec.continuous or spec.action_parts else cls)(population, spec, x, width)
        task.lr_factor = lr_factor
        return task

    def __init__(self, population: Population, spec: Spec, x: Size, width: int) -> None:
        nn.Module.__init__(self)
        self.population, self.likelihood = population, OutcomeLikelihood(population, spec, signs=True)
        self.shape = self.likelihood.n_outputs, spec.n_actions
        outputs = self.likelihood.n_outputs * spec.n_actions
        require(
            outputs <= MAX_OUTPUTS,
            f"aux_task=per_action would predict {outputs:,} numbers at each step, and its limit is "
            f"{MAX_OUTPUTS:,}. Use aux_task=direct",
        )
        self.network = MLP(population, [x], width, outputs, gain=1.0)
        self.outputs_of_first_action = population.tensor(range(0, outputs, spec.n_actions))

    def inform(self, actor: nn.Module) -> nn.Module:
        return InformedActor(actor, self)

    def outputs(self, x: Features) -> Tensor:
        """[seeds, ..., width] → [seeds, ..., the likelihood's outputs, actions]"""
        return self.network(x).unflatten(-1, self.shape)

    def _log_p(self, x: Tensor, window: Window, target: Target) -> Tensor:
        taken = self.outputs_of_first_action + window.action
        return self.likelihood.log_prob(self.network(x, chosen=taken), target)


class InformedActor(nn.Module):
    """Adds to each action's logit a weighted sum of its predicted probabilities and means.

    All actions share those weights, so what the RL loss learns of an outcome's worth holds for each of them.
    """

    def __init__(self, actor: nn.Module, task: PerAction) -> None:
        super().__init__()
        self.network, self.sizes = actor, task.likelihood.categories
        self.predict = task.outputs  # and not the task, whose weights belong to the topology
        self.worth = Lookup(task.population.zeros(sum(self.sizes) + task.likelihood.n_reals))

    def forward(self, *features: Features) -> Tensor:
        with torch.no_grad():
            outputs = self.predict(features[-1])
        return self.network(*features) + appraise(outputs, self.sizes, self.worth)
