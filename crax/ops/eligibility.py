"""Eligibility traces, which carry the gradient of a GRU's input weights back past the start of a window.

A trace is ∂h/∂weight through the share of each unit that its update gate keeps, as in e-prop (Bellec et
al., 2020). It leaves out the paths from one unit to another, so it has one number for each weight and lane.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from crax.ops import matrix
from crax.ops.kernel import Definitions, Kernel, check_first_order, fits, helper
from crax.ops.simd import WIDTH, flat, load, on_heap, prefetch, rows, store
from crax.ops.sparse import Sparse

_AHEAD = 6  # steps. The processor does not foresee a walk back through one lane
_has_kernels = Definitions(lambda: [(globals(), "connect", "advance"), (Sparse, "dense")])


class Eligibility(NamedTuple):
    slopes: Tensor  # [seeds, lanes, inputs, 2 · width]: for the weights of z, and then of n
    used: Tensor  # [seeds, lanes, inputs]: the input has occurred in the episode. Other slopes are 0


def connect(h: Tensor, weight: Tensor, trace: Eligibility) -> Tensor:
    """h [seeds, lanes, width], with the trace as its gradient for `weight` [seeds, inputs, 3 · width]."""
    width = h.shape[-1]
    if _has_kernels() and _fit(h, trace) and fits(torch.float32, (*trace.used.shape[::2], 3 * width), weight):
        return _Connect.apply(h, weight, trace)
    change = (weight - weight.detach())[:, None, :, width:]
    return h + (trace.slopes * change).sum(2).unflatten(-1, (2, width)).sum(-2)


def advance(
    trace: Eligibility, h: Tensor, tokens: Sparse, first: Tensor, states: Tensor, gates: Tensor
) -> None:
    """Takes in a window, which began from h. `states` and `gates` are what `gru_step` wrote in it."""
    shape, width = first.shape, h.shape[-1]
    if (
        _has_kernels()
        and _fit(h, trace)
        and fits(torch.bool, (len(h), *shape[1:2], h.shape[1]), first)
        and tokens.is_plain((*shape, tokens.index.shape[-1]))
        and all(fits(torch.float32, (*shape, n * width), own) for n, own in ((1, states), (4, gates)))
    ):
        return _advance(trace, h, tokens, first, states, gates)
    _, z, n, _ = gates.chunk(4, dim=-1)
    goes_on = ~first[..., None]
    before = torch.cat([h[:, None], states[:, :-1]], dim=1) * goes_on
    # The share of the state before each step, and after the last, that lasts to the window's end.
    kept = torch.cat([z * goes_on, torch.ones_like(h)[:, None]], dim=1).flip(1).cumprod(1).flip(1)
    kept, local = kept.tile(2), torch.cat([(before - n) * z * (1 - z), (1 - z) * (1 - n * n)], dim=-1)
    inputs = tokens.dense(trace.used.shape[-1])
    trace.slopes.mul_(kept[:, 0, :, None]).add_(torch.einsum("stli,stlw->sliw", inputs, kept[:, 1:] * local))
    is_last_episode = first.flip(1).cumsum(1).flip(1) == first
    trace.used.logical_and_(goes_on.all(1)).logical_or_((is_last_episode[..., None] & (inputs != 0)).any(1))
    return None


def _fit(h: Tensor, trace: Eligibility) -> bool:
    shape = (*h.shape[:2], trace.used.shape[-1])
    return (
        h.ndim == 3
        and fits(torch.float32, h.shape, h)
        and fits(torch.bool, shape, trace.used)
        and fits(torch.float32, (*shape, 2 * h.shape[2]), trace.slopes)
    )


class _Connect(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, weight: Tensor, trace: Eligibility) -> Tensor:
        ctx.trace, ctx.shape = trace, weight.shape
        return h.detach()

    @staticmethod
    def backward(ctx: Any, d_h: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        check_first_order()
        d_weight = torch.empty(ctx.shape)
        _backward(ctx.trace, d_h.contiguous(), d_weight)
        return d_h, d_weight, None


@Kernel
def _backward(trace: Any, d_hs: Any, d_weights: Any) -> None:
    (_, lanes, width), inputs = d_hs.shape, d_weights.shape[1]
    for s in range(len(d_hs)):
        slopes, used, d_h = rows(trace[0], s), flat(trace[1], s), rows(d_hs, s)
        flat(d_weights, s)[:] = 0
        for gate in range(2):
            to = rows(d_weights, s)[:, (1 + gate) * width : (2 + gate) * width]
            for row in range(lanes * inputs):
                if used[row]:
                    lane, i = divmod(row, inputs)
                    for j in range(0, width, WIDTH):
                        store(
                            to,
                            i,
                            j,
                            load(to, i, j) + load(d_h, lane, j) * load(slopes, row, gate * width + j),
                        )


@Kernel
def _advance(trace: Any, initial: Any, tokens: Any, first: Any, states: Any, gates: Any) -> None:
    (_, lanes, width), length, inputs = initial.shape, first.shape[1], trace[1].shape[2]
    kept, local = on_heap(1, width), on_heap(length, 2 * width)
    for s in range(len(initial)):
        for lane in range(lanes):
            own = slice(lane * inputs, (lane + 1) * inputs)
            slopes, used, starts = rows(trace[0], s)[own], flat(trace[1], s)[own], first[s, :, lane]
            h = rows(initial, s)[lane : lane + 1]
            start = _go_back(
                h, rows(states, s)[lane::lanes], rows(gates, s)[lane::lanes], starts, kept, local
            )
            _fade(slopes, used, kept, not starts[start])
            steps = slice(start * lanes + lane, length * lanes, lanes)
            index, value = rows(tokens[0], s)[steps], rows(tokens[1], s)[steps]
            matrix.add_scatter(slopes, index, value, local[start:])
            _mark(used, index, value)


@helper
def _go_back(h: Any, states: Any, gates: Any, first: Any, kept: Any, local: Any) -> int:
    """Fills `local` from the window's end to the start of a lane's last episode, which it returns."""
    width = kept.shape[1]
    of_z, of_n = local[:, :width], local[:, width:]
    for j in range(0, width, WIDTH):
        store(kept, 0, j, 1)
    for t in range(len(first) - 1, -1, -1):
        goes_on = np.float32(not first[t])
        for j in range(0, width, WIDTH):
            z, n, share = load(gates, t, width + j), load(gates, t, 2 * width + j), load(kept, 0, j)
            prefetch(gates, t - _AHEAD, width + j)
            prefetch(gates, t - _AHEAD, 2 * width + j)
            prefetch(states, t - _AHEAD, j)
            before = goes_on * (load(states, t - 1, j) if t else load(h, 0, j))
            store(of_z, t, j, share * (1 - z) * z * (before - n))
            store(of_n, t, j, share * (1 - z) * (1 - n * n))
            store(kept, 0, j, share * z * goes_on)
        if first[t]:
            return t
    return 0


@helper
def _fade(slopes: Any, used: Any, kept: Any, goes_on: bool) -> None:
    width = kept.shape[1]
    for i in range(len(used)):
        if used[i]:
            used[i] = goes_on
            for half in (slopes[:, :width], slopes[:, width:]):
                for j in range(0, width, WIDTH):
                    store(half, i, j, load(half, i, j) * load(kept, 0, j))


@helper
def _mark(used: Any, index: Any, value: Any) -> None:
    for t in range(len(index)):
        for k in range(index.shape[1]):
            if value[t, k] != 0:
                used[index[t, k]] = True
