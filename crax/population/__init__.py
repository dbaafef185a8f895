"""The seeds that train together. Every parameter and every state has a leading seed axis."""

import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from crax.ops.random import normal
from crax.ops.sums import window_mean

# A setting that the trials of a search may vary within one population: a number, or one for each seed.
PerSeed = float | Sequence[float]


class Population:
    """Makes the tensors of a group of independent runs, on one device."""

    def __init__(
        self, seeds: Sequence[int], lanes: int, device: str = "cpu", role: str = "", env_workers: int = 1
    ) -> None:
        """Populations of the same seeds share no random stream if their roles differ."""
        self.seeds, self.role = list(seeds), role
        self.lanes = lanes  # copies of the environment for each seed
        self.env_workers = env_workers  # processes that may step them
        self.device = torch.device(device)
        self._weights = self.stream("weights")
        self._modules = 0

    def stream(self, purpose: str) -> Tensor:
        """A random stream for `ops.random`, which depends on nothing but its seed and purpose: [seeds]."""
        key = [zlib.crc32((self.role + purpose).encode())]
        sequences = (np.random.SeedSequence(seed, spawn_key=key) for seed in self.seeds)
        return self.tensor(np.concatenate([s.generate_state(1, np.uint64) for s in sequences]).view(np.int64))

    def parameter(self, *shape: int, std: float = 0.0) -> nn.Parameter:
        """Normally distributed weights: [seeds, *shape]."""
        return nn.Parameter(std * normal(self._weights, *shape) if std else self.zeros(*shape))

    def torch_seeds(self) -> list[int]:
        """New ones at each call, to build a plain torch module for each seed."""
        self._modules += 1
        return self.stream(f"module {self._modules}").tolist()

    def zeros(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """[seeds, *shape]"""
        return torch.zeros(len(self.seeds), *shape, dtype=dtype, device=self.device)

    def tensor(self, array: np.typing.ArrayLike, dtype: torch.dtype | None = None) -> Tensor:
        return torch.tensor(array, dtype=dtype, device=self.device)


def per_seed_mean(x: Tensor) -> Tensor:
    """[seeds, ...] → [seeds]"""
    return window_mean(x) if x.ndim == 3 else x.mean(tuple(range(1, x.ndim)))
