"""An encoder written in plain torch for one seed, and what runs it for a population."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from crax.envs.base import Spec
from crax.errors import require
from crax.networks import Lookup, Size, is_sparse
from crax.ops.sparse import Sparse
from crax.ops.trace import Trace
from crax.population import Population
from crax.representations.base import Memory, Representation
from crax.stack import Stack


class Encoder(nn.Module):
    """Subclass it with `__init__(self, spec, **keys)` and `forward`."""

    pure = False  # set it if `forward` changes nothing and draws no noise: it is then traced, and quicker

    def __init__(self, width: int, state_width: int | None = None) -> None:
        """The lengths of φ(h), and of the state if that differs."""
        super().__init__()
        self.width, self.state_width = width, state_width or width

    def forward(self, token: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """[lanes, token_width] and [lanes, state_width] → φ(h) [lanes, width] and the next state.

        The state is 0 when an episode begins.
        """
        raise NotImplementedError

    @classmethod
    def for_population(cls, population: Population, spec: Spec, **keys: Any) -> Representation:
        return _Batched(population, spec, Stack(population, partial(cls, spec, **keys)))  # type: ignore[arg-type]


class Embedding(nn.Module):
    """A linear layer for tokens. It starts, and learns, as the built-in GRU's input layer does."""

    def __init__(self, spec: Spec, width: int) -> None:
        super().__init__()
        kind = Lookup if is_sparse(Size(spec.token_width, spec.token_entries)) else nn.Parameter
        self.weight = kind(torch.randn(spec.token_width, width) / spec.token_entries**0.5)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, token: Tensor) -> Tensor:
        return token @ self.weight + self.bias


class _Batched(Representation):
    """Its memory is the state, and φ(h). It acts with gradients, so a window needs no second pass."""

    def __init__(self, population: Population, spec: Spec, stack: Stack) -> None:
        super().__init__()
        self.population, self.token_width, self.stack = population, spec.token_width, stack
        self.size = Size(stack.module.width, stack.module.width)
        self._act: Callable[..., tuple[Tensor, Tensor]] | None = None
        self._tape: list[tuple[Tensor, Tensor]] = []  # φ(h) and the state, at each step of the window

    def blank(self, *shape: int) -> Memory:
        return tuple(
            self.population.zeros(*shape, n) for n in (self.stack.module.state_width, self.size.width)
        )

    @contextmanager
    def acting(self) -> Iterator[None]:
        with torch.enable_grad():
            self._act = self._trace.bind() if self._trace else partial(self.stack.run, _step)
        self._tape = []
        try:
            yield
        finally:
            self._act = None

    def step(self, memory: Memory, token: Sparse, first: Tensor, out: Memory) -> None:
        inputs = token.dense(self.token_width), _goes_on(first)
        if self._act:
            with torch.enable_grad():
                features, state = self._act(
                    *inputs, (self._tape[-1][1] if self._tape else memory[0]).contiguous()
                )
            self._tape.append((features, state))
        else:
            features, state = self.stack.run(_step, *inputs, memory[0])
        out[0].copy_(state)
        out[1].copy_(features)

    def features(self, memory: Memory) -> Tensor:
        return memory[1]

    def unroll(self, memory: Memory, tokens: Sparse, first: Tensor, stepped: Memory | None = None) -> Tensor:
        if stepped is not None and self._tape:
            tape, self._tape = self._tape, []  # it serves one backward pass
            return torch.stack([features for features, _ in tape], dim=1)
        return self.stack.run(
            _unroll, tokens.dense(self.token_width), _goes_on(first), memory[0]
        ).contiguous()

    @cached_property
    def _trace(self) -> Trace | None:
        kind = type(self.stack.module)
        if not vars(kind).get("pure"):  # a subclass must say so for itself
            return None
        widths = self.token_width, 1, self.stack.module.state_width
        trace = self.stack.trace(_step, *(self.population.zeros(self.population.lanes, n) for n in widths))
        require(trace.pure, f"{kind.__name__} is not `pure`: its forward changes a buffer or draws noise")
        return trace


def _goes_on(first: Tensor) -> Tensor:
    """What to multiply the state by, which is quicker than masking it: [..., lanes, 1]."""
    return (~first)[..., None].float()


def _step(encoder: Encoder, token: Tensor, goes_on: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    result = encoder(token, state * goes_on)
    shapes = [(len(token), encoder.width), (len(token), encoder.state_width)]
    require(
        isinstance(result, tuple) and [part.shape for part in result] == shapes,
        f"{type(encoder).__name__}.forward must return φ(h) and the next state, with the shapes {shapes}",
    )
    return result


def _unroll(encoder: Encoder, tokens: Tensor, goes_on: Tensor, state: Tensor) -> Tensor:
    steps = []
    for token, keep in zip(tokens.unbind(), goes_on.unbind(), strict=True):
        features, state = _step(encoder, token, keep, state)
        steps.append(features)
    return torch.stack(steps)
