"""Experience replay for the auxiliary task, which does not depend on the policy."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from crax.envs.window import Window
from crax.errors import require
from crax.ops.random import uniform
from crax.population import Population
from crax.population.tensors import map_tensors, register

MAX_BYTES = 2e9


class Replay(nn.Module):
    """A ring of each seed's latest windows.

    A replayed segment begins with an episode, so the current weights can encode it from an empty
    history. It runs on through the episodes that followed in its lane, so no step is padding.
    """

    def __init__(
        self, population: Population, like: Window, updates: int, capacity: int, segments: int, length: int
    ) -> None:
        super().__init__()
        self.updates, self.segments, self.length = updates, segments, length
        like = like.without_critic_inputs()
        _, self.window, self.lanes = like.first.shape
        self.rows = -(-capacity // (self.lanes * self.window)) * self.window
        sizes: list[int] = []
        map_tensors(lambda x: sizes.append(self.rows * x[0, 0].numel() * x.element_size()), like)
        require(
            sum(sizes) <= MAX_BYTES,
            f"replay would take {sum(sizes) / 1e9:.1f} GB a seed. Lower replay.capacity",
        )
        self.ring = map_tensors(lambda x: population.zeros(self.rows, *x.shape[2:], dtype=x.dtype), like)
        register(self, "ring", self.ring)
        self.stream = nn.Buffer(population.stream("replay"))
        self.warm = False  # a lane holds a whole segment. Until it does, each update asks the device

    def add(self, window: Window, number: Tensor) -> None:
        """Stores the run's `number`-th window, counted from 0."""
        rows = (number * self.window + torch.arange(self.window, device=number.device)) % self.rows
        map_tensors(
            lambda ring, new: ring.index_copy_(1, rows, new), self.ring, window.without_critic_inputs()
        )
        age = (rows[-1] - torch.arange(self.rows, device=number.device)) % self.rows
        self.starts = (self.ring.first & (age >= self.length - 1)[:, None]).flatten(1).cumsum(1)

    def batches(self, number: Tensor) -> Iterator[tuple[Window, Tensor]]:
        """What to learn from after that window."""
        self.warm = self.warm or bool((number + 1) * self.window >= self.length)
        for _ in range(self.updates * self.warm):
            yield self.sample()

    def sample(self) -> tuple[Window, Tensor]:
        """Segments [seeds, length, segments], and whether each seed had any to draw from: [seeds].

        Starts are equally likely. Favouring long episodes would bias the chance that one ends.
        """
        count = self.starts[:, -1:]
        rank = (uniform(self.stream, self.segments) * count).long()
        start = torch.searchsorted(self.starts, rank, right=True)
        steps = self.lanes * torch.arange(self.length, device=start.device)[:, None]
        place = (start[:, None] + steps) % (self.rows * self.lanes)
        seed = torch.arange(len(start), device=start.device)[:, None, None]
        return map_tensors(lambda x: x.flatten(1, 2)[seed, place], self.ring), count[:, 0] > 0
