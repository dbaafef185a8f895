"""A linear layer that is applied again and again, as at each step of a recurrent encoder.

Autograd would make a gradient of the weights for each step, and then add them. Here all add to one.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from crax.ops import matrix
from crax.ops.kernel import Kernel, check_first_order, fits
from crax.ops.simd import rows


class Linear:
    """x [seeds, ..., inputs] → x @ weight + bias, for as long as those keep their values."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        """[seeds, inputs, outputs] and [seeds, outputs]"""
        bias = weight.new_zeros(weight.shape[::2]) if bias is None else bias
        self.weight, self.turned, self.bias = (own.detach().contiguous() for own in (weight, weight.mT, bias))
        self.sums: dict[int, tuple[Tensor, Tensor]] = {}  # the gradients so far, by backward pass
        self.weights = _Weights.apply(self.sums, weight, bias)

    def __call__(self, x: Tensor) -> Tensor:
        return _Use.apply(self, x.contiguous(), self.weights)


def is_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Whether `Linear` can take these."""
    return (
        weight.ndim == 3
        and x.ndim > 1
        and fits(torch.float32, weight.shape, weight)
        and fits(torch.float32, (len(weight), *x.shape[1:-1], weight.shape[1]), x)
        and (bias is None or fits(torch.float32, weight.shape[::2], bias))
    )


class _Weights(torch.autograd.Function):
    """Its empty result goes into every use, so that its backward pass comes after all of theirs."""

    @staticmethod
    def forward(ctx: Any, sums: dict[int, tuple[Tensor, Tensor]], weight: Tensor, bias: Tensor) -> Tensor:
        ctx.sums = sums
        return torch.empty(0)

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        return None, *ctx.sums.pop(torch._C._current_graph_task_id())


class _Use(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: Linear, x: Tensor, weights: Tensor) -> Tensor:
        ctx.layer, out = layer, torch.empty(*x.shape[:-1], layer.bias.shape[1])
        ctx.save_for_backward(x, layer.turned)
        _forward(layer.weight, layer.bias, x, out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        check_first_order()
        layer, (x, turned), wanted = ctx.layer, ctx.saved_tensors, ctx.needs_input_grad[1]
        if (key := torch._C._current_graph_task_id()) not in layer.sums:
            layer.sums[key] = torch.zeros(layer.weight.shape), torch.zeros(layer.bias.shape)
        d_x = torch.empty(x.shape if wanted else (0, 1, 1))
        _backward(turned, x, d_out.contiguous(), d_x, *layer.sums[key])
        return None, d_x if wanted else None, None


@Kernel
def _forward(weight: Any, bias: Any, x: Any, out: Any) -> None:
    for s in range(len(x)):
        matrix.product(rows(out, s), rows(x, s), rows(weight, s), rows(bias, s))


@Kernel
def _backward(turned: Any, x: Any, d_out: Any, d_x: Any, d_weight: Any, d_bias: Any) -> None:
    zero = np.zeros((1, x.shape[2]), np.float32)
    for s in range(len(x)):
        matrix.product(rows(d_weight, s), rows(x, s).T, rows(d_out, s), rows(d_weight, s))
        matrix.add_column_sums(rows(d_bias, s), rows(d_out, s))
        if d_x.size:
            matrix.product(rows(d_x, s), rows(d_out, s), rows(turned, s), zero)
