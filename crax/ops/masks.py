"""Logits of which some are ruled out, and the barrier that keeps the others from vanishing."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, check_first_order, fits
from crax.ops.simd import WIDTH, exp, flat, load, rows, store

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
    seeds, count, classes = logits.shape
    shifted, times = np.empty((count, classes), np.float32), np.empty(classes, np.float32)
    log_of, least = np.log(np.arange(classes + 1)), np.float32(LEAST_LOG_PROB)
    for s in range(seeds):
        x, slope, chance, total, most = rows(logits, s), rows(slopes, s), flat(chances, s), 0.0, 0.0
        chance[:], times[:] = 0, 0
        for n in range(len(edges) - 1):
            for i in range(count):
                peak = x[i, edges[n]]
                for j in range(edges[n], edges[n + 1]):
                    peak = max(peak, x[i, j])
                for j in range(edges[n], edges[n + 1]):
                    shifted[i, j] = x[i, j] - peak
        for j in range(0, count * classes, WIDTH):
            store(flat(slopes, s)[None], 0, j, exp(load(shifted.reshape(1, -1), 0, j)))
        for n in range(len(edges) - 1):
            for i in range(count):
                mass, legal, held, logs = np.float32(0), 0, 0, np.float32(0)
                for j in range(edges[n], edges[n + 1]):
                    mass += slope[i, j]
                log_mass = np.log(mass)
                for j in range(edges[n], edges[n + 1]):
                    is_legal, log_p = x[i, j] > ILLEGAL / 2, shifted[i, j] - log_mass
                    legal, held, logs = (
                        legal + is_legal,
                        held + (log_p >= least),
                        logs + is_legal * max(log_p, least),
                    )
                    times[j] += is_legal
                weight, inverse = np.float32(1) / np.float32(legal * count), np.float32(1) / mass
                for j in range(edges[n], edges[n + 1]):
                    p = slope[i, j] * inverse
                    chance[j] += p
                    slope[i, j] = weight * (
                        p * np.float32(held) - np.float32(shifted[i, j] - log_mass >= least)
                    )
                total, most = total - float(weight * logs), most + log_of[legal]
        barrier[s], most_entropy[s] = total, most / count
        for j in range(classes):
            chance[j] = chance[j] / times[j] if times[j] else 1
