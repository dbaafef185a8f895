"""Random numbers from a stream for each seed. A stream is an int64 tensor [seeds].

The generator is SplitMix64 (Steele, Lea and Flood, 2014). Its n-th number is a hash of a counter,
so every device draws the same ones, in parallel, and its whole state is one integer.
"""

import math
from typing import Any

import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, fits, helper, inline
from crax.ops.simd import WIDTH, flat, gate, load, log, maximum, minimum, sqrt, store

_STEP, _MIX_1, _MIX_2 = (n - 2**64 for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_has_kernels = Definitions(lambda: [(globals(), "uniform", "normal")])
_EDGE = 1 - 2.0**-24  # the inverse of erf is infinite at ±1
# Polynomials for it, from Giles, "Approximating the erfinv function" (2012), with the highest power first.
_MIDDLE = (
    *(2.81022636e-8, 3.43273939e-7, -3.5233877e-6, -4.39150654e-6, 2.1858087e-4),
    *(-1.25372503e-3, -4.17768164e-3, 0.246640727, 1.50140941),
)
_TAILS = (
    *(-2.00214257e-4, 1.00950558e-4, 1.34934322e-3, -3.67342844e-3, 5.73950773e-3),
    *(-7.6224613e-3, 9.43887047e-3, 1.00167406, 2.83297682),
)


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
    return uniform(stream, *shape).float().mul_(2).sub_(1).clamp_(-_EDGE, _EDGE).erfinv_().mul_(math.sqrt(2))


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
            x = minimum(maximum(2 * load(u, 0, j) - 1, -_EDGE), _EDGE)
            w = 0 - log((1 - x) * (1 + x))
            middle, tails = _polynomial(_MIDDLE, minimum(w, 5) - 2.5), _polynomial(_TAILS, sqrt(w) - 3)
            store(u, 0, j, math.sqrt(2) * x * (middle + gate(tails - middle, w - 5)))


@inline
def _polynomial(coefficients: tuple[float, ...], x: Any) -> Any:
    value = 0 * x
    for coefficient in coefficients:
        value = value * x + coefficient
    return value
