"""Adam, AdamW and RMSprop, with each seed's gradient clipped on its own."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from crax.networks import ActorOutput, CriticOutput, Lookup
from crax.ops.descent import Rule, correct_bias, descend, norm
from crax.ops.elementary import exp, log
from crax.population import PerSeed
from crax.population.tensors import register
from crax.schedules import Linear, Schedule

LEAST_RATE = 0.1  # the share of a rate that cooling always leaves


class Adam(nn.Module):
    """torch.optim.AdamW's rule, with a limit on each step, at a rate that follows the learner's heat.

    Near a perfect policy gradients all but vanish, and plain Adam meets the next slip with steps of many
    times its rate, which can destroy the policy.
    """

    ignores_progress = True  # but for its schedule. A subclass must say so again

    def __init__(
        self,
        weights: Sequence[nn.Parameter],
        lr: PerSeed,
        final_lr_fraction: float,
        max_grad_norm: float,
        beta1: float,
        beta2: float,
        eps: float,
        lookup_lr_factor: float,
        max_step: float | None,
        heat_exponent: float,
        weight_decay: float = 0.0,
        actor_lr_factor: float = 0.5,
        critic_lr_factor: float = 3.0,
    ) -> None:
        super().__init__()
        self.weights, self.max_grad_norm, device = list(weights), max_grad_norm, weights[0].device
        self.lr = torch.tensor(lr, dtype=torch.float64, device=device).expand(len(weights[0]))
        self.schedule: Schedule = Linear(final_lr_fraction)
        self.heat_exponent = heat_exponent
        # A row of a look-up moves its layer's output by its own step. A dense layer adds up many steps.
        kinds: dict[type, float] = {Lookup: lookup_lr_factor}
        kinds |= {ActorOutput: actor_lr_factor, CriticOutput: critic_lr_factor}
        factors = (kinds.get(type(weight), 1.0) for weight in weights)
        rules = [
            Rule(factor, eps, factor * weight_decay, beta1, beta2, factor * (max_step or math.inf))
            for factor in factors
        ]
        self.rules = torch.tensor(rules, dtype=torch.float64, device=device)
        self.moments = [(torch.zeros_like(weight), torch.zeros_like(weight)) for weight in weights]
        register(self, "moment", self.moments)
        # Each weight counts its own steps, as replay updates only some.
        self.counts = nn.Buffer(torch.zeros(len(weights[0]), len(weights), dtype=torch.long, device=device))
        self._places = cache(partial(torch.tensor, device=device))

    def step(self, gradients: Mapping[Any, Tensor | None], progress: Tensor, heat: Tensor) -> Tensor:
        """Moves the weights that have a gradient. Returns its norm before clipping: [seeds]."""
        used = tuple(n for n, weight in enumerate(self.weights) if gradients[weight] is not None)
        if not used:
            return self.weights[0].new_zeros(len(self.counts))
        places = slice(None) if len(used) == len(self.weights) else self._places(used)
        self.counts[:, places] += 1
        rules = self.correct_bias(self.rules[places].clone(), self.counts[0, places])
        weights = [self.weights[n] for n in used]
        given = _in_rows([gradients[weight].contiguous() for weight in weights])  # type: ignore[union-attr]
        cooled = exp(self.heat_exponent * log(heat)).clamp(min=LEAST_RATE)
        length, lr = norm(given), self.lr * self.schedule(progress) * cooled
        self.move(used, weights, given, (self.max_grad_norm / length).clamp(max=1), lr, rules)
        return length

    def move(
        self,
        used: tuple[int, ...],
        weights: Sequence[Tensor],
        gradients: Sequence[Tensor],
        scale: Tensor,
        *rest: Tensor,
    ) -> None:
        """`descend`, with the moments in the places `used`."""
        means, squares = zip(*(self.moments[n] for n in used), strict=True)
        descend(_in_rows(weights), tuple(gradients), _in_rows(means), _in_rows(squares), scale, *rest)

    def correct_bias(self, rules: Tensor, counts: Tensor) -> Tensor:
        """Both moments start at 0, so they fall short after `counts` [weights] steps. Changes `rules`."""
        correct_bias(rules, counts)
        return rules


class RMSprop(Adam):
    """torch.optim.RMSprop's rule: Adam with no momentum and no correction of bias."""

    ignores_progress = True

    def __init__(self, weights: Sequence[nn.Parameter], alpha: float, **settings: float) -> None:
        super().__init__(weights, beta1=0.0, beta2=alpha, **settings)

    def correct_bias(self, rules: Tensor, counts: Tensor) -> Tensor:
        return rules


def _in_rows(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """A weight that is one number for each seed, [seeds], as [seeds, 1]."""
    return tuple(x if x.ndim > 1 else x.detach()[:, None] for x in tensors)
