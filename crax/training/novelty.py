"""How new each outcome is, which a learner may pay a bonus for."""

import torch
from torch import Tensor, nn

from crax.envs.base import Spec
from crax.envs.window import Window
from crax.ops.novelty import first_visits
from crax.ops.sums import window_sum
from crax.population import Population, per_seed_mean

BITS = 12  # of the hash that stands for an outcome
COMMON = 0.05  # an outcome that occurs in this share of episodes counts half
MOST_MEAN, RATE = 0.05, 0.01  # the limit on a step's running mean novelty, and how fast that mean moves


class Novelty(nn.Module):
    """An outcome is an observation, with its real numbers rounded down, and the sign of its reward.

    It counts once in an episode, and the less the more episodes it has occurred in. Where most
    outcomes are new, as noisy ones are, novelty says little, and all of it is scaled down.
    """

    def __init__(self, population: Population, spec: Spec) -> None:
        super().__init__()
        self.observation = slice(spec.action_entries, spec.token_entries - spec.n_masks)
        shape = 2, self.observation.stop - self.observation.start + 1
        factors = torch.randint(2**62, shape, generator=torch.Generator().manual_seed(0))
        self.factors = (2 * factors + 1).to(population.device)
        self.seen = nn.Buffer(population.zeros(population.lanes, 2**BITS, dtype=torch.bool))
        self.counts = nn.Buffer(population.zeros(2**BITS, dtype=torch.float64))
        self.episodes = nn.Buffer(population.zeros(1, dtype=torch.long))
        self.mean = nn.Buffer(population.zeros() + MOST_MEAN)

    def forward(self, window: Window) -> Tensor:
        """From 0 to 1: [seeds, time, lanes]. It takes the window in."""
        index, value = (part[..., self.observation] for part in window.outcome[:2])
        hashed = (index * self.factors[0, 1:] + value.floor().long() * self.factors[1, 1:]).sum(-1)
        place = (hashed + window.reward.sign().long() * self.factors[0, 0]) >> 64 - BITS & 2**BITS - 1
        new, flat = first_visits(self.seen, place, window.done), place.flatten(1)
        self.counts.scatter_add_(1, flat, new.flatten(1).double())
        self.episodes.add_(window_sum(window.done).long()[:, None])
        novelty = new / (1 + self.counts.gather(1, flat) / (1 + COMMON * self.episodes)).float().view_as(new)
        self.mean.mul_(1 - RATE).add_(RATE * per_seed_mean(novelty))
        return novelty * (MOST_MEAN / self.mean).clamp(max=1).view(-1, 1, 1)
