"""Categorical distributions, given by their logits."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crax.ops import matrix
from crax.ops.kernel import Definitions, Kernel, check_first_order, fits, helper, inline, inside
from crax.ops.random import draw, uniform
from crax.ops.simd import WIDTH, exp, flat, gate, largest, load, load_or, log, maximum, on_heap, rows, store

_has_kernels = Definitions(lambda: [(globals(), "sample", "most_likely", "log_prob_and_entropy")])


def sample(logits: Tensor, stream: Tensor, out: Tensor) -> None:
    """Draws a class for each row: logits [seeds, rows, classes] → out [seeds, rows]."""
    if _has_kernels() and _fit(logits, out) and fits(torch.long, logits.shape[:1], stream):
        _sample(logits, stream, out)
    else:
        below = logits.softmax(-1).cumsum(-1)  # its end may round below 1, which must not pick the last class
        out.copy_((below[..., :-1] <= below[..., -1:] * uniform(stream, logits.shape[1], 1)).sum(-1))


def most_likely(logits: Tensor, out: Tensor) -> None:
    """The first class with the largest logit: logits [seeds, rows, classes] → out [seeds, rows]."""
    if _has_kernels() and _fit(logits, out):
        _most_likely(logits, out)
    else:
        out.copy_(logits.argmax(-1))


def log_prob_and_entropy(logits: Tensor, sizes: tuple[int, ...], index: Tensor) -> tuple[Tensor, Tensor]:
    """For independent variables with `sizes` classes each, whose logits lie side by side.

    logits [seeds, ..., sum(sizes)] and index [seeds, ..., len(sizes)] → joint values, each [seeds, ...].
    """
    shape = logits.shape[:-1]
    if (
        _has_kernels()
        and logits.ndim > 2
        and min(sizes) > 0
        and fits(torch.float32, (*shape, sum(sizes)), logits)
        and fits(torch.long, (*shape, len(sizes)), index)
    ):
        return _Categorical.apply(logits, (0, *accumulate(sizes)), index)
    parts = [part.log_softmax(-1) for part in logits.split(list(sizes), dim=-1)]
    chosen = [part.gather(-1, index[..., n, None]) for n, part in enumerate(parts)]
    log_p = torch.cat(parts, dim=-1)
    return torch.cat(chosen, dim=-1).sum(-1), -(log_p.exp() * log_p).sum(-1)


def _fit(logits: Tensor, out: Tensor) -> bool:
    return (
        logits.ndim == 3
        and fits(torch.float32, logits.shape, logits)
        and fits(torch.long, logits.shape[:2], out)
    )


class _Categorical(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, edges: tuple[int, ...], index: Tensor) -> tuple[Tensor, Tensor]:
        log_prob, entropy = torch.zeros(index.shape[:-1]), torch.zeros(index.shape[:-1])
        shape = len(index), index.shape[-1], log_prob[0].numel()
        ctx.kept = np.array(edges), index, torch.empty(shape), torch.empty(shape)
        ctx.save_for_backward(logits)
        _forward(logits, *ctx.kept, log_prob, entropy)
        return log_prob, entropy

    @staticmethod
    def backward(ctx: Any, d_log_prob: Tensor, d_entropy: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        check_first_order()
        (logits,) = ctx.saved_tensors
        d_logits = torch.empty(logits.shape)
        _backward(logits, *ctx.kept, d_log_prob.contiguous(), d_entropy.contiguous(), d_logits)
        return d_logits, None, None


@inline
def _peak(logits: Any, i: int) -> float:
    peak = load_or(logits, i, 0, -np.inf)
    for j in range(WIDTH, logits.shape[1], WIDTH):
        peak = maximum(peak, load_or(logits, i, j, -np.inf))
    return largest(peak)


@Kernel
def _sample(logits: Any, stream: Any, out: Any) -> None:
    _, count, classes = logits.shape
    weights = matrix.scratch(count, classes)
    for s in range(len(logits)):
        x = rows(logits, s)
        for i in range(count):
            peak = _peak(x, i)
            for j in range(0, classes, WIDTH):
                store(weights, i, j, exp(load(x, i, j) - peak))
        for i in range(count):
            for j in range(1, classes):
                weights[i, j] += weights[i, j - 1]
            level, chosen = draw(stream, s) * weights[i, classes - 1], 0
            for j in range(classes - 1):
                chosen += weights[i, j] <= level
            flat(out, s)[i] = chosen


@Kernel
def _most_likely(logits: Any, out: Any) -> None:
    for s in range(len(logits)):
        for i in range(logits.shape[1]):
            best = 0
            for j in range(1, logits.shape[2]):
                # As in torch, NaN counts as the largest.
                if not (logits[s, i, j] <= logits[s, i, best] or np.isnan(logits[s, i, best])):
                    best = j
            flat(out, s)[i] = best


@Kernel
def _forward(
    logits: Any, edges: Any, index: Any, log_sums: Any, entropies: Any, log_prob: Any, entropy: Any
) -> None:
    """Classes are often few, so a vector holds one class of many rows."""
    _, count, classes = logits.shape
    x, sums = matrix.staggered(classes, count), on_heap(3, count)
    for s in range(len(logits)):
        matrix.transpose(x, rows(logits, s))
        for n in range(len(edges) - 1):
            own = x[edges[n] : edges[n + 1]]
            _add_classes(own, sums)
            for i in range(count):
                log_sums[s, n, i], entropies[s, n, i] = sums[0, i] + sums[1, i], sums[2, i]
                flat(log_prob, s)[i] += own[inside(index[s, i, n], len(own)), i] - sums[0, i] - sums[1, i]
                flat(entropy, s)[i] += sums[2, i]


@helper
def _add_classes(x: Any, sums: Any) -> None:
    """For each column of logits: their peak, log Σ e^(x − peak), and the entropy."""
    for j in range(0, x.shape[1], WIDTH):
        peak = load(x, 0, j)
        for k in range(1, len(x)):
            peak = maximum(peak, load(x, k, j))
        mass = moment = gate(0, peak)
        for k in range(len(x)):
            shifted = load(x, k, j) - peak
            weight = gate(exp(shifted), shifted + 87)
            mass, moment = mass + weight, moment + weight * shifted
        log_mass = log(mass)
        store(sums, 0, j, peak)
        store(sums, 1, j, log_mass)
        store(sums, 2, j, log_mass - moment / mass)


@Kernel
def _backward(
    logits: Any,
    edges: Any,
    index: Any,
    log_sums: Any,
    entropies: Any,
    d_log_prob: Any,
    d_entropy: Any,
    out: Any,
) -> None:
    _, count, classes = logits.shape
    x = matrix.staggered(classes, count)
    for s in range(len(logits)):
        matrix.transpose(x, rows(logits, s))
        pulls = flat(d_log_prob, s)[None], flat(d_entropy, s)[None]
        for n in range(len(edges) - 1):
            own = x[edges[n] : edges[n + 1]]
            for j in range(0, count, WIDTH):
                log_sum, entropy = load(rows(log_sums, s), n, j), load(rows(entropies, s), n, j)
                for k in range(len(own)):
                    log_p = load(own, k, j) - log_sum
                    pull = load(pulls[0], 0, j) + load(pulls[1], 0, j) * (log_p + entropy)
                    store(own, k, j, 0 - exp(log_p) * pull)
            for i in range(count):
                own[inside(index[s, i, n], len(own)), i] += flat(d_log_prob, s)[i]
        matrix.transpose(rows(out, s), x)
