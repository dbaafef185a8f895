"""An encoder for a problem whose mask limits the actions, but is no part of the observation."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from torch import Tensor

from crax.envs.base import Spec
from crax.ops.sparse import Sparse
from crax.representations.base import Features, Memory, Representation


class WithoutMask(Representation):
    def __init__(self, spec: Spec, make_encoder: Callable[[Spec], Representation]) -> None:
        super().__init__()
        self.entries = spec.token_entries - spec.n_masks
        self.encoder = make_encoder(replace(spec, masked=False))
        self.size, self.carried = self.encoder.size, self.encoder.carried

    def blank(self, *shape: int) -> Memory:
        return self.encoder.blank(*shape)

    def step(self, memory: Memory, token: Sparse, first: Tensor, out: Memory) -> None:
        self.encoder.step(memory, self._cut(token), first, out)

    def acting(self, memory: Memory) -> AbstractContextManager[None]:
        return self.encoder.acting(memory)

    def features(self, memory: Memory) -> Features:
        return self.encoder.features(memory)

    def unroll(
        self, memory: Memory, tokens: Sparse, first: Tensor, stepped: Memory | None = None
    ) -> Features:
        return self.encoder.unroll(memory, self._cut(tokens), first, stepped)

    def blank_trace(self) -> Memory:
        return self.encoder.blank_trace()

    def connect(self, memory: Memory, trace: Memory) -> Memory:
        return self.encoder.connect(memory, trace)

    def advance(self, trace: Memory, memory: Memory, tokens: Sparse, first: Tensor, stepped: Memory) -> None:
        self.encoder.advance(trace, memory, self._cut(tokens), first, stepped)

    def _cut(self, token: Sparse) -> Sparse:
        return Sparse(*(part[..., : self.entries].contiguous() for part in token))
