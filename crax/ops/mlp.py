"""A perceptron with one hidden layer, on any mix of dense and sparse inputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from crax.ops import matrix
from crax.ops.kernel import Definitions, Kernel, check_first_order, fits, helper
from crax.ops.passes import PASSES
from crax.ops.simd import LONG, count_bits, flat, gate, load_long, nonzero_bits, rows, store
from crax.ops.sparse import Sparse

_NARROW = 16  # fewer outputs than this are quicker as dot products
_has_kernels = Definitions(lambda: [(globals(), "mlp"), (Sparse, "dense")])


class MLPWeights(NamedTuple):
    hidden: Tensor  # [seeds, inputs, width]: rows for the dense inputs in order, then the sparse one
    hidden_bias: Tensor  # [seeds, width]
    output: Tensor  # [seeds, outputs, width]
    output_bias: Tensor  # [seeds, outputs]


def affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """[seeds, ..., inputs] → [seeds, ..., outputs]"""
    return torch.baddbmm(bias[:, None], x.flatten(1, -2), weight).unflatten(1, x.shape[1:-1])


def mlp_definition(
    weights: MLPWeights, dense: Sequence[Tensor], sparse: Sparse | None, chosen: Tensor | None = None
) -> Tensor:
    rest = weights.hidden.shape[1] - sum(x.shape[-1] for x in dense)
    x = torch.cat([*dense, sparse.dense(rest)] if sparse else [*dense], dim=-1)
    hidden = affine(x, weights.hidden, weights.hidden_bias).relu()
    out = affine(hidden, weights.output.mT, weights.output_bias)
    return out if chosen is None else out.gather(-1, chosen)


def mlp(
    weights: MLPWeights, dense: Sequence[Tensor], sparse: Sparse | None, chosen: Tensor | None = None
) -> Tensor:
    """Inputs [seeds, ..., n] → [seeds, ..., outputs], or only the outputs in `chosen` [seeds, ..., k]."""
    if not (_has_kernels() and _fit(weights, dense, sparse, chosen)):
        return mlp_definition(weights, dense, sparse, chosen)
    inputs = *dense, *(sparse or ())
    shape, (_, outputs, width) = inputs[0].shape[:-1], weights.output.shape
    passes = PASSES.get() if chosen is None else None
    # The outputs are copied both ways, as a caller may write to them.
    if passes and (kept := passes.kept(weights, inputs)):
        hidden, out = kept[0], kept[1].clone()
    else:
        room = passes.room(weights, inputs, width, outputs) if passes else ()
        hidden = room[0] if room else torch.empty((*shape, width) if torch.is_grad_enabled() else (0, 1, 1))
        out = torch.empty(*shape, outputs if chosen is None else chosen.shape[-1])
        _forward(weights, tuple(dense) or None, sparse, chosen, hidden, out)
        if room:
            room[1].copy_(out)
    return _MLP.apply((sparse, chosen, hidden, out), *weights, *dense) if torch.is_grad_enabled() else out


def _fit(weights: MLPWeights, dense: Sequence[Tensor], sparse: Sparse | None, chosen: Tensor | None) -> bool:
    (seeds, rest, width), outputs = weights.hidden.shape, weights.output.shape[1]
    shape = (seeds, *(dense[0] if dense else sparse.value).shape[1:-1])  # type: ignore[union-attr]
    for x in dense:
        rest -= x.shape[-1]
        if not fits(torch.float32, (*shape, x.shape[-1]), x):
            return False
    return (
        len(shape) > 1
        and (rest > 0 and sparse.is_plain((*shape, sparse.index.shape[-1])) if sparse else rest == 0)
        and (chosen is None or fits(torch.long, (*shape, chosen.shape[-1]), chosen))
        and fits(torch.float32, weights.hidden.shape, weights.hidden)
        and fits(torch.float32, (seeds, width), weights.hidden_bias)
        and fits(torch.float32, (seeds, outputs, width), weights.output)
        and fits(torch.float32, (seeds, outputs), weights.output_bias)
    )


class _MLP(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, constants: tuple[Any, ...], *tensors: Tensor) -> Tensor:
        *ctx.indices, hidden, out = constants
        ctx.save_for_backward(hidden, *tensors)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        check_first_order()
        hidden, *tensors = ctx.saved_tensors
        weights, dense, wanted = tuple(tensors[:4]), tuple(tensors[4:]), ctx.needs_input_grad[5:]
        d_weights = tuple(torch.empty(weight.shape) for weight in weights)
        d_dense = tuple(torch.empty(x.shape) for x in dense)
        inputs = (dense, d_dense, wanted) if dense else None
        _backward(weights, inputs, *ctx.indices, hidden, d_out.contiguous(), d_weights)
        return None, *d_weights, *(d if want else None for d, want in zip(d_dense, wanted, strict=True))


@Kernel
def _forward(weights: Any, dense: Any, sparse: Any, chosen: Any, kept: Any, out: Any) -> None:
    w1, b1, w2, b2 = weights
    _, outputs, width = w2.shape
    scratch = matrix.scratch(out.shape[1], width)
    w2_t = matrix.padded(width * (chosen is None and outputs >= _NARROW), outputs)
    for s in range(len(out)):
        hidden, start, top = rows(kept, s) if len(kept) else scratch, rows(b1, s), 0
        if dense is not None:
            for x in dense:
                matrix.product(hidden, rows(x, s), rows(w1, s)[top : top + x.shape[2]], start)
                start, top = hidden, top + x.shape[2]
        if sparse is not None:
            matrix.lookup(hidden, rows(sparse[0], s), rows(sparse[1], s), rows(w1, s)[top:], start)
        _rectify(hidden)
        if chosen is not None:
            matrix.add_looked_up_dots(matrix.zeroed(rows(out, s)), hidden, rows(chosen, s), rows(w2, s))
            for n, output in enumerate(flat(chosen, s)):
                flat(out, s)[n] += flat(b2, s)[output]
        elif outputs < _NARROW:
            matrix.dots(rows(out, s), hidden, rows(w2, s), rows(b2, s))
        else:
            matrix.transpose(w2_t, rows(w2, s))
            matrix.product(rows(out, s), hidden, w2_t, rows(b2, s))


@Kernel
def _backward(
    weights: Any, inputs: Any, sparse: Any, chosen: Any, kept: Any, d_outs: Any, d_weights: Any
) -> None:
    w1, _, w2, _ = weights
    _, size, width = w1.shape
    d_hidden, zero = matrix.staggered(kept.shape[1], width), np.zeros((1, max(size, width)), np.float32)
    bits, bits_t = matrix.blank_bits(kept.shape[1], width), matrix.blank_bits(width, kept.shape[1])
    for s in range(len(kept)):
        hidden, d_out, d_w1, top = rows(kept, s), rows(d_outs, s), rows(d_weights[0], s), 0
        d_w2, d_b2 = rows(d_weights[2], s), matrix.zeroed(rows(d_weights[3], s))
        if chosen is None:
            matrix.product(d_w2, d_out.T, hidden, zero)
            matrix.add_column_sums(d_b2, d_out)
            matrix.product(d_hidden, d_out, rows(w2, s), zero)
        else:
            matrix.add_scatter(matrix.zeroed(d_w2), rows(chosen, s), d_out, hidden)
            for n, output in enumerate(flat(chosen, s)):
                d_b2[0, output] += flat(d_outs, s)[n]
            matrix.lookup(d_hidden, rows(chosen, s), d_out, rows(w2, s), zero)
        active = _let_back(d_hidden, hidden, rows(d_weights[1], s), bits)  # a trained ReLU is mostly off
        if inputs is not None:
            dense, d_dense, wanted = inputs
            if matrix.skipping_pays(active, LONG):  # or it pays for no width
                matrix.transpose_bits(bits_t, bits)
            for n in range(len(dense)):
                x = rows(dense[n], s)
                own, skips = slice(top, top + x.shape[1]), matrix.skipping_pays(active, x.shape[1])
                turned = matrix.padded(width, x.shape[1])  # the weights' gradient, and then the weights
                if skips:
                    matrix.sparse_product(turned[:, : x.shape[1]], d_hidden.T, bits_t, x, zero)
                    matrix.transpose(d_w1[own], turned[:, : x.shape[1]])
                else:
                    matrix.product(d_w1[own], x.T, d_hidden, zero)
                if wanted[n]:
                    matrix.transpose(turned, rows(w1, s)[own])
                    if skips:
                        matrix.sparse_product(rows(d_dense[n], s), d_hidden, bits, turned, zero)
                    else:
                        matrix.product(rows(d_dense[n], s), d_hidden, turned, zero)
                top += x.shape[1]
        if sparse is not None:
            matrix.add_scatter(matrix.zeroed(d_w1[top:]), rows(sparse[0], s), rows(sparse[1], s), d_hidden)


@helper
def _rectify(hidden: Any) -> None:
    for j in range(0, hidden.shape[1], LONG):
        for i in range(len(hidden)):
            store(hidden, i, j, gate(load_long(hidden, i, j), load_long(hidden, i, j)))


@helper
def _let_back(d_hidden: Any, hidden: Any, d_bias: Any, bits: Any) -> float:
    """Keeps the gradient where a unit is on, and sums it. Returns the share that `bits` marks as not 0."""
    count = 0
    for j in range(0, d_hidden.shape[1], LONG):
        running = gate(0, load_long(hidden, 0, j))
        for i in range(len(d_hidden)):
            d = gate(load_long(d_hidden, i, j), load_long(hidden, i, j))
            store(d_hidden, i, j, d)
            bits[j // LONG, i] = own = nonzero_bits(d)
            running, count = running + d, count + count_bits(own)
        store(d_bias, 0, j, running)
    return count / d_hidden.size
