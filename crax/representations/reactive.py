"""React-m: the latest m (action, observation) pairs, and nothing older."""

import torch
from torch import Tensor

from crax.envs.base import Spec
from crax.networks import Size
from crax.ops.sparse import Sparse, push
from crax.population import Population
from crax.representations.base import Memory, Representation


class Reactive(Representation):
    """φ(h) is m tokens side by side, the latest first. Those before the episode's start are zero."""

    def __init__(self, population: Population, spec: Spec, memory: int) -> None:
        super().__init__()
        self.population = population
        self.token_width = spec.token_width
        self.size = Size(memory * spec.token_width, memory * spec.token_entries)

    def blank(self, *shape: int) -> Memory:
        shape = (*shape, self.size.active)
        return self.population.zeros(*shape, dtype=torch.long), self.population.zeros(*shape)

    def step(self, memory: Memory, token: Sparse, first: Tensor, out: Memory) -> None:
        push(Sparse(*memory), token, self.token_width, first, Sparse(*out))

    def features(self, memory: Memory) -> Sparse:
        return Sparse(*memory)
