"""An auxiliary task written in plain torch for one seed, and what runs it for a population."""

from functools import partial
from typing import Any, NamedTuple

from torch import Generator, Tensor, nn

from crax.aux_tasks.base import AuxTask
from crax.envs.base import Spec
from crax.envs.window import Window
from crax.metrics.logs import Losses, named_losses
from crax.networks import Size
from crax.population import Population
from crax.population.stack import Stack


class Steps(NamedTuple):
    """What followed each history h_t. Each is [time, lanes, ...]."""

    action: Tensor  # one-hot: [..., n_actions]
    observation: Tensor  # each discrete part one-hot, and then the real ones: [..., observation_width]
    reward: Tensor
    terminal: Tensor  # the action ended the episode
    done: Tensor  # it ended there or was cut, so the next row begins another


class Task(nn.Module):
    """Subclass it with `__init__(self, spec, x_width, **keys)` and `forward`."""

    def forward(self, x: Tensor, steps: Steps) -> Tensor | Losses:
        """Given x = φ(h) [time, lanes, x_width]: the loss, or it as "aux_loss" among other numbers to log."""
        raise NotImplementedError

    def log_likelihood(self, x: Tensor, steps: Steps) -> Tensor:
        """Optional: log Pr(o, r | h, a) [time, lanes], from which `predictor_kl` is measured."""
        raise NotImplementedError

    @classmethod
    def for_population(cls, population: Population, spec: Spec, x: Size, **keys: Any) -> AuxTask:
        return _Batched(spec, Stack(population, partial(cls, spec, x.width, **keys)))


class _Batched(AuxTask):
    def __init__(self, spec: Spec, stack: Stack) -> None:
        super().__init__()
        self.spec, self.stack = spec, stack

    def forward(self, x: Tensor, window: Window) -> Losses:
        return self.stack.run(_losses, x, self._steps(window))

    def log_likelihood(self, x: Tensor, window: Window, generator: Generator) -> Tensor | None:
        own = type(self.stack.module).log_likelihood
        return None if own is Task.log_likelihood else self.stack.run(own, x, self._steps(window))

    def _steps(self, window: Window) -> Steps:
        outcome = window.outcome.dense(self.spec.token_width)
        action, observation = outcome[..., : self.spec.n_actions], outcome[..., self.spec.first_observation :]
        return Steps(action, observation, window.reward, window.terminal, window.done)


def _losses(task: Task, x: Tensor, steps: Steps) -> Losses:
    return named_losses(task(x, steps), "aux_loss", task)
