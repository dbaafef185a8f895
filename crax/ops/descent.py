"""A gradient's norm, and a step of Adam, for each seed apart."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, fits, helper
from crax.ops.simd import WIDTH, flat, load, total

_has_kernels = Definitions(lambda: [(globals(), "norm", "correct_bias", "descend")])


class Rule(NamedTuple):
    gain: float  # on the learning rate
    eps: float
    weight_decay: float
    beta1: float
    beta2: float
    limit: float  # on a step, in units of the learning rate


def norm(gradients: tuple[Tensor, ...]) -> Tensor:
    """The Euclidean norm over all of a seed's gradients, each [seeds, ...] → [seeds]."""
    if not (_has_kernels() and _fit(len(gradients[0]), gradients)):
        return torch.stack([gradient.square().flatten(1).sum(1) for gradient in gradients]).sum(0).sqrt()
    out = torch.zeros(len(gradients[0]))
    for n, gradient in enumerate(gradients, 1):
        _norm(gradient, out, n == len(gradients))
    return out


def correct_bias(rules: Tensor, counts: Tensor) -> None:
    """Changes each weight's Rule to make up for moments that began at 0, `counts` [weights] steps ago."""
    shape = len(counts), len(Rule._fields)
    if (
        _has_kernels()
        and rules.is_contiguous()
        and fits(torch.float64, shape, rules)
        and fits(torch.long, shape[:1], counts)
    ):
        return _correct_bias(rules, counts)
    mean, square = (1 - rules[:, 3:5] ** counts[:, None]).unbind(1)
    rules[:, :2] *= square.sqrt()[:, None]
    rules[:, 0] /= mean
    return None


def descend(
    weights: tuple[Tensor, ...],  # each [seeds, ...]
    gradients: tuple[Tensor, ...],
    means: tuple[Tensor, ...],
    squares: tuple[Tensor, ...],
    scale: Tensor,  # [seeds], multiplies the gradients
    lr: Tensor,  # [seeds], float64
    rules: Tensor,  # [weights, 6], float64: a Rule for each
) -> None:
    """Updates both moments, then weight −= lr · (weight_decay · weight + gain · mean / (√square + eps)).

    The second term is clipped to ± limit.
    """
    if (
        _has_kernels()
        and len(weights) == len(gradients) == len(means) == len(squares)
        and fits(torch.float64, (len(weights), len(Rule._fields)), rules)
        and _fit(scale.numel(), weights, gradients, means, squares)
        and fits(torch.float32, (scale.numel(),), scale)
        and fits(torch.float64, scale.shape, lr)
    ):
        for *tensors, rule in zip(weights, gradients, means, squares, rules, strict=True):
            _descend(*tensors, scale, lr, rule)
        return
    for weight, gradient, mean, square, rule in zip(weights, gradients, means, squares, rules, strict=True):
        shape, (gain, eps, weight_decay, beta1, beta2, limit) = (-1, *[1] * (weight.ndim - 1)), rule
        clipped, rate = gradient * scale.view(shape), lr.view(shape).float()
        mean.lerp_(clipped, (1 - beta1).float())
        square.lerp_(clipped.square(), (1 - beta2).float())
        with torch.no_grad():
            step = (gain * mean / (square.sqrt() + eps)).clamp(-limit.float(), limit.float())
            weight.mul_(1 - weight_decay * rate).sub_(rate * step)


def _fit(seeds: int, *groups: tuple[Tensor, ...]) -> bool:
    """Whether the tensors in the same place in each group have one shape, [seeds, ...]."""
    for twins in zip(*groups, strict=True):
        shape = twins[0].shape
        if len(shape) < 2 or shape[0] != seeds or not fits(torch.float32, shape, *twins):
            return False
    return True


@Kernel
def _norm(gradient: Any, out: Any, is_last: bool) -> None:
    """`out` holds a sum of squares until the last. A kernel for all would be compiled for each count."""
    for s in range(len(out)):
        g = flat(gradient, s)[None]
        running = load(g, 0, 0) * load(g, 0, 0)
        for j in range(WIDTH, g.shape[1], WIDTH):
            running += load(g, 0, j) * load(g, 0, j)
        squares = out[s] + total(running)
        out[s] = np.sqrt(squares) if is_last else squares


@Kernel
def _correct_bias(rules: Any, counts: Any) -> None:
    for n in range(len(counts)):
        rule = flat(rules, n)
        root = np.sqrt(1 - rule[4] ** counts[n])
        rule[0], rule[1] = rule[0] * root / (1 - rule[3] ** counts[n]), rule[1] * root


@Kernel
def _descend(weight: Any, gradient: Any, mean: Any, square: Any, scale: Any, lr: Any, rule: Any) -> None:
    for s in range(len(scale)):
        _step(flat(weight, s), flat(gradient, s), flat(mean, s), flat(square, s), scale[s], lr[s], rule)


@helper
def _step(w: Any, g: Any, m: Any, v: Any, scale: float, lr: float, rule: Any) -> None:
    rate, eps, shrink = np.float32(lr * rule[0]), np.float32(rule[1]), np.float32(1 - lr * rule[2])
    keep1, take1 = np.float32(rule[3]), np.float32(1 - rule[3])
    keep2, take2 = np.float32(rule[4]), np.float32(1 - rule[4])
    most = np.float32(lr * rule[5] if lr else 0)
    for i in range(len(w)):
        clipped = scale * g[i]
        first, second = keep1 * m[i] + take1 * clipped, keep2 * v[i] + take2 * clipped * clipped
        step = rate * first / (np.sqrt(second) + eps)
        step = most if step > most else -most if step < -most else step  # NaN stays NaN
        m[i], v[i], w[i] = first, second, shrink * w[i] - step
