"""Kernels for `representations/lru.py`, whose `forward` is their definition.

The last of the weights is what `LRU.coefficients` gives. What is kept of a step is u's two parts, the sum
under the tanh, the gate, and the inverse of that sum's standard deviation.
"""

from typing import Any

import numpy as np

from crax.ops import matrix
from crax.ops.gru import carry_over
from crax.ops.kernel import Kernel, helper, inline
from crax.ops.simd import WIDTH, flat, load, load_or, on_heap, rows, sigmoid, store, tanh, total

EPS = 1e-5  # nn.LayerNorm's


@Kernel
def forward(
    weights: Any, initial: Any, tokens: Any, first: Any, states: Any, features: Any, kept: Any
) -> None:
    w_x, b_x, w_out, coefficients = weights
    lanes, width = initial.shape[1], features.shape[2]
    before = matrix.scratch(lanes, 2 * width)
    for s in range(len(initial)):
        state = rows(initial, s)
        for top in range(0, states.shape[1], lanes):
            carry_over(before, state, flat(first, s)[top:])
            state, own = rows(states, s)[top : top + lanes], rows(kept, s)[top : top + lanes]
            inputs, sums = own[:, : 4 * width], own[:, 2 * width : 3 * width]
            index, value = rows(tokens[0], s)[top:], rows(tokens[1], s)[top:]
            matrix.lookup(inputs, index, value, rows(w_x, s), rows(b_x, s))
            _turn(state, before, own, rows(coefficients, s))
            matrix.product(sums, state, rows(w_out, s), sums)
            _squash(rows(features, s)[top:], sums, own[:, 4 * width])


@helper
def _turn(state: Any, before: Any, u: Any, coefficients: Any) -> None:
    width = coefficients.shape[1]
    reals, imaginaries, gates = state[:, :width], state[:, width:], u[:, 3 * width : 4 * width]
    for j in range(0, width, WIDTH):
        cos, sin, gain = load(coefficients, 0, j), load(coefficients, 1, j), load(coefficients, 2, j)
        for i in range(len(state)):
            real, imaginary = load(before, i, j), load(before, i, width + j)
            gate = sigmoid(load(gates, i, j))
            store(gates, i, j, gate)
            store(reals, i, j, cos * real - sin * imaginary + gain * gate * load(u, i, j))
            store(imaginaries, i, j, sin * real + cos * imaginary + gain * gate * load(u, i, width + j))


@inline
def _mean(x: Any, i: int) -> Any:
    running = load(x, i, 0)
    for j in range(WIDTH, x.shape[1], WIDTH):
        running += load(x, i, j)
    return total(running) / np.float32(x.shape[1])


@helper
def _squash(features: Any, sums: Any, inverses: Any) -> None:
    """Normalises `sums` in place."""
    width = sums.shape[1]
    for i in range(len(sums)):
        mean, squares = _mean(sums, i), np.float32(0)
        for j in range(0, width, WIDTH):
            centred = load_or(sums, i, j, mean) - mean
            squares += total(centred * centred)
        inverses[i] = 1 / np.sqrt(squares / width + EPS)
        for j in range(0, width, WIDTH):
            store(sums, i, j, (load(sums, i, j) - mean) * inverses[i])
    for i in range(len(sums)):
        for j in range(0, width, WIDTH):
            store(features, i, j, tanh(load(sums, i, j)))


@Kernel
def backward(
    weights: Any, initial: Any, tokens: Any, first: Any, stepped: Any, d_features: Any, d_weights: Any
) -> None:
    (states, features, kept), lanes, (_, size, width) = stepped, initial.shape[1], d_features.shape
    d_inputs, d_states = on_heap(size, 4 * width), on_heap(size, 2 * width)
    before, later = on_heap(lanes, 2 * width), on_heap(lanes, 2 * width)
    w_out_t, zero = on_heap(width, 2 * width), np.zeros((1, 2 * width), np.float32)
    d_sums = d_inputs[:, 2 * width : 3 * width]
    for s in range(len(initial)):
        own, d_coefficients = rows(kept, s), matrix.zeroed(rows(d_weights[3], s))
        _unsquash(
            d_sums, rows(d_features, s), rows(features, s), own[:, 2 * width : 3 * width], own[:, 4 * width]
        )
        matrix.transpose(w_out_t, rows(weights[2], s))
        matrix.product(d_states, d_sums, w_out_t, zero)
        matrix.product(rows(d_weights[2], s), rows(states, s).T, d_sums, zero)
        matrix.zeroed(later)
        for top in range(size - lanes, -1, -lanes):
            carry_over(
                before, rows(states, s)[top - lanes :] if top else rows(initial, s), flat(first, s)[top:]
            )
            _unturn(
                d_states[top:], later, before, own[top:], rows(weights[3], s), d_inputs[top:], d_coefficients
            )
            carry_over(later, later, flat(first, s)[top:])
        matrix.add_scatter(
            matrix.zeroed(rows(d_weights[0], s)), rows(tokens[0], s), rows(tokens[1], s), d_inputs
        )
        matrix.add_column_sums(matrix.zeroed(rows(d_weights[1], s)), d_inputs)


@helper
def _unsquash(d_sums: Any, d_features: Any, features: Any, normalised: Any, inverses: Any) -> None:
    width = d_sums.shape[1]
    for i in range(len(d_sums)):
        along = np.float32(0)
        for j in range(0, width, WIDTH):
            d = load(d_features, i, j) * (1 - load(features, i, j) * load(features, i, j))
            store(d_sums, i, j, d)
            along += total(d * load(normalised, i, j))
        mean = _mean(d_sums, i)
        for j in range(0, width, WIDTH):
            store(
                d_sums,
                i,
                j,
                (load(d_sums, i, j) - mean - load(normalised, i, j) * (along / width)) * inverses[i],
            )


@helper
def _unturn(d_state: Any, later: Any, before: Any, u: Any, coefficients: Any, d_u: Any, d_own: Any) -> None:
    """`later` comes in as the gradient from later steps, and leaves as that for earlier ones."""
    width = coefficients.shape[1]
    halves = later[:, :width], later[:, width:], d_u[:, :width], d_u[:, width : 2 * width]
    d_gates = d_u[:, 3 * width :]
    for j in range(0, width, WIDTH):
        cos, sin, gain = load(coefficients, 0, j), load(coefficients, 1, j), load(coefficients, 2, j)
        d_cos, d_sin, d_gain = load(d_own, 0, j), load(d_own, 1, j), load(d_own, 2, j)
        for i in range(len(later)):
            a, b = (
                load(d_state, i, j) + load(halves[0], i, j),
                load(d_state, i, width + j) + load(halves[1], i, j),
            )
            real, imaginary = load(before, i, j), load(before, i, width + j)
            d_cos, d_sin = d_cos + a * real + b * imaginary, d_sin + b * real - a * imaginary
            gate = load(u, i, 3 * width + j)
            along = gate * (a * load(u, i, j) + b * load(u, i, width + j))
            d_gain = d_gain + along
            store(d_gates, i, j, gain * along * (1 - gate))
            store(halves[0], i, j, cos * a + sin * b)
            store(halves[1], i, j, cos * b - sin * a)
            store(halves[2], i, j, gain * gate * a)
            store(halves[3], i, j, gain * gate * b)
        store(d_own, 0, j, d_cos)
        store(d_own, 1, j, d_sin)
        store(d_own, 2, j, d_gain)


KERNELS = forward, backward
