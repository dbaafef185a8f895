"""A normal distribution that is cut off at −1 and 1."""

import math
from typing import Any

import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, fits
from crax.ops.random import EDGE
from crax.ops.simd import WIDTH, erf, erfinv, exp, flat, load, maximum, minimum, store

_has_kernels = Definitions(lambda: [(globals(), "quantile")])


def bounds(mean: Tensor, log_std: Tensor) -> tuple[Tensor, Tensor]:
    """−1 and 1, in standard deviations from the mean."""
    return (-1 - mean) / log_std.exp(), (1 - mean) / log_std.exp()


def signed_mass(z: Tensor) -> Tensor:
    """2 Φ(z) − 1"""
    return (z / math.sqrt(2)).erf()


def quantile(mean: Tensor, log_std: Tensor, share: Tensor) -> Tensor:
    """The value that has this share of the mass below it. All are [seeds, ...]."""
    given = mean, log_std, share
    is_plain = mean.ndim > 1 and not any(own.requires_grad for own in given)
    if _has_kernels() and is_plain and fits(torch.float32, mean.shape, *given):
        out = torch.empty(mean.shape)
        _quantile(*given, out)
        return out
    low, high = map(signed_mass, bounds(mean, log_std))
    level = (low + share * (high - low)).clamp(-EDGE, EDGE)
    return (mean + log_std.exp() * math.sqrt(2) * level.erfinv()).clamp(-1, 1)


@Kernel
def _quantile(means: Any, log_stds: Any, shares: Any, out: Any) -> None:
    for s in range(len(out)):
        to = flat(out, s)[None]
        for j in range(0, to.shape[1], WIDTH):
            mean, share = load(flat(means, s)[None], 0, j), load(flat(shares, s)[None], 0, j)
            scale = math.sqrt(2) * exp(load(flat(log_stds, s)[None], 0, j))
            low, high = erf((-1 - mean) / scale), erf((1 - mean) / scale)
            level = minimum(maximum(low + share * (high - low), -EDGE), EDGE)
            store(to, 0, j, minimum(maximum(mean + scale * erfinv(level), -1), 1))
