"""Each seed's sum over a window. An update takes many, and torch spends longer on starting one than on it."""

from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import is_functorch_wrapped_tensor

from crax.ops.kernel import Definitions, Kernel, fits
from crax.ops.simd import WIDTH, flat, load, total

_has_kernels = Definitions(lambda: [(globals(), "window_sum")])


def window_sum(x: Tensor) -> Tensor:
    """[..., time, lanes] → [...], in float32 unless `x` has more precision."""
    x = x if x.is_floating_point() else x.float()
    if (
        _has_kernels()
        and x.ndim == 3
        and fits(torch.float32, x.shape, x)
        and not is_functorch_wrapped_tensor(x)
    ):
        return _Sum.apply(x) if x.requires_grad else _sum(x)
    return x.sum((-2, -1))


def window_mean(x: Tensor) -> Tensor:
    return window_sum(x) / (x.shape[-2] * x.shape[-1])


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.shape = x.shape
        return _sum(x)

    @staticmethod
    def backward(ctx: Any, d_sum: Tensor) -> Tensor:  # type: ignore[override]
        return d_sum[:, None, None].expand(ctx.shape)


def _sum(x: Tensor) -> Tensor:
    out = torch.empty(len(x))
    _add_up(x.contiguous(), out)
    return out


@Kernel
def _add_up(x: Any, out: Any) -> None:
    for s in range(len(x)):
        own = flat(x, s)[None]
        running = load(own, 0, 0)
        for j in range(WIDTH, own.shape[1], WIDTH):
            running += load(own, 0, j)
        out[s] = total(running)
