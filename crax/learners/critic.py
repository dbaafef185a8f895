"""A value function that learns on a normalised scale."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from crax.networks import MLP, Size
from crax.population import Population, per_seed_mean
from crax.representations.base import Features


class RunningRMS(nn.Module):
    """Each seed's root mean square, as a moving average that is not biased towards its start."""

    def __init__(self, population: Population, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.square = nn.Buffer(population.zeros())
        self.weight = nn.Buffer(population.zeros())

    def add(self, x: Tensor) -> None:
        self.square.mul_(1 - self.rate).add_(self.rate * per_seed_mean(x * x))
        self.weight.mul_(1 - self.rate).add_(self.rate)

    def forward(self, floor: Tensor) -> Tensor:
        """[seeds], and no less than `floor`."""
        return torch.fmax((self.square / self.weight).sqrt(), floor)


class Critic(nn.Module):
    """V = scale · network, where the scale follows the targets: PopArt (van Hasselt et al., 2016).

    Without it, large returns let the value loss swamp the policy gradient in a shared encoder. PopArt's
    mean is left out: bootstrapped targets spread far less than V has to travel, so in units of their
    standard deviation V arrives too late.
    """

    def __init__(self, population: Population, sizes: Sequence[Size], width: int) -> None:
        super().__init__()
        self.network = MLP(population, sizes, width, 1, gain=0.0)
        self.scale = nn.Buffer(population.zeros(1, 1) + 1)

    def forward(self, *features: Features) -> Tensor:
        """Each [seeds, time, lanes, n] → V(h): [seeds, time, lanes]"""
        return self.scale * self.network(*features).squeeze(-1)

    @torch.no_grad()
    def rescale(self, scale: Tensor) -> None:
        """Takes a new scale [seeds], and changes the last layer so that V stays as it is."""
        scale = scale.view(-1, 1, 1)
        ratio = self.scale / scale
        self.network.output.mul_(ratio)
        self.network.output_bias.mul_(ratio[:, 0])
        self.scale.copy_(scale)
