"""A loss written in plain torch for one seed, and what runs it for a population."""

import inspect
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from crax.envs.base import Spec
from crax.envs.window import Window
from crax.errors import require
from crax.learners.base import ActorCritic, NextValues, Objective
from crax.metrics.logs import Losses, named_losses
from crax.networks import Size
from crax.population import Population
from crax.population.stack import Stack
from crax.population.tensors import map_tensors
from crax.representations.base import Features


class Batch(NamedTuple):
    """What was true of a window when the agent acted in it. Every term is free of the rewards' scale."""

    action: Tensor  # [time, lanes, 1], to gather with
    logits: Tensor  # [time, lanes, actions]
    old_log_pi: Tensor  # [time, lanes], of the action
    advantage: Tensor  # [time, lanes]
    target: Tensor  # [time, lanes], for the value
    entropy_weight: Tensor  # one number, as its schedule has it now
    value_weight: Tensor
    log_pi: Tensor  # [time, lanes]. These two are of the present weights, and have gradients
    entropy: Tensor


class Learner(nn.Module):
    """Subclass it with `__init__(self, **keys)` and `forward`. crax brings networks and advantages."""

    epochs = 1  # gradient steps on each window
    any_actions = False  # True if it reads `batch.log_pi` and `batch.entropy`, and no logits

    def forward(self, logits: Tensor, value: Tensor, batch: Batch) -> Tensor | Losses:
        """From [time, lanes, actions] and [time, lanes]: the loss, or it as "rl_loss" among others to log."""
        raise NotImplementedError

    @classmethod
    def for_population(
        cls, population: Population, spec: Spec, sizes: Sequence[Size], **keys: Any
    ) -> ActorCritic:
        require(
            cls.any_actions or not (spec.continuous or spec.action_parts),
            f"{cls.__name__} reads the logits of one choice, and this problem's actions are more. "
            "Use batch.log_pi and batch.entropy, and set any_actions = True",
        )
        shared = {key: keys.pop(key) for key in keys.keys() & inspect.signature(ActorCritic).parameters}
        return _Batched(Stack(population, partial(cls, **keys)), population, spec, sizes, **shared)


class _Batched(ActorCritic):
    ignores_progress = True

    def __init__(self, stack: Stack, *arguments: Any, **keys: Any) -> None:
        super().__init__(*arguments, **keys)
        self.stack = stack

    def objectives(self, window: Window, next_values: NextValues, progress: Tensor) -> Iterator[Objective]:
        acted: list[Any] = []  # the policy that acted, and its targets
        logs: Losses = {}

        def objective(features: Sequence[Features]) -> tuple[Tensor, Losses]:
            policy, value, first = self.policy(features, window), self.value(features, window), not acted
            if first:
                acted[:] = (
                    map_tensors(Tensor.detach, policy),
                    self.targets(value, window, next_values, progress),
                )
            old, (advantage, target, spread, temperature) = acted
            scaled = advantage / spread.view(-1, 1, 1), target / self.critic.scale, temperature / spread
            rest = self.value_weight.expand_as(spread), policy.log_pi, policy.entropy
            batch = Batch(window.one_hot_action.index, old.outputs, old.log_pi, *scaled, *rest)
            losses = self.stack.run(_losses, policy.outputs, value / self.critic.scale, batch)
            barrier, diagnostics = self.barrier(policy, acted[1], window, first)
            logs.update(diagnostics)
            return losses["rl_loss"] + barrier, logs | losses

        self.rescale(window)
        yield from [objective] * self.stack.module.epochs


def _losses(learner: Learner, logits: Tensor, value: Tensor, batch: Batch) -> Losses:
    return named_losses(learner(logits, value, batch), "rl_loss", learner)
