"""An embedding written in plain torch for one seed, and the encoder that reads through it."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crax.envs.base import PictureToken, Spec, Token
from crax.errors import require
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.population.stack import Stack
from crax.representations.base import Features, Memory, Representation

MakeEncoder = Callable[[Spec], Representation]


class ObservationEmbedding(nn.Module):
    """Subclass it with `__init__(self, spec, **keys)` and `forward`."""

    def __init__(self, width: int) -> None:
        """The length of the vector that it makes."""
        super().__init__()
        self.width = width

    def forward(self, vector: Tensor, picture: Tensor | None) -> Tensor:
        """[n, spec.vector_width] and any picture, [n, channels, height, width] from 0 to 1 → [n, width]."""
        raise NotImplementedError

    @classmethod
    def for_population(
        cls, population: Population, spec: Spec, make_encoder: MakeEncoder, **keys: Any
    ) -> Representation:
        return Embedded(population, spec, Stack(population, partial(cls, spec, **keys)), make_encoder)


class Embedded(Representation):
    """An encoder whose tokens hold the embedding in place of the observation. Each has its own."""

    def __init__(self, population: Population, spec: Spec, stack: Stack, make_encoder: MakeEncoder) -> None:
        super().__init__()
        self.spec, self.stack = spec, stack
        inner = replace(spec, categories=(), n_reals=stack.module.width, masked=False, picture=None)
        self.encoder = make_encoder(inner)
        self.size = self.encoder.size
        # Where a token holds the vector, which is all but the thumbnail, and where it gets the embedding.
        columns, end = (
            [*range(spec.first_observation, spec.token_width)],
            spec.observation_width - spec.n_masks,
        )
        del columns[end - spec.n_thumbnail : end]
        self.columns = population.tensor(columns, torch.long)
        self.places = population.tensor(spec.first_observation + np.arange(stack.module.width))
        self._apart: list[ObservationEmbedding] = []  # each seed's, while it acts

    def blank(self, *shape: int) -> Memory:
        return self.encoder.blank(*shape)

    @contextmanager
    def acting(self, memory: Memory) -> Generator[None]:
        self._apart = self._split()
        try:
            yield
        finally:
            self._apart = []

    def step(self, memory: Memory, token: Token, first: Tensor, out: Memory) -> None:
        self.encoder.step(memory, self._embed(token), first, out)

    def features(self, memory: Memory) -> Features:
        return self.encoder.features(memory)

    def unroll(self, memory: Memory, tokens: Token, first: Tensor, stepped: Memory | None = None) -> Features:
        return self.encoder.unroll(memory, self._embed(tokens), first)

    def _split(self) -> list[ObservationEmbedding]:
        """A module for each seed, on views of the weights, for pictures on a CPU.

        There, the grouped convolution that vmap makes takes up to twice as long as one for each seed.
        A user's class is not copied, as it may keep state.
        """
        state = [*self.stack.module.parameters(), *self.stack.module.buffers()]
        is_built_in = type(self.stack.module).__module__.startswith("crax.")
        if not (self.spec.picture and is_built_in and state and state[0].is_cpu):
            return []
        views = zip(*(own.unbind() for own in state), strict=True)
        return [deepcopy(self.stack.module, dict(zip(map(id, state), own, strict=True))) for own in views]

    def _embed(self, token: Token) -> Sparse:
        spec, shape = self.spec, token.index.shape[1:-1]
        vector = token.dense(spec.token_width).index_select(-1, self.columns)
        pictures = [token.picture.flatten(1, len(shape))] if isinstance(token, PictureToken) else []
        inputs = vector.flatten(1, -2), *pictures
        if apart := self._apart or self._split():
            embedded = torch.stack([*map(_forward, apart, *inputs, strict=True)]).unflatten(1, shape)
        else:
            embedded = self.stack.run(_forward, *inputs).unflatten(1, shape)
        index, value = token.index[..., : spec.action_entries], token.value[..., : spec.action_entries]
        return Sparse(
            torch.cat([index, self.places.expand_as(embedded)], -1), torch.cat([value, embedded], -1)
        )


def _forward(embedding: ObservationEmbedding, vector: Tensor, picture: Tensor | None = None) -> Tensor:
    result = embedding(vector, None if picture is None else picture.movedim(-1, 1).float().div_(255))
    require(
        isinstance(result, Tensor) and result.shape == (len(vector), embedding.width),
        f"{type(embedding).__name__}.forward must return [n, {embedding.width}], as its width says",
    )
    return result
