"""A GRU on sparse inputs, with torch.nn.GRU's equations and order of gates (r, z, n)."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from crax.ops import matrix
from crax.ops.kernel import Definitions, Kernel, check_first_order, fits, helper, pasted
from crax.ops.mlp import affine
from crax.ops.simd import WIDTH, flat, load, on_heap, prefetch, rows, sigmoid, store, tanh
from crax.ops.sparse import Sparse

_has_kernels = Definitions(lambda: [(globals(), "gru_step", "gru_unroll"), (Sparse, "dense")])


class GRUWeights(NamedTuple):
    input: Tensor  # [seeds, inputs, 3 · width]
    input_bias: Tensor  # [seeds, 3 · width]
    hidden: Tensor  # [seeds, width, 3 · width]
    hidden_bias: Tensor  # [seeds, 3 · width]


def gru_definition(
    weights: GRUWeights, h: Tensor, tokens: Sparse, first: Tensor, gates: Tensor | None = None
) -> Tensor:
    """`gates` gets those of the last step."""
    inputs = affine(tokens.dense(weights.input.shape[1]), weights.input, weights.input_bias)
    states = []
    for from_x, restart in zip(inputs.unbind(1), first.unbind(1), strict=True):
        h = h.masked_fill(restart[..., None], 0)
        x_r, x_z, x_n = from_x.chunk(3, dim=-1)
        h_r, h_z, h_n = affine(h, weights.hidden, weights.hidden_bias).chunk(3, dim=-1)
        r, z = torch.sigmoid(x_r + h_r), torch.sigmoid(x_z + h_z)
        n = torch.tanh(x_n + r * h_n)
        h = (1 - z) * n + z * h
        states.append(h)
    if gates is not None:
        gates.copy_(torch.cat([r, z, n, h_n], dim=-1))
    return torch.stack(states, dim=1)


def gru_step(weights: GRUWeights, h: Tensor, token: Sparse, first: Tensor, out: tuple[Tensor, ...]) -> None:
    """One step, without gradients. h: [seeds, lanes, width]; it counts as zero where `first` is set.

    `out` gets the next h, and the gates [seeds, lanes, 4 · width] that `gru_unroll` can reuse.
    """
    if _has_kernels() and first.ndim == 2 and _fit(weights, h, token, first, out):
        _forward(weights, h, token, first, *out)
    else:
        window = Sparse(token.index[:, None], token.value[:, None])
        out[0].copy_(gru_definition(weights, h, window, first[:, None], out[1])[:, 0])


def gru_unroll(
    weights: GRUWeights, h: Tensor, tokens: Sparse, first: Tensor, stepped: tuple[Tensor, ...] | None
) -> Tensor:
    """Every h of a window, [seeds, time, lanes, width], with gradients for the weights, h and the tokens.

    `stepped` is what `gru_step` wrote for this window with these weights, and spares the forward pass.
    """
    plain = Sparse(tokens.index, tokens.value.detach())
    if stepped is not None and not h.is_cpu and _has_kernels():
        return gru_in_parallel(weights, h, tokens, first, *stepped)
    if not (_has_kernels() and first.ndim == 3 and _fit(weights, h, plain, first, stepped)):
        return gru_definition(weights, h, tokens, first)
    if stepped is None:
        stepped = torch.empty(*first.shape, h.shape[-1]), torch.empty(*first.shape, 4 * h.shape[-1])
        _forward(weights, h, plain, first, *stepped)
    return _Unroll.apply((h.detach(), plain, first, *stepped), h, tokens.value, *weights)


def gru_in_parallel(
    weights: GRUWeights, h: Tensor, tokens: Sparse, first: Tensor, states: Tensor, gates: Tensor
) -> Tensor:
    """For a GPU. Acting has left every step's state, so the steps can be taken again side by side."""
    before = torch.cat([h[:, None], states[:, :-1]], dim=1)
    index, value, restart = (part.flatten(1, 2)[:, None] for part in (*tokens, first))
    again = gru_definition(weights, before.flatten(1, 2), Sparse(index, value), restart).view_as(states)
    return _ThroughTime.apply(again, before, first, gates, weights.hidden)


