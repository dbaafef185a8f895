"""Random numbers from a stream for each seed. A stream is an int64 tensor [seeds].

The generator is SplitMix64 (Steele, Lea and Flood, 2014). Its n-th number is a hash of a counter,
so every device draws the same ones, in parallel, and its whole state is one integer.
"""

import math
from typing import Any

import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, fits, helper
from crax.ops.simd import WIDTH, erfinv, flat, load, maximum, minimum, store

_STEP, _MIX_1, _MIX_2 = (n - 2**64 for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_has_kernels = Definitions(lambda: [(globals(), "uniform", "normal")])
EDGE = 1 - 2.0**-24  # the inverse of erf is infinite at ±1


def _mix(z: Any) -> Any:
    """The top 53 bits of the hash. The masks make signed shifts behave as unsigned ones."""
    z = (z ^ (z >> 30) & (1 << 34) - 1) * _MIX_1
    z = (z ^ (z >> 27) & (1 << 37) - 1) * _MIX_2
    return (z ^ (z >> 31) & (1 << 33) - 1) >> 11 & (1 << 53) - 1


def uniform(stream: Tensor, *shape: int) -> Tensor:
    """Draws from [0, 1): [seeds, *shape], float64."""
    count = math.prod(shape)
    if _has_kernels() and count > 0 and fits(torch.long, (len(stream),), stream):
        out = torch.empty(len(stream), count, dtype=torch.float64)
        _fill(stream, out)
    else:
        counters = stream[:, None] + _STEP * torch.arange(1, count + 1, device=stream.device)
        stream.copy_(counters[:, -1])
        out = _mix(counters).double() * 2.0**-53
    return out.view(-1, *shape)


def normal(stream: Tensor, *shape: int) -> Tensor:
    """Standard normal draws: [seeds, *shape], float32."""
    if _has_kernels() and math.prod(shape) > 0 and fits(torch.long, (len(stream),), stream):
        out = torch.empty(len(stream), math.prod(shape))
        _fill(stream, out)
        _to_normal(out)
        return out.view(-1, *shape)
    return uniform(stream, *shape).float().mul_(2).sub_(1).clamp_(-EDGE, EDGE).erfinv_().mul_(math.sqrt(2))


_hash = helper(_mix)


@helper
def draw(stream: Any, seed: int) -> float:
    """A seed's next uniform number, for kernels."""
    stream[seed] += _STEP
    return _hash(stream[seed]) * 2.0**-53


@Kernel
def _fill(stream: Any, out: Any) -> None:
    for s in range(len(out)):
        numbers = flat(out, s)
        for i in range(len(numbers)):
            numbers[i] = draw(stream, s)


@Kernel
def _to_normal(uniforms: Any) -> None:
    for s in range(len(uniforms)):
        u = flat(uniforms, s)[None]
        for j in range(0, u.shape[1], WIDTH):
            store(u, 0, j, math.sqrt(2) * erfinv(minimum(maximum(2 * load(u, 0, j) - 1, -EDGE), EDGE)))
