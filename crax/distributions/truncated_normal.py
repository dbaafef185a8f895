"""Continuous actions: for each number, a normal distribution that is cut off at −1 and 1.

No action needs clipping, so its log-probability is exact, and a wide one is close to uniform.
"""

import math

import torch
from torch import Tensor

from crax.distributions.base import Distribution, Spread
from crax.envs.base import Spec
from crax.ops.random import uniform
from crax.ops.sparse import Sparse
from crax.ops.truncated_normal import bounds, quantile, signed_mass
from crax.population import Population, per_seed_mean

LEAST_LOG_STD, MOST_LOG_STD = -4.0, 1.0
GRID = 16  # evenly spread actions that stand for all of them in the barrier and the heat
# The barrier lets go of actions about 4 std away. Further ones would pull far harder than any choice does.
LEAST_LOG_DENSITY = -8.0
_MIDDLE, _REACH = (MOST_LOG_STD + LEAST_LOG_STD) / 2, (MOST_LOG_STD - LEAST_LOG_STD) / 2
_LOG_ROOT = math.log(2 * math.pi) / 2


class TruncatedNormal(Distribution):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.n_outputs = 2 * spec.n_actions

    def blank(self, population: Population) -> Tensor:
        return population.zeros(population.lanes, self.spec.n_actions)

    def parameters(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log std before the cut, each [..., n_actions]. Outputs of 0 give a std of 1."""
        mean, spread = (part.contiguous() for part in outputs.chunk(2, dim=-1))
        return mean.tanh(), _MIDDLE + _REACH * (spread - math.atanh(_MIDDLE / _REACH)).tanh()

    def sample(self, outputs: Tensor, stream: Tensor, out: Tensor) -> None:
        mean, log_std = self.parameters(outputs)
        out.copy_(quantile(mean, log_std, uniform(stream, *mean.shape[1:]).float()))

    def mode(self, outputs: Tensor, out: Tensor) -> None:
        out.copy_(self.parameters(outputs)[0])

    def log_prob_and_entropy(self, outputs: Tensor, action: Sparse) -> tuple[Tensor, Tensor]:
        mean, log_std = self.parameters(outputs)
        low, high = bounds(mean, log_std)
        mass = (signed_mass(high) - signed_mass(low)) / 2
        tails = (low * _density(low) - high * _density(high)) / (2 * mass)
        entropy = log_std + mass.log() + _LOG_ROOT + 0.5 + tails
        return _log_prob(action.value, mean, log_std).sum(-1), entropy.sum(-1)

    def spread(self, outputs: Tensor, entropy: Tensor) -> Spread:
        mean, log_std = (part[..., None] for part in self.parameters(outputs))
        grid = torch.linspace(1 / GRID - 1, 1 - 1 / GRID, GRID, device=outputs.device)
        barrier = -per_seed_mean(_log_prob(grid, mean, log_std).clamp(min=LEAST_LOG_DENSITY).mean(-1).sum(-1))
        # As for one choice among the grid's cells, each of which is 2 / GRID wide.
        share = (entropy / self.spec.n_actions - math.log(2 / GRID)) / math.log(GRID)
        return Spread(barrier, share.clamp(min=0), None)


def _log_prob(x: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    low, high = map(signed_mass, bounds(mean, log_std))
    return -((x - mean) / log_std.exp()).square() / 2 - (log_std + _LOG_ROOT + ((high - low) / 2).log())


def _density(z: Tensor) -> Tensor:
    return (-z.square() / 2 - _LOG_ROOT).exp()
