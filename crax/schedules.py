"""Settings that change in the course of training."""

import math

import torch
from torch import Tensor, nn

from crax.ops.elementary import exp, sqrt
from crax.population import PerSeed, Population


class Schedule(nn.Module):
    """Gives each seed's value. One that follows learning keeps what it has seen in buffers."""

    spans_run = True  # it depends on `progress`, so a short run is not the start of a long one

    def forward(self, progress: Tensor) -> Tensor:
        """From the share of training that is done, a number → [seeds] or a number, in float64."""
        raise NotImplementedError


class Linear(Schedule):
    """Falls from 1 to `last`."""

    def __init__(self, last: float) -> None:
        super().__init__()
        self.last, self.spans_run = last, last != 1

    def forward(self, progress: Tensor) -> Tensor:
        return 1 - progress * (1 - self.last)


class Geometric(Schedule):
    """Goes from `first` to `last` over this share of training, and then stays."""

    def __init__(self, first: PerSeed, last: PerSeed, share: PerSeed, device: torch.device) -> None:
        super().__init__()
        self.first, end, self.share = (
            torch.tensor(setting, dtype=torch.float64, device=device) for setting in (first, last, share)
        )
        self.log_ratio = (end / self.first).nan_to_num(nan=1).log()  # 0 stays 0
        self.spans_run = first != last

    def forward(self, progress: Tensor) -> Tensor:
        return self.first * exp((progress / self.share).clamp(max=1) * self.log_ratio)


class Annealing(Schedule):
    """A heat that follows the run alone: `last` to the power of progress². It falls slowly, and then fast."""

    def __init__(self, last: float) -> None:
        super().__init__()
        self.log_last = math.log(last)

    def forward(self, progress: Tensor) -> Tensor:
        return exp(progress.square() * self.log_last)


class Cooling(Schedule):
    """The heat, which falls from 1 towards 0 as the policy makes up its mind, however long the run is.

    It is 1 / (1 + (T / steps)²). The time T crawls while the policy is uniform, and so has found nothing to
    prefer, and it races once the policy is sure. What took long to find takes long to master, so in an old
    run it races less. A weak signal may never make a hot policy sure, so its least speed grows with age.
    """

    spans_run = False
    SLOWEST, GAIN, FASTEST = 0.1, 14.0, 4.0  # of T, in steps for each step
    PRIME = 3  # after so many times `steps`, those speeds fall in inverse proportion to the age
    PATIENCE = 40  # and after so many, T at least keeps pace with training
    YOUTH = 20  # and after so many, `youth` has halved

    def __init__(self, population: Population, steps: PerSeed) -> None:
        super().__init__()
        self.steps = population.tensor(steps, torch.float64)
        self.clock = nn.Buffer(population.zeros(dtype=torch.float64))
        self.age = nn.Buffer(population.zeros(dtype=torch.float64))

    def forward(self, progress: Tensor) -> Tensor:
        return 1 / (1 + (self.clock / self.steps).square())

    def observe(self, relative_entropy: Tensor, steps: int) -> None:
        """Takes in so many steps of a policy, whose entropy [seeds] is 1 if it is uniform."""
        sureness = (1 - relative_entropy).clamp(min=0)
        speed = self.SLOWEST + self.GAIN * sureness * sqrt(sureness)
        age = self.age.add_(steps) / self.steps
        speed = speed.clamp(max=self.FASTEST) / (age / self.PRIME).clamp(min=1)
        self.clock.add_(steps * speed.maximum(age / self.PATIENCE).clamp(max=self.FASTEST))

    def youth(self) -> Tensor:
        """Falls from 1 towards 0 with the run's age alone: [seeds]."""
        return 1 / (1 + (self.age / (self.YOUTH * self.steps)).square())