class _ThroughTime(torch.autograd.Function):
    """Adds to each state's gradient that which comes back from the next state."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, *window: Tensor) -> Tensor:
        ctx.save_for_backward(*window)
        return states.view_as(states)

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        check_first_order()
        before, first, gates, hidden = ctx.saved_tensors
        r, z, n, h_n = gates.chunk(4, dim=-1)
        to_n, goes_on = (1 - z) * (1 - n * n), ~first[..., None]
        slopes = torch.cat([to_n * h_n * r * (1 - r), (before - n) * z * (1 - z), to_n * r], dim=-1)
        d = d_states.clone(memory_format=torch.contiguous_format)
        for t in range(d.shape[1] - 1, 0, -1):
            through_gates = (d[:, t].tile(3) * slopes[:, t]).bmm(hidden.mT)
            d[:, t - 1].add_((d[:, t] * z[:, t] + through_gates) * goes_on[:, t])
        return d, None, None, None, None


def _fit(
    weights: GRUWeights, h: Tensor, tokens: Sparse, first: Tensor, out: tuple[Tensor, ...] | None
) -> bool:
    shape, width = first.shape, h.shape[-1]
    seeds, gates = shape[0], 3 * width
    return (
        fits(torch.bool, shape, first)
        and fits(torch.float32, (seeds, shape[-1], width), h)
        and tokens.is_plain((*shape, tokens.index.shape[-1]))
        and fits(torch.float32, (seeds, weights.input.shape[1], gates), weights.input)
        and fits(torch.float32, (seeds, width, gates), weights.hidden)
        and fits(torch.float32, (seeds, gates), weights.input_bias, weights.hidden_bias)
        and (
            out is None or all(fits(torch.float32, (*shape, n * width), out[k]) for k, n in enumerate((1, 4)))
        )
    )


class _Unroll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, window: tuple[Any, ...], h: Tensor, values: Tensor, *weights: Tensor) -> Tensor:
        ctx.window = window
        ctx.save_for_backward(*weights)
        return window[3].detach()

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        check_first_order()
        d_weights = tuple(torch.empty(weight.shape) for weight in ctx.saved_tensors)
        d_h, wanted = torch.empty(ctx.window[0].shape), ctx.needs_input_grad[2]
        d_values = torch.empty(ctx.window[1].value.shape if wanted else (0, 1, 1))
        _backward(ctx.saved_tensors, *ctx.window, d_states.contiguous(), (d_h, d_values), d_weights)
        return None, d_h, d_values if wanted else None, *d_weights


@helper
def carry_over(to: Any, h: Any, first: Any) -> None:
    for i in range(len(to)):
        for j in range(0, to.shape[1], WIDTH):
            store(to, i, j, load(h, i, j) * np.float32(not first[i]))


@pasted
def blocks(a: Any, width: int) -> Any:
    """The columns of each gate. A vector stored in one does not run over into the next."""
    return a[:, :width], a[:, width : 2 * width], a[:, 2 * width : 3 * width], a[:, 3 * width :]


@Kernel
def _forward(weights: Any, initial: Any, tokens: Any, first: Any, states: Any, gates: Any) -> None:
    w_x, b_x, w_h, b_h = weights
    _, lanes, width = initial.shape
    before, from_x = matrix.scratch(lanes, width), matrix.scratch(lanes, 3 * width)
    for s in range(len(initial)):
        h = rows(initial, s)
        for top in range(0, states.shape[1], lanes):
            carry_over(before, h, flat(first, s)[top:])
            index, value = rows(tokens[0], s)[top:], rows(tokens[1], s)[top:]
            matrix.lookup(from_x, index, value, rows(w_x, s), rows(b_x, s))
            h, own = rows(states, s)[top : top + lanes], rows(gates, s)[top : top + lanes]
            matrix.product(own[:, : 3 * width], before, rows(w_h, s), rows(b_h, s))
            _gate(from_x, before, h, own, (rows(states, s + 1)[top:], rows(gates, s + 1)[top:]))


@helper
def _gate(from_x: Any, before: Any, h: Any, gates: Any, ahead: Any) -> None:
    """`gates` come in with h's part of each sum. `ahead` is where the next seed will write, which is cold."""
    width = h.shape[1]
    r_and_z, (rs, zs, ns, h_ns) = gates[:, : 2 * width], blocks(gates, width)
    # Short loops, as one long chain of dependent steps would leave the processor waiting.
    for i in range(len(h)):
        for j in range(0, 2 * width, WIDTH):
            prefetch(ahead[1], i, j)
            store(r_and_z, i, j, sigmoid(load(from_x, i, j) + load(r_and_z, i, j)))
    for i in range(len(h)):
        for j in range(0, width, WIDTH):
            prefetch(ahead[1], i, 2 * width + j)
            prefetch(ahead[1], i, 3 * width + j)
            h_n = load(ns, i, j)
            store(h_ns, i, j, h_n)
            store(ns, i, j, tanh(load(from_x, i, 2 * width + j) + load(rs, i, j) * h_n))
    for i in range(len(h)):
        for j in range(0, width, WIDTH):
            n = load(ns, i, j)
            prefetch(ahead[0], i, j)
            store(h, i, j, n + load(zs, i, j) * (load(before, i, j) - n))


