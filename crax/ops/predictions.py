"""What a prediction for every action is worth to an actor."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crax.ops import matrix
from crax.ops.kernel import Definitions, Kernel, check_first_order, fits, helper
from crax.ops.simd import WIDTH, exp, flat, load, maximum, rows, store

_has_kernels = Definitions(lambda: [(globals(), "appraise")])


def appraise(outputs: Tensor, sizes: tuple[int, ...], worth: Tensor) -> Tensor:
    """Σ_k worth[k] · p[k, a], with a gradient for `worth` [seeds, k] alone: [seeds, ..., actions].

    `outputs` [seeds, ..., at least k, actions] begin with the logits of variables of `sizes` classes, and p
    has their probabilities. Its other rows are the next outputs as they are.
    """
    outputs, (seeds, count) = outputs.detach(), worth.shape
    if (
        _has_kernels()
        and outputs.ndim > 3
        and min(sizes, default=1) > 0
        and sum(sizes) <= count <= outputs.shape[-2]
        and fits(torch.float32, (seeds, *outputs.shape[1:]), outputs)
        and fits(torch.float32, worth.shape, worth)
    ):
        return _Appraise.apply(worth, outputs, (0, *accumulate(sizes)))
    *logits, reals = outputs[..., :count, :].split([*sizes, count - sum(sizes)], dim=-2)
    predictions = torch.cat([*(own.softmax(-2) for own in logits), reals], dim=-2)
    return (predictions * worth.view(seeds, *[1] * (outputs.ndim - 3), count, 1)).sum(-2)


class _Appraise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, worth: Tensor, outputs: Tensor, edges: tuple[int, ...]) -> Tensor:
        *shape, _, actions = outputs.shape
        out, ctx.predictions = torch.empty(*shape, actions), torch.empty(*shape, worth.shape[1], actions)
        _forward(worth, outputs, np.array(edges), ctx.predictions, out)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        check_first_order()
        d_worth = torch.empty(len(d_out), ctx.predictions.shape[-2])
        _backward(ctx.predictions, d_out.contiguous(), d_worth)
        return d_worth, None, None


@Kernel
def _forward(worth: Any, outputs: Any, edges: Any, predictions: Any, out: Any) -> None:
    count, given = worth.shape[2], outputs.shape[1] // out.shape[1]
    zero = np.zeros((1, out.shape[2]), np.float32)
    for s in range(len(out)):
        for i in range(out.shape[1]):
            x, p = rows(outputs, s)[i * given :], rows(predictions, s)[i * count : (i + 1) * count]
            for j in range(0, out.shape[2], WIDTH):
                for n in range(len(edges) - 1):
                    _softmax(p, x, edges[n], edges[n + 1], j)
                running = load(zero, 0, j)
                for k in range(count):
                    own = load(p if k < edges[-1] else x[:count], k, j)
                    store(p, k, j, own)
                    running += flat(worth, s)[k] * own
                store(rows(out, s), i, j, running)


@helper
def _softmax(p: Any, x: Any, top: int, bottom: int, j: int) -> None:
    """Down the columns from j on."""
    peak = load(x, top, j)
    for k in range(top + 1, bottom):
        peak = maximum(peak, load(x, k, j))
    mass = 0 * peak
    for k in range(top, bottom):
        weight = exp(load(x, k, j) - peak)
        store(p, k, j, weight)
        mass += weight
    inverse = 1 / mass
    for k in range(top, bottom):
        store(p, k, j, load(p, k, j) * inverse)


@Kernel
def _backward(predictions: Any, d_out: Any, d_worth: Any) -> None:
    count = d_worth.shape[2]
    for s in range(len(d_out)):
        own = matrix.zeroed(flat(d_worth, s))
        for i in range(d_out.shape[1]):
            for k in range(count):
                own[k] += matrix.dot(rows(d_out, s), i, rows(predictions, s), i * count + k)
