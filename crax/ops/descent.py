"""A gradient's norm, and a step of Adam, for each seed apart."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from crax.ops.kernel import Kernel, has_kernel
from crax.ops.simd import WIDTH, flat, load, total


def add_squares(gradient: Tensor, out: Tensor) -> None:
    """Adds each seed's sum of squares: [seeds, ...] → [seeds]."""
    if has_kernel(gradient):
        _add_squares(gradient, out)
    else:
        out += gradient.square().flatten(1).sum(1)


def descend(
    weight: Tensor,  # [seeds, ...]
    gradient: Tensor,
    mean: Tensor,
    square: Tensor,
    scale: Tensor,  # [seeds], multiplies the gradient
    *,
    rate: float,
    beta1: float,
    beta2: float,
    eps: float,
    shrink: float,
) -> None:
    """Updates both moments, then weight = shrink · weight − rate · mean / (√square + eps)."""
    if has_kernel(weight):
        scalars = np.array([rate, beta1, 1 - beta1, beta2, 1 - beta2, eps, shrink], np.float32)
        _descend(weight, gradient, mean, square, scale, scalars)
        return
    gradient = gradient * scale.view(-1, *[1] * (weight.ndim - 1))
    mean.lerp_(gradient, 1 - beta1)
    square.lerp_(gradient.square(), 1 - beta2)
    with torch.no_grad():
        weight.mul_(shrink).addcdiv_(mean, square.sqrt().add_(eps), value=-rate)


@Kernel
def _add_squares(gradient: Any, squares: Any) -> None:
    for s in range(len(gradient)):
        g = flat(gradient, s)[None]
        running = load(g, 0, 0) * load(g, 0, 0)
        for j in range(WIDTH, g.shape[1], WIDTH):
            running += load(g, 0, j) * load(g, 0, j)
        squares[s] += total(running)


@Kernel
def _descend(weight: Any, gradient: Any, mean: Any, square: Any, scale: Any, scalars: Any) -> None:
    rate, keep1, take1, keep2, take2, eps, shrink = scalars
    for s in range(len(weight)):
        w, g, m, v, clip = flat(weight, s), flat(gradient, s), flat(mean, s), flat(square, s), scale[s]
        for i in range(len(w)):
            clipped = clip * g[i]
            first, second = keep1 * m[i] + take1 * clipped, keep2 * v[i] + take2 * clipped * clipped
            m[i], v[i], w[i] = first, second, shrink * w[i] - rate * first / (np.sqrt(second) + eps)
