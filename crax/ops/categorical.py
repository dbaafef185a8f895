"""Categorical distributions, given by their logits."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, check_first_order, fits, inline, inside
from crax.ops.random import draw, uniform
from crax.ops.simd import WIDTH, exp, flat, gate, largest, load, load_or, maximum, rows, store, total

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
        ctx.kept = np.array(edges), index, torch.empty(index.shape), torch.empty(index.shape)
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
    weights = np.empty((count, classes), np.float32)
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
    sums = np.empty((3, logits.shape[1]), np.float32)
    peak, mass, moment = sums[0], sums[1], sums[2]
    for s in range(len(logits)):
        for n in range(len(edges) - 1):
            x = rows(logits, s)[:, edges[n] : edges[n + 1]]
            # Short loops, as one long chain of dependent steps would leave the processor waiting.
            for i in range(len(x)):
                peak[i] = _peak(x, i)
            for i in range(len(x)):
                mass[i], moment[i] = _sums(x, i, peak[i])
            for i in range(len(x)):
                log_mass = np.log(mass[i])
                log_sums[s, i, n], entropies[s, i, n] = peak[i] + log_mass, log_mass - moment[i] / mass[i]
                flat(log_prob, s)[i] += x[i, inside(index[s, i, n], x.shape[1])] - peak[i] - log_mass
                flat(entropy, s)[i] += entropies[s, i, n]


@inline
def _sums(x: Any, i: int, peak: float) -> tuple[Any, Any]:
    """Σ e^y and Σ y e^y, for y = x[i] − peak."""
    mass, moment = np.float32(0), np.float32(0)
    for j in range(0, x.shape[1], WIDTH):
        shifted = load_or(x, i, j, -1e30) - peak
        weight = gate(exp(shifted), shifted + 87)
        mass, moment = mass + total(weight), moment + total(weight * shifted)
    return mass, moment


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
    for s in range(len(logits)):
        for n in range(len(edges) - 1):
            x, d_x = rows(logits, s)[:, edges[n] : edges[n + 1]], rows(out, s)[:, edges[n] : edges[n + 1]]
            for i in range(len(x)):
                for j in range(0, x.shape[1], WIDTH):
                    log_p = load(x, i, j) - log_sums[s, i, n]
                    pull = flat(d_log_prob, s)[i] + flat(d_entropy, s)[i] * (log_p + entropies[s, i, n])
                    store(d_x, i, j, 0 - exp(log_p) * pull)
            for i in range(len(x)):
                d_x[i, inside(index[s, i, n], x.shape[1])] += flat(d_log_prob, s)[i]
