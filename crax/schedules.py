"""Settings that change in the course of training."""

import torch
from torch import Tensor, nn

from crax.population import PerSeed


class Schedule(nn.Module):
    """Gives each seed's value. One that follows learning keeps what it has seen in buffers."""

    def forward(self, progress: Tensor) -> Tensor:
        """From the share of training that is done, a number → [seeds] or a number, in float64."""
        raise NotImplementedError


class Linear(Schedule):
    """Falls from 1 to `last`, and is multiplied by `late_factor` once training reaches `late_from`."""

    def __init__(self, last: float, late_factor: float, late_from: float) -> None:
        super().__init__()
        self.last, self.late_factor, self.late_from = last, late_factor, late_from

    def forward(self, progress: Tensor) -> Tensor:
        value = 1 - progress * (1 - self.last)
        return torch.where(progress >= self.late_from, value * self.late_factor, value)


class Geometric(Schedule):
    """Goes from `first` to `last` over this share of training, and then stays."""

    def __init__(self, first: PerSeed, last: PerSeed, share: PerSeed, device: torch.device) -> None:
        super().__init__()
        self.first, end, self.share = (
            torch.tensor(setting, dtype=torch.float64, device=device) for setting in (first, last, share)
        )
        self.log_ratio = (end / self.first).nan_to_num(nan=1).log()  # 0 stays 0

    def forward(self, progress: Tensor) -> Tensor:
        return self.first * ((progress / self.share).clamp(max=1) * self.log_ratio).exp()
