"""Kernels for `representations/lstm.py`, whose `forward` is their definition."""

from typing import Any

import numpy as np

from crax.ops import matrix
from crax.ops.gru import blocks, carry_over
from crax.ops.kernel import Kernel, helper
from crax.ops.simd import WIDTH, flat, load, on_heap, rows, sigmoid, store, tanh


@Kernel
def forward(
    weights: Any, initial: Any, tokens: Any, first: Any, states: Any, features: Any, gates: Any
) -> None:
    w_x, b_x, w_h = weights
    lanes, width = initial.shape[1], features.shape[2]
    before = matrix.scratch(lanes, 2 * width)
    for s in range(len(initial)):
        state = rows(initial, s)
        for top in range(0, states.shape[1], lanes):
            carry_over(before, state, flat(first, s)[top:])
            state, gate = rows(states, s)[top : top + lanes], rows(gates, s)[top : top + lanes]
            matrix.product(gate, before[:, :width], rows(w_h, s), rows(b_x, s))
            matrix.lookup(gate, rows(tokens[0], s)[top:], rows(tokens[1], s)[top:], rows(w_x, s), gate)
            _gate(gate, before[:, width:], state, rows(features, s)[top:])


@helper
def _gate(gates: Any, before: Any, state: Any, features: Any) -> None:
    """`gates` come in as sums, and leave as the gates themselves."""
    width = features.shape[1]
    (takes, keeps, news, shows), hs, cells = blocks(gates, width), state[:, :width], state[:, width:]
    for gate in (takes, keeps, shows):
        for i in range(len(state)):
            for j in range(0, width, WIDTH):
                store(gate, i, j, sigmoid(load(gate, i, j)))
    for i in range(len(state)):
        for j in range(0, width, WIDTH):
            new = tanh(load(news, i, j))
            store(news, i, j, new)
            store(cells, i, j, load(keeps, i, j) * load(before, i, j) + load(takes, i, j) * new)
    for i in range(len(state)):
        for j in range(0, width, WIDTH):
            h = load(shows, i, j) * tanh(load(cells, i, j))
            store(hs, i, j, h)
            store(features, i, j, h)


@Kernel
def backward(
    weights: Any, initial: Any, tokens: Any, first: Any, stepped: Any, d_features: Any, d_weights: Any
) -> None:
    (states, _, gates), lanes, (_, size, width) = stepped, initial.shape[1], d_features.shape
    before, d_gates = matrix.staggered(size, 2 * width), matrix.staggered(size, 4 * width)
    w_h_t, zero = matrix.staggered(4 * width, width), np.zeros((1, 4 * width), np.float32)
    d_state = on_heap(lanes, 2 * width)
    for s in range(len(initial)):
        matrix.transpose(w_h_t, rows(weights[2], s))
        carry_over(before[:lanes], rows(initial, s), flat(first, s))
        carry_over(before[lanes:], rows(states, s), flat(first, s)[lanes:])
        matrix.zeroed(d_state)
        for top in range(size - lanes, -1, -lanes):
            d_now, cells = d_gates[top : top + lanes], rows(states, s)[top:, width:]
            _ungate(
                rows(d_features, s)[top:], rows(gates, s)[top:], before[top:, width:], cells, d_state, d_now
            )
            matrix.product(d_state[:, :width], d_now, w_h_t, zero)
            carry_over(d_state, d_state, flat(first, s)[top:])
        matrix.add_scatter(
            matrix.zeroed(rows(d_weights[0], s)), rows(tokens[0], s), rows(tokens[1], s), d_gates
        )
        matrix.add_column_sums(matrix.zeroed(rows(d_weights[1], s)), d_gates)
        matrix.product(rows(d_weights[2], s), before[:, :width].T, d_gates, zero)


@helper
def _ungate(d_features: Any, gates: Any, before: Any, cells: Any, d_state: Any, d_gates: Any) -> None:
    """`d_state` comes in as the gradient from later steps. The cell's leaves as that for earlier ones."""
    width = d_features.shape[1]
    (takes, keeps, news, shows), to, d_cells = (
        blocks(gates, width),
        blocks(d_gates, width),
        d_state[:, width:],
    )
    for i in range(len(d_state)):
        for j in range(0, width, WIDTH):
            take, keep, new, show = load(takes, i, j), load(keeps, i, j), load(news, i, j), load(shows, i, j)
            d_h, squashed = load(d_state, i, j) + load(d_features, i, j), tanh(load(cells, i, j))
            d_cell = load(d_cells, i, j) + d_h * show * (1 - squashed * squashed)
            store(d_cells, i, j, d_cell * keep)
            store(to[0], i, j, d_cell * new * take * (1 - take))
            store(to[1], i, j, d_cell * load(before, i, j) * keep * (1 - keep))
            store(to[2], i, j, d_cell * take * (1 - new * new))
            store(to[3], i, j, d_h * squashed * show * (1 - show))


KERNELS = forward, backward
