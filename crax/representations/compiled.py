"""An encoder written for one seed, with kernels that stand in for its `forward` on the CPU."""

from collections.abc import Generator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from crax.envs.base import Spec
from crax.ops.checked import Checked, Entry
from crax.ops.kernel import Kernel, check_first_order, fits
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.population.stack import Stack
from crax.representations.base import Memory, Representation
from crax.representations.single_seed import Batched, Encoder


class CompiledEncoder(Encoder):
    """Once `forward` is edited or overridden, it runs as any other encoder's does."""

    kernels: tuple[Kernel, Kernel] | None  # forward and backward
    kept_width: int  # of what they keep of a step

    def kernel_weights(self) -> tuple[Tensor, ...]:
        """Called on the module whose weights have a seed axis. The first is [seeds, token_width, n]."""
        raise NotImplementedError

    @classmethod
    def for_population(cls, population: Population, spec: Spec, **keys: Any) -> Representation:
        return _Compiled(population, spec, Stack(population, partial(cls, spec, **keys)))


class _Compiled(Batched):
    """Its memory is the state, φ(h), and what the backward pass reuses."""

    carried = 2

    def __init__(self, population: Population, spec: Spec, stack: Stack) -> None:
        super().__init__(population, spec, stack)
        self._is_checked = Checked(self._code)
        # The kernels' weights, while it acts. A new list would make `_is_checked` read the code again.
        self._acting: list[Tensor] = []

    def blank(self, *shape: int) -> Memory:
        return *super().blank(*shape), self.population.zeros(*shape, self.stack.module.kept_width)

    @contextmanager
    def acting(self, memory: Memory) -> Generator[None]:
        if not self._has_kernels():
            with super().acting(memory):
                yield
            return
        self._acting[:] = self.stack.module.kernel_weights()
        try:
            yield
        finally:
            self._acting.clear()

    def step(self, memory: Memory, token: Sparse, first: Tensor, out: Memory) -> None:
        if not self._fits(memory[0], token, first, out):
            return super().step(memory, token, first, out)
        weights = tuple(self._acting) or self.stack.module.kernel_weights()
        return self.stack.module.kernels[0](weights, memory[0], token, first, *out)

    def unroll(self, memory: Memory, tokens: Sparse, first: Tensor, stepped: Memory | None = None) -> Tensor:
        if not self._fits(memory[0], tokens, first, stepped):
            return super().unroll(memory, tokens, first, stepped)
        kernels, weights = self.stack.module.kernels, self.stack.module.kernel_weights()
        if stepped is None:
            stepped = self.blank(*first.shape[1:])
            kernels[0](weights, memory[0], tokens, first, *stepped)
        return _Unroll.apply(kernels[1], (memory[0], tokens, first, tuple(stepped)), *weights)

    def _has_kernels(self) -> bool:
        return self.population.device.type == "cpu" and bool(self.stack.module.kernels) and self._is_checked()

    def _fits(self, state: Tensor, tokens: Sparse, first: Tensor, out: Memory | None) -> bool:
        own, shape = self.stack.module, first.shape
        widths = own.state_width, own.width, own.kept_width
        return (
            self._has_kernels()
            and fits(torch.bool, (len(self.population.seeds), *shape[1:]), first)
            and fits(torch.float32, (shape[0], shape[-1], own.state_width), state)
            and tokens.is_plain((*shape, tokens.index.shape[-1]))
            and all(
                fits(torch.float32, (*shape, n), part) for n, part in zip(widths, out or (), strict=False)
            )
        )

    def _code(self) -> list[Entry]:
        return [(self.stack.module, "forward", "kernel_weights"), (self, "step")]


class _Unroll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, backward: Any, window: tuple[Any, ...], *weights: Tensor) -> Tensor:
        ctx.kernel, ctx.window = backward, window
        ctx.save_for_backward(*weights)
        return window[3][1].detach()

    @staticmethod
    def backward(ctx: Any, d_features: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        check_first_order()
        d_weights = tuple(torch.empty(weight.shape) for weight in ctx.saved_tensors)
        ctx.kernel(ctx.saved_tensors, *ctx.window, d_features.contiguous(), d_weights)
        return None, None, *d_weights
