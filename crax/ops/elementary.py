"""Functions of each seed's few settings and scales. torch spends far longer on starting one than on it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, fits, helper
from crax.ops.simd import flat

_SQRT, _EXP, _LOG = range(3)
_has_kernels = Definitions(lambda: [(globals(), "sqrt", "exp", "log", "bucketize")])


def sqrt(x: Tensor) -> Tensor:
    return _each(_SQRT, Tensor.sqrt, x)


def exp(x: Tensor) -> Tensor:
    return _each(_EXP, Tensor.exp, x)


def log(x: Tensor) -> Tensor:
    return _each(_LOG, Tensor.log, x)


def bucketize(x: Tensor, edges: Tensor) -> Tensor:
    """How many of a few rising `edges` lie below each of x [seeds, ...]."""
    if not (
        _has_kernels()
        and x.ndim > 1
        and fits(torch.float32, x.shape, x)
        and fits(torch.float32, edges.shape[:1], edges)
    ):
        return torch.bucketize(x, edges)
    out = torch.empty(x.shape, dtype=torch.long)
    _count_below(x.detach().contiguous(), edges, out)
    return out


def _each(function: int, definition: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    is_real = x.dtype in (torch.float32, torch.float64)
    if not (_has_kernels() and is_real and x.ndim < 2 and x.is_cpu and not x.requires_grad):
        return definition(x)
    out = torch.empty_like(x)
    _map(function, x.reshape(-1), out.view(-1))
    return out


@Kernel
def _map(function: int, x: Any, out: Any) -> None:
    for i in range(len(x)):
        out[i] = _apply(function, x[i])


@helper
def _apply(function: int, x: float) -> float:
    """In float64, so that a float32 result is the nearest one."""
    wide = np.float64(x)
    return np.sqrt(wide) if function == _SQRT else np.exp(wide) if function == _EXP else np.log(wide)


@Kernel
def _count_below(xs: Any, edges: Any, counts: Any) -> None:
    for s in range(len(xs)):
        x, count = flat(xs, s), flat(counts, s)
        count[:] = 0
        for edge in edges:
            for i in range(len(x)):
                count[i] += not x[i] <= edge
