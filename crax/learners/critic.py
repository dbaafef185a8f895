"""A value function that learns on a normalised scale."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from crax.envs.base import Spec
from crax.networks import MLP, CriticOutput, Size
from crax.ops.clock import BASE, DIGITS
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.representations.base import Features


class Critic(nn.Module):
    """V = scale · network, where the scale follows the targets: PopArt (van Hasselt et al., 2016).

    Without it, large returns let the value loss swamp the policy gradient in a shared encoder. PopArt's
    mean is left out: bootstrapped targets spread far less than V has to travel, so in units of their
    standard deviation V arrives too late.
    """

    reads_state = False

    def __init__(
        self, population: Population, spec: Spec, sizes: Sequence[Size], width: int, reads_clock: bool = False
    ) -> None:
        super().__init__()
        self.reads_clock = reads_clock
        sizes = [*sizes, *[Size(BASE * DIGITS, DIGITS)] * reads_clock]
        sizes += filter(None, [spec.state] * self.reads_state)
        self.edges = tuple(accumulate((size.width for size in sizes), initial=0))
        self.network = MLP(population, sizes, width, 1, gain=0.0, output_kind=CriticOutput)
        self.scale = nn.Buffer(population.zeros(1, 1) + 1)

    def forward(self, *inputs: Features) -> Tensor:
        """Each encoder's φ(h), and any clock and state, as [seeds, time, lanes, n] → [seeds, time, lanes]."""
        sparse = [own for own in inputs if isinstance(own, Sparse)]
        if len(sparse) > 1:  # the network takes one
            dense = inputs[: -len(sparse)]
            start, *edges = self.edges[len(dense) : -1]
            moved = (own.index + (edge - start) for own, edge in zip(sparse[1:], edges, strict=True))
            values = [own.value for own in sparse]
            inputs = *dense, Sparse(torch.cat([sparse[0].index, *moved], dim=-1), torch.cat(values, dim=-1))
        return self.scale * self.network(*inputs).squeeze(-1)

    @torch.no_grad()
    def rescale(self, scale: Tensor) -> None:
        """Takes a new scale [seeds], and changes the last layer so that V stays as it is."""
        scale = scale.view(-1, 1, 1)
        ratio = self.scale / scale
        self.network.output.mul_(ratio)
        self.network.output_bias.mul_(ratio[:, 0])
        self.scale.copy_(scale)


class HistoryStateCritic(Critic):
    """V(h, s), which is unbiased for V(h) where V(s) is not (Baisero and Amato, 2022)."""

    reads_state = True