@Kernel
def _backward(
    weights: Any,
    initial: Any,
    tokens: Any,
    first: Any,
    states: Any,
    gates: Any,
    d_states: Any,
    d_inputs: Any,
    d_weights: Any,
) -> None:
    (w_x, _, w_h, _), (d_initial, d_values) = weights, d_inputs
    _, lanes, width = initial.shape
    size = states.shape[1]
    before, d_from_h = matrix.staggered(size, width), matrix.staggered(size, 3 * width)
    d_n, edge = on_heap(lanes, width), 2 * width
    w_h_t, zero = matrix.staggered(3 * width, width), np.zeros((1, 3 * width), np.float32)
    for s in range(len(initial)):
        d_w_x, d_b_x = matrix.zeroed(rows(d_weights[0], s)), matrix.zeroed(rows(d_weights[1], s))
        matrix.transpose(w_h_t, rows(w_h, s))
        carry_over(before[:lanes], rows(initial, s), flat(first, s))
        carry_over(before[lanes:], rows(states, s), flat(first, s)[lanes:])
        d_h = matrix.zeroed(rows(d_initial, s))
        for top in range(size - lanes, -1, -lanes):
            d_now = d_from_h[top : top + lanes]
            _ungate(rows(d_states, s)[top:], rows(gates, s)[top:], before[top:], d_h, d_n, d_now)
            matrix.product(d_h, d_now, w_h_t, d_h)
            carry_over(d_h, d_h, flat(first, s)[top:])
            index, value = rows(tokens[0], s)[top:], rows(tokens[1], s)[top:]
            matrix.add_scatter(d_w_x[:, :edge], index, value, d_now[:, :edge])
            matrix.add_scatter(d_w_x[:, edge:], index, value, d_n[:, :width])
            matrix.add_column_sums(d_b_x[:, edge:], d_n[:, :width])
            if d_values.size:
                to = matrix.zeroed(rows(d_values, s)[top : top + lanes])
                matrix.add_looked_up_dots(to, d_now[:, :edge], index, rows(w_x, s)[:, :edge])
                matrix.add_looked_up_dots(to, d_n[:, :width], index, rows(w_x, s)[:, edge:])
        matrix.product(rows(d_weights[2], s), before.T, d_from_h, zero)
        matrix.add_column_sums(matrix.zeroed(rows(d_weights[3], s)), d_from_h)
        for j in range(edge):
            d_b_x[0, j] = flat(d_weights[3], s)[j]


@helper
def _ungate(d_state: Any, gates: Any, before: Any, d_h: Any, d_ns: Any, d_from_h: Any) -> None:
    """d_h comes in as the gradient from later steps, and leaves as the part that skips the gates.

    The input's part of each sum has the gradient that h's has, but for n, where it has `d_ns`.
    """
    width = d_h.shape[1]
    (rs, zs, ns, h_ns), to_h = blocks(gates, width), blocks(d_from_h, width)
    for i in range(len(d_h)):
        for j in range(0, width, WIDTH):
            r, z, n = load(rs, i, j), load(zs, i, j), load(ns, i, j)
            d = load(d_h, i, j) + load(d_state, i, j)
            for part in (rs, zs, ns, h_ns):
                prefetch(part, i - len(d_h), j)
            prefetch(d_state, i - len(d_h), j)
            d_n = d * (1 - z) * (1 - n * n)
            d_z = d * (load(before, i, j) - n) * z * (1 - z)
            d_r = d_n * load(h_ns, i, j) * r * (1 - r)
            store(d_h, i, j, d * z)
            store(d_ns, i, j, d_n)
            store(to_h[0], i, j, d_r)
            store(to_h[1], i, j, d_z)
            store(to_h[2], i, j, d_n * r)
