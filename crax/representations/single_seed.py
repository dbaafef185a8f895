"""An encoder written in plain torch for one seed, and what runs it for a population."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from crax.envs.base import Spec
from crax.errors import require
from crax.networks import Size, input_kind
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.population.stack import Stack
from crax.representations.base import Memory, Representation

Stepper = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]  # `_step`, with a seed axis


class Encoder(nn.Module):
    """Subclass it with `__init__(self, spec, **keys)` and `forward`."""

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
        return Batched(population, spec, Stack(population, partial(cls, spec, **keys)))


class Embedding(nn.Module):
    """A linear layer for tokens. It starts, and learns, as the built-in GRU's input layer does."""

    def __init__(self, spec: Spec, width: int) -> None:
        super().__init__()
        kind = input_kind([Size(spec.token_width, spec.token_entries)])
        self.weight = kind(torch.randn(spec.token_width, width) / spec.token_entries**0.5)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, token: Tensor) -> Tensor:
        return token @ self.weight + self.bias


class Batched(Representation):
    """Its memory is the state, and φ(h)."""

    def __init__(self, population: Population, spec: Spec, stack: Stack) -> None:
        super().__init__()
        self.population, self.token_width, self.stack = population, spec.token_width, stack
        self.size = Size(stack.module.width, stack.module.width)
        self._tape: _Tape | None = None

    def blank(self, *shape: int) -> Memory:
        return tuple(
            self.population.zeros(*shape, n) for n in (self.stack.module.state_width, self.size.width)
        )

    @contextmanager
    def acting(self, memory: Memory) -> Generator[None]:
        self._tape = _Tape(self.stack.recurrent(_step), memory[0]) if self.training else None
        try:
            yield
        finally:
            if self._tape:
                self._tape.running = False

    def step(self, memory: Memory, token: Sparse, first: Tensor, out: Memory) -> None:
        inputs = token.dense(self.token_width), _goes_on(first)
        if self._tape and self._tape.running:
            features, state = self._tape.step(*inputs)
        else:
            features, state = self.stack.run(_step, *inputs, memory[0])
        out[0].copy_(state)
        out[1].copy_(features)

    def features(self, memory: Memory) -> Tensor:
        return memory[1]

    def unroll(self, memory: Memory, tokens: Sparse, first: Tensor, stepped: Memory | None = None) -> Tensor:
        if stepped is not None and self._tape:
            tape, self._tape = self._tape, None  # it serves one backward pass
            return _Stacked.apply(self.features(stepped), *tape.features)
        inputs = tokens.dense(self.token_width), _goes_on(first)
        return self.stack.recurrent(_unroll)(*inputs, memory[0]).contiguous()


class _Tape:
    """A window's steps, taken with gradients, so that learning from it needs no second pass."""

    def __init__(self, stepper: Stepper, state: Tensor) -> None:
        self.stepper, self.state, self.running = stepper, state, True
        self.features: list[Tensor] = []

    def step(self, token: Tensor, goes_on: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            features, self.state = self.stepper(token, goes_on, self.state.contiguous())
        self.features.append(features)
        return features, self.state


class _Stacked(torch.autograd.Function):
    """The steps' φ(h), in the memory where acting put them, by which the actor knows its kept pass."""

    @staticmethod
    def forward(ctx: Any, together: Tensor, *steps: Tensor) -> Tensor:
        return together.detach()

    @staticmethod
    def backward(ctx: Any, d_together: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        return None, *d_together.unbind(1)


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
