"""A value function that learns on a normalised scale."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from crax.envs.base import Spec
from crax.networks import MLP, Size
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

    def __init__(self, population: Population, spec: Spec, sizes: Sequence[Size], width: int) -> None:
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


class HistoryStateCritic(Critic):
    """V(h, s), which is unbiased for V(h) where V(s) is not (Baisero and Amato, 2022)."""

    reads_state = True

    def __init__(self, population: Population, spec: Spec, sizes: Sequence[Size], width: int) -> None:
        assert spec.state is not None
        super().__init__(population, spec, [*sizes, spec.state], width)
        self.last_width = sizes[-1].width

    def forward(self, *inputs: Features) -> Tensor:
        """Each encoder's φ(h), and then the state."""
        *features, last, state = inputs
        if isinstance(last, Sparse) and isinstance(state, Sparse):  # the network takes one sparse input
            index = torch.cat([last.index, self.last_width + state.index], dim=-1)
            return super().forward(*features, Sparse(index, torch.cat([last.value, state.value], dim=-1)))
        return super().forward(*inputs)
