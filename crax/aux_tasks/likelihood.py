"""The next observation and reward, as a target to predict."""

import math
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn

from crax.envs.base import Spec
from crax.envs.window import Window
from crax.networks import Size
from crax.ops.categorical import log_prob_and_entropy
from crax.ops.elementary import bucketize
from crax.ops.sparse import Sparse
from crax.population import Population

MAX_REWARD_CLASSES = 32
# A real that can be predicted exactly would otherwise drive its density, and its gradient, to infinity.
MIN_VARIANCE = 0.01


class Target(NamedTuple):
    """Each [seeds, time, lanes, n]."""

    token: Sparse  # (a, o, r) as an input
    classes: Tensor
    reals: Tensor


class OutcomeLikelihood(nn.Module):
    """Independent parts: a categorical for each discrete one, and a Gaussian for each real one.

    The reward is discrete where it has few values. Otherwise it is compressed by asinh, in units of the
    mean |reward| among those so far that were not 0. Real observations come compressed in their tokens.
    With `signs`, such a reward has two parts: its sign, which is discrete, and its size.
    A picture is predicted as its thumbnail, and a mask is not predicted.
    """

    def __init__(self, population: Population, spec: Spec, signs: bool = False) -> None:
        super().__init__()
        self.spec = spec
        few = spec.rewards is not None and len(spec.rewards) <= MAX_REWARD_CLASSES
        self.rewards = population.tensor(spec.rewards) if few else None  # type: ignore[arg-type]
        self.signs = signs and not few
        self.categories = spec.categories + ((3,) * signs if self.rewards is None else (len(self.rewards),))
        self.n_reals = spec.n_reals + (not few)
        # A size is often constant. Were it predicted sharply, its gradient would drown that of the sign.
        least = [MIN_VARIANCE] * (self.n_reals - self.signs) + [1.0] * self.signs
        self.least_variance = population.tensor(least, torch.float32)
        self.n_outputs = sum(self.categories) + 2 * self.n_reals
        self.token_width = spec.token_width
        self.size = Size(spec.token_width + (self.categories[-1] if few else 1), spec.token_entries + 1)
        edges = list(accumulate(spec.categories, initial=spec.first_observation))
        self.offsets = population.tensor(edges)[:-1]
        if not few:
            self.reward_total = nn.Buffer(population.zeros(dtype=torch.float64))
            self.reward_count = nn.Buffer(population.zeros(dtype=torch.long))

    def target(self, window: Window) -> Target:
        (index, value), reward, spec = window.outcome[:2], window.reward[..., None], self.spec
        split = spec.action_entries + len(spec.categories)
        classes = index[..., spec.action_entries : split] - self.offsets
        reals = value[..., split : split + spec.n_reals]
        if self.rewards is None:
            reward_index, reward_value = torch.zeros_like(reward, dtype=torch.long), self._compress(reward)
            reals = torch.cat([reals, reward_value.abs() if self.signs else reward_value], dim=-1)
            if self.signs:
                classes = torch.cat([classes, reward.sign().long() + 1], dim=-1)
        else:
            reward_index, reward_value = bucketize(reward, self.rewards), torch.ones_like(reward)
            classes = torch.cat([classes, reward_index], dim=-1)
        index = torch.cat([index, self.token_width + reward_index], dim=-1)
        return Target(Sparse(index, torch.cat([value, reward_value], dim=-1)), classes, reals)

    def log_prob(self, outputs: Tensor, target: Target) -> Tensor:
        """log p(o, r) under a network's outputs [seeds, time, lanes, n_outputs] → [seeds, time, lanes]."""
        if not self.n_reals:
            return log_prob_and_entropy(outputs, self.categories, target.classes)[0]
        logits, mean, spread = outputs.split([sum(self.categories), self.n_reals, self.n_reals], dim=-1)
        variance = self.least_variance + spread.contiguous().exp()
        log_p = -0.5 * ((target.reals - mean).square() / variance + (2 * math.pi * variance).log()).sum(-1)
        if self.categories:
            log_p = log_p + log_prob_and_entropy(logits.contiguous(), self.categories, target.classes)[0]
        return log_p

    def _compress(self, reward: Tensor) -> Tensor:
        """[seeds, time, lanes, 1]. Unscaled, small rewards would all lie within the least variance."""
        self.reward_total.add_(reward.abs().flatten(1).sum(1))
        self.reward_count.add_((reward != 0).flatten(1).sum(1))
        unit = (self.reward_total / self.reward_count).where(self.reward_count > 0, 1).float()
        return _asinh(reward / unit.view(-1, 1, 1, 1))


def _asinh(x: Tensor) -> Tensor:
    # torch.asinh rounds differently in a tensor's tail, which would tie a seed to its neighbours.
    return x.sign() * (x.abs() + (x.square() + 1).sqrt()).log()
