"""A loss written in plain torch for one seed, and what runs it for a population."""

import inspect
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from crax.envs.base import Spec
from crax.envs.window import Window
from crax.learners.base import ActorCritic, NextValues, Objective
from crax.metrics.logs import Losses, named_losses
from crax.networks import Size
from crax.population import Population
from crax.population.stack import Stack
from crax.representations.base import Features


class Batch(NamedTuple):
    """What was true of a window when the agent acted in it. Every term is free of the rewards' scale."""

    action: Tensor  # [time, lanes, 1], to gather with
    logits: Tensor  # [time, lanes, actions]
    advantage: Tensor  # [time, lanes]
    target: Tensor  # [time, lanes], for the value
    entropy_weight: Tensor  # one number, as its schedule has it now
    value_weight: Tensor


class Learner(nn.Module):
    """Subclass it with `__init__(self, **keys)` and `forward`. crax brings networks and advantages."""

    epochs = 1  # gradient steps on each window

    def forward(self, logits: Tensor, value: Tensor, batch: Batch) -> Tensor | Losses:
        """From [time, lanes, actions] and [time, lanes]: the loss, or it as "rl_loss" among others to log."""
        raise NotImplementedError

    @classmethod
    def for_population(
        cls, population: Population, spec: Spec, sizes: Sequence[Size], **keys: Any
    ) -> ActorCritic:
        shared = {key: keys.pop(key) for key in keys.keys() & inspect.signature(ActorCritic).parameters}
        return _Batched(Stack(population, partial(cls, **keys)), population, spec, sizes, **shared)


class _Batched(ActorCritic):
    def __init__(self, stack: Stack, *arguments: Any, **keys: Any) -> None:
        super().__init__(*arguments, **keys)
        self.stack = stack

    def objectives(self, window: Window, next_values: NextValues, progress: Tensor) -> Iterator[Objective]:
        batch = None

        def objective(features: Sequence[Features]) -> tuple[Tensor, Losses]:
            nonlocal batch
            logits, value = self.actor(*features), self.critic(*features)
            if batch is None:  # the first step is taken with the weights that acted
                advantage, target, spread, temperature = self.targets(value, window, next_values, progress)
                scaled = advantage / spread.view(-1, 1, 1), target / self.critic.scale, temperature / spread
                batch = Batch(window.action, logits.detach(), *scaled, self.value_weight.expand_as(spread))
            losses = self.stack.run(_losses, logits, value / self.critic.scale, batch)
            return losses["rl_loss"], losses

        self.rescale(window)
        yield from [objective] * self.stack.module.epochs


def _losses(learner: Learner, logits: Tensor, value: Tensor, batch: Batch) -> Losses:
    return named_losses(learner(logits, value, batch), "rl_loss", learner)
