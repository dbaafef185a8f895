"""Finds the linear layers in code that is written for one seed, and gives them to `Linear`'s kernels."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch._C._functorch import maybe_current_level
from torch.overrides import TorchFunctionMode

from crax.ops import checked
from crax.ops.linear import Linear, is_linear

Layers = dict[tuple[Any, ...], Linear]  # by the weights that each was made of


def shared_layers(layers: Layers | None, weights: Iterable[Tensor]) -> AbstractContextManager[Any]:
    """Under vmap, with its weights. `F.linear` and `x @ weight` use and add to `layers`."""
    if layers is None or not (checked.ENABLED and torch.is_grad_enabled()):
        return nullcontext()
    own = [*weights]
    return _Finder(layers, own) if all(weight.is_cpu for weight in own) else nullcontext()


class _Finder(TorchFunctionMode):
    def __init__(self, layers: Layers, weights: list[Tensor]) -> None:
        self.layers, self.known, self.level = layers, {*map(id, [*weights, None])}, maybe_current_level()

    def __torch_function__(self, function: Any, _: Any, arguments: Any = (), keys: Any = None) -> Any:
        is_turned = function is nn.functional.linear
        if (is_turned or function in (Tensor.matmul, torch.matmul)) and not keys:
            x, weight, bias = arguments[0], arguments[1], arguments[2] if len(arguments) > 2 else None
            if (
                {id(weight), id(bias)} <= self.known
                and maybe_current_level() == self.level
                and torch.is_grad_enabled()
                and weight.ndim == 2
            ):
                return _AllSeeds.apply(partial(self._apply, is_turned), x, weight, bias)
        return function(*arguments, **keys or {})

    def _apply(self, is_turned: bool, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Each has a leading seed axis."""
        matrix = weight.mT if is_turned else weight
        if not is_linear(x, matrix, bias):
            return torch.vmap(nn.functional.linear, (0, 0, None if bias is None else 0))(x, matrix.mT, bias)
        key = is_turned, *((id(own), own._version) for own in (weight, bias) if own is not None)
        if key not in self.layers:
            self.layers[key] = Linear(matrix, bias)
        return self.layers[key](x)


class _AllSeeds(torch.autograd.Function):
    """vmap hands its rule the tensors of all the seeds, and calls nothing else of it."""

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[Tensor, int]:
        function, x, *weights = arguments
        x = x.expand(info.batch_size, *x.shape) if axes[1] is None else x.movedim(axes[1], 0)
        return function(x, *weights), 0
