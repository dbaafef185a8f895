"""Logits of which some are ruled out, and the barrier that keeps the others from vanishing."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crax.ops import matrix
from crax.ops.kernel import Definitions, Kernel, check_first_order, fits, helper
from crax.ops.simd import WIDTH, exp, flat, gate, load, load_or, log, maximum, on_heap, rows, store, total

_has_kernels = Definitions(lambda: [(globals(), "mask_logits", "log_barrier")])

ILLEGAL = -1e9  # finite, so that an entropy's 0 · log 0 is 0
LEAST_LOG_PROB = -12.0  # the barrier lets go of an action that is rarer than this


def mask_logits(logits: Tensor, values: Tensor) -> Tensor:
    """The last of `values` [seeds, ..., at least classes] are 0 for the classes that are illegal."""
    shape, classes = logits.shape[:-1], logits.shape[-1]
    if (
        _has_kernels()
        and not logits.requires_grad
        and logits.ndim > 2
        and classes <= values.shape[-1]
        and fits(torch.float32, logits.shape, logits)
        and fits(torch.float32, (*shape, values.shape[-1]), values)
    ):
        out = torch.empty(logits.shape)
        _mask(logits, values, out)
        return out
    return logits.masked_fill(values[..., -classes:] == 0, ILLEGAL)


def log_barrier(logits: Tensor, sizes: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """For independent variables with `sizes` classes each, whose logits [seeds, ..., n] lie side by side.

    Returns, as means over each seed's rows and sums over the variables: the mean of −log p over legal
    classes, and the most entropy that they allow, both [seeds]. And each class's mean probability where
    it is legal, or else 1: [seeds, n]. Only the first has a gradient.
    """
    if _has_kernels() and logits.ndim > 2 and min(sizes) > 0:  # noqa: SIM102
        if fits(torch.float32, (*logits.shape[:-1], sum(sizes)), logits):
            return _Barrier.apply(logits, (0, *accumulate(sizes)))
    logits = logits.flatten(1, -2)
    parts, legal = logits.split(list(sizes), dim=-1), logits > ILLEGAL / 2
    log_p = torch.cat([part.log_softmax(-1) for part in parts], dim=-1)
    counts = [part.sum(-1, keepdim=True) for part in legal.split(list(sizes), dim=-1)]
    weight = legal / torch.cat([n.expand_as(part) for n, part in zip(counts, parts, strict=True)], dim=-1)
    barrier = -(weight * log_p.clamp(min=LEAST_LOG_PROB)).sum(-1).mean(1)
    chances = (log_p.detach().exp().sum(1) / legal.sum(1)).where(legal.any(1), 1)
    return barrier, torch.cat(counts, dim=-1).log().sum(-1).mean(1), chances


class _Barrier(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, edges: tuple[int, ...]) -> tuple[Tensor, ...]:
        out = torch.empty(len(logits)), torch.empty(len(logits)), torch.empty(len(logits), logits.shape[-1])
        ctx.slope = torch.empty(logits.shape)
        _barrier(logits, np.array(edges), ctx.slope, *out)
        ctx.mark_non_differentiable(*out[1:])
        return out

    @staticmethod
    def backward(ctx: Any, d_barrier: Tensor, *_: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        check_first_order()
        return ctx.slope * d_barrier.view(-1, *[1] * (ctx.slope.ndim - 1)), None


@Kernel
def _mask(logits: Any, values: Any, out: Any) -> None:
    seeds, count, classes = logits.shape
    first = values.shape[2] - classes
    for s in range(seeds):
        for i in range(count):
            for j in range(classes):
                out[s, i, j] = logits[s, i, j] if values[s, i, first + j] != 0 else ILLEGAL


@Kernel
def _barrier(logits: Any, edges: Any, slopes: Any, barrier: Any, most_entropy: Any, chances: Any) -> None:
    """Classes are often few, so a vector holds one class of many rows."""
    seeds, count, classes = logits.shape
    x, slope = on_heap(classes, count), on_heap(classes, count)
    sums = on_heap(2 * classes + 2, WIDTH)
    chance, times, both = sums[:classes], sums[classes:-2], sums[-2:]
    for s in range(seeds):
        matrix.transpose(x, rows(logits, s))
        matrix.zeroed(sums)
        for n in range(len(edges) - 1):
            own = slice(edges[n], edges[n + 1])
            for j in range(0, count, WIDTH):
                _add_columns(x[own], j, slope[own], chance[own], times[own], both)
        matrix.transpose(rows(slopes, s), slope)
        barrier[s], most_entropy[s] = total(load(both, 0, 0)), total(load(both, 1, 0)) / count
        for k in range(classes):
            legal = total(load(times, k, 0))
            flat(chances, s)[k] = total(load(chance, k, 0)) / legal if legal else 1


@helper
def _add_columns(x: Any, j: int, slope: Any, chance: Any, times: Any, both: Any) -> None:
    """For one variable. Past the last column nothing is legal, so nothing is added."""
    peak = load_or(x, 0, j, ILLEGAL)
    for k in range(1, len(x)):
        peak = maximum(peak, load_or(x, k, j, ILLEGAL))
    mass = legal = held = logs = 0 * peak
    for k in range(len(x)):
        weight = exp(load_or(x, k, j, ILLEGAL) - peak)
        store(slope, k, j, weight)
        mass += weight
    log_mass, inverse = log(mass), 1 / mass
    for k in range(len(x)):
        logit = load_or(x, k, j, ILLEGAL)
        is_legal, log_p = gate(1, logit - ILLEGAL / 2), logit - peak - log_mass
        legal, held = legal + is_legal, held + gate(1, log_p - LEAST_LOG_PROB)
        logs += is_legal * maximum(log_p, LEAST_LOG_PROB)
        store(times, k, 0, load(times, k, 0) + is_legal)
        store(chance, k, 0, load(chance, k, 0) + is_legal * load(slope, k, j) * inverse)
    share = 1 / (maximum(legal, 1) * x.shape[1])
    for k in range(len(x)):
        is_held = gate(1, load(x, k, j) - peak - log_mass - LEAST_LOG_PROB)
        store(slope, k, j, share * (load(slope, k, j) * inverse * held - is_held))
    store(both, 0, 0, load(both, 0, 0) - share * logs)
    store(both, 1, 0, load(both, 1, 0) + log(maximum(legal, 1)))
