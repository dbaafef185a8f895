"""Adam, AdamW and RMSprop, with each seed's gradient clipped on its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from crax.networks import Lookup
from crax.ops.descent import Rule, descend, norm
from crax.population import PerSeed
from crax.tensors import register


class Adam(nn.Module):
    """torch.optim.AdamW's rule, at a rate that falls linearly to `final_lr_fraction` of itself."""

    def __init__(
        self,
        weights: Sequence[nn.Parameter],
        lr: PerSeed,
        final_lr_fraction: float,
        max_grad_norm: float,
        beta1: float,
        beta2: float,
        eps: float,
        weight_decay: float = 0.0,
        lookup_lr_factor: float = 1.0,
        late_lr_factor: float = 1.0,
        late_from: float = 0.4,
    ) -> None:
        super().__init__()
        self.weights = list(weights)
        self.lr = torch.tensor(lr, dtype=torch.float64, device=weights[0].device).expand(len(weights[0]))
        self.final_lr_fraction, self.max_grad_norm = final_lr_fraction, max_grad_norm
        self.late_lr_factor, self.late_from = late_lr_factor, late_from
        self.beta1, self.beta2, self.eps, self.weight_decay = beta1, beta2, eps, weight_decay
        # A row of a look-up moves its layer's output by its own step. A dense layer adds up many steps.
        self.factors = [lookup_lr_factor if isinstance(weight, Lookup) else 1.0 for weight in weights]
        self.moments = [(torch.zeros_like(weight), torch.zeros_like(weight)) for weight in weights]
        register(self, "moment", self.moments)
        # Replay updates some weights more often than others. On the host, to be read without waiting.
        self.counts = nn.Buffer(torch.zeros(len(weights[0]), len(weights), dtype=torch.long))

    def step(self, gradients: Mapping[Any, Tensor | None], progress: float) -> Tensor:
        """Moves the weights that have a gradient. Returns its norm before clipping: [seeds]."""
        used = [n for n, weight in enumerate(self.weights) if gradients[weight] is not None]
        if not used:
            return self.weights[0].new_zeros(len(self.counts))
        counts = self.counts.numpy()
        counts[:, used] += 1
        lr = self.lr * (1 - progress * (1 - self.final_lr_fraction))
        if progress >= self.late_from:
            # Near a perfect policy gradients all but vanish, and Adam meets the next slip with huge steps.
            lr *= self.late_lr_factor
        rules = [self.rule(self.factors[n], int(counts[0, n])) for n in used]
        weights, means, squares = zip(*((self.weights[n], *self.moments[n]) for n in used), strict=True)
        given = tuple(gradients[weight].contiguous() for weight in weights)  # type: ignore[union-attr]
        length = norm(given)
        descend(weights, given, means, squares, (self.max_grad_norm / length).clamp(max=1), lr, rules)
        return length

    def rule(self, factor: float, count: int) -> Rule:
        mean, root = self.biases(count)
        return Rule(factor * root / mean, self.eps * root, factor * self.weight_decay, self.beta1, self.beta2)

    def biases(self, count: int) -> tuple[float, float]:
        """How far the mean and the root mean square fall short after `count` steps from zero."""
        return 1 - self.beta1**count, (1 - self.beta2**count) ** 0.5


class RMSprop(Adam):
    """torch.optim.RMSprop's rule: Adam with no momentum and no correction of bias."""

    def __init__(self, weights: Sequence[nn.Parameter], alpha: float, **settings: float) -> None:
        super().__init__(weights, beta1=0.0, beta2=alpha, **settings)

    def biases(self, count: int) -> tuple[float, float]:
        return 1.0, 1.0
