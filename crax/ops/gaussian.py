"""A draw from a diagonal Gaussian, with its distance from the standard one."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, check_first_order, fits, helper
from crax.ops.simd import WIDTH, exp, flat, load, rows, store

_has_kernels = Definitions(lambda: [(globals(), "draw_and_kl")])


def draw_and_kl(q: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """z = mean + std · noise, and each seed's mean of KL(q ‖ N(0, I)): [seeds].

    q [seeds, ..., 2n] holds the means and then the log variances. noise and z are [seeds, ..., n].
    """
    if (
        _has_kernels()
        and noise.ndim > 2
        and not noise.requires_grad
        and fits(torch.float32, noise.shape, noise)
        and fits(torch.float32, (*noise.shape[:-1], 2 * noise.shape[-1]), q)
    ):
        return _Gaussian.apply(q, noise)
    mean, log_variance = q.chunk(2, dim=-1)
    kl = 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum(-1)
    return mean + (0.5 * log_variance).exp() * noise, kl.flatten(1).mean(1)


class _Gaussian(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        std, z, kl = torch.empty(noise.shape), torch.empty(noise.shape), torch.empty(len(q))
        ctx.save_for_backward(q, noise, std)
        _forward(q, noise, std, z, kl)
        return z, kl

    @staticmethod
    def backward(ctx: Any, d_z: Tensor, d_kl: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        check_first_order()
        q, noise, std = ctx.saved_tensors
        d_q = torch.empty(q.shape)
        _backward(q, noise, std, d_z.contiguous(), d_kl.contiguous(), d_q)
        return d_q, None


@Kernel
def _forward(qs: Any, noises: Any, stds: Any, zs: Any, kl: Any) -> None:
    _, count, n = noises.shape
    for s in range(len(qs)):
        q, noise, std, z, twice = rows(qs, s), rows(noises, s), rows(stds, s), rows(zs, s), 0.0
        for i in range(count):
            for j in range(n):
                std[i, j] = q[i, n + j]
        _exp_of_half(flat(stds, s)[None])
        for i in range(count):
            row = np.float32(-n)
            for j in range(n):
                z[i, j] = q[i, j] + std[i, j] * noise[i, j]
                row += q[i, j] * q[i, j] + std[i, j] * std[i, j] - q[i, n + j]
            twice += float(row)
        kl[s] = 0.5 * twice / count


@helper
def _exp_of_half(x: Any) -> None:
    for j in range(0, x.shape[1], WIDTH):
        store(x, 0, j, exp(0.5 * load(x, 0, j)))


@Kernel
def _backward(qs: Any, noises: Any, stds: Any, d_zs: Any, d_kl: Any, d_qs: Any) -> None:
    _, count, n = noises.shape
    half, one = np.float32(0.5), np.float32(1)
    for s in range(len(qs)):
        q, noise, std, d_z, d_q = rows(qs, s), rows(noises, s), rows(stds, s), rows(d_zs, s), rows(d_qs, s)
        pull = np.float32(d_kl[s] / count)
        for i in range(count):
            for j in range(n):
                d_q[i, j] = d_z[i, j] + pull * q[i, j]
                d_q[i, n + j] = half * (d_z[i, j] * std[i, j] * noise[i, j] + pull * (std[i, j] ** 2 - one))
