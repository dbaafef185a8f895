"""Each seed's matrix product. Torch's rounds differently with the number of seeds."""

from typing import Any

import torch
from torch import Tensor

from crax.ops import matrix
from crax.ops.kernel import Definitions, Kernel, fits
from crax.ops.simd import rows

_has_kernels = Definitions(lambda: [(globals(), "add_product")])


@torch.no_grad()
def add_product(out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """out += a @ b, without gradients. All are [seeds, rows, columns], and `out` is returned."""
    (seeds, height, width), depth = out.shape, a.shape[-1]
    shapes = (out.shape, out), ((seeds, height, depth), a), ((seeds, depth, width), b)
    if _has_kernels() and out.is_contiguous() and all(fits(torch.float32, *own) for own in shapes):
        _add_product(out, a.contiguous(), b.contiguous())
        return out
    return out.baddbmm_(a, b)


@Kernel
def _add_product(out: Any, a: Any, b: Any) -> None:
    for s in range(len(out)):
        matrix.product(rows(out, s), rows(a, s), rows(b, s), rows(out, s))
