"""Each seed's running sizes of rewards and advantages, which make a learner's weights free of their scale."""

import torch
from torch import Tensor, nn

from crax.ops.elementary import sqrt
from crax.ops.sums import window_sum
from crax.population import Population, per_seed_mean

TINY = 1e-12  # the size of rewards until there is one
MOST_GROWTH = 10  # of a window's mean square over the running one, as `TypicalGain` counts it


class RunningRMS(nn.Module):
    """Each seed's root mean square, as a moving average that is not biased towards its start."""

    def __init__(self, population: Population, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.square = nn.Buffer(population.zeros())
        self.weight = nn.Buffer(population.zeros())

    def add(self, x: Tensor) -> None:
        self.add_square(per_seed_mean(x * x))

    def add_square(self, square: Tensor) -> None:
        self.square.mul_(1 - self.rate).add_(self.rate * square)
        self.weight.mul_(1 - self.rate).add_(self.rate)

    def forward(self, floor: Tensor) -> Tensor:
        """[seeds], and no less than `floor`."""
        return torch.fmax(sqrt(self.square / self.weight), floor)


class TypicalGain(RunningRMS):
    """How much better than expected things go. Penalties and jackpots, however large, hardly move it."""

    def add_advantages(self, advantage: Tensor, floor: Tensor) -> None:
        """[seeds, time, lanes], with a mean of 0. If they are symmetric, this is their root mean square."""
        most = MOST_GROWTH * self.square / self.weight + floor.square()  # NaN at first, which sets no limit
        self.add_square(torch.fmin(2 * per_seed_mean(advantage.relu().square()), most))


class TypicalReward(nn.Module):
    """The moving mean size of the rewards that are not 0. It shrinks again once a large one is avoided."""

    def __init__(self, population: Population, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.total = nn.Buffer(population.zeros())
        self.count = nn.Buffer(population.zeros())

    def forward(self, reward: Tensor) -> Tensor:
        """Takes in rewards [seeds, time, lanes] → [seeds]."""
        count = window_sum(reward != 0)
        keep = 1 - self.rate * count.sign()
        self.total.mul_(keep).add_(window_sum(reward.abs()))
        self.count.mul_(keep).add_(count)
        return (self.total / self.count).nan_to_num(nan=TINY)
