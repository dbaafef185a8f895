"""One step of the exact Bayes filter, on sparse beliefs."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from crax.ops.kernel import Kernel, has_kernel
from crax.ops.simd import flat, rows
from crax.ops.sparse import Sparse
from crax.ops.transition import first_above


class Likelihoods(NamedTuple):
    """Pr(s′, o | s, a) in rows of outcomes, sorted by o. The rows that end an episode are empty."""

    offsets: Tensor  # [states · actions + 1]
    successor: Tensor  # [outcomes]
    observed: Tensor  # [outcomes]: the observation's index in a token
    probability: Tensor  # [outcomes]
    slot: Tensor  # [states]: the entry that holds a state, in any belief
    start_index: Tensor  # [entries]
    start_value: Tensor  # [entries]


def bayes_update(
    model: Likelihoods, longest: int, belief: Sparse, token: Tensor, first: Tensor, out: Sparse
) -> None:
    """b′(s′) ∝ Σ_s b(s) Pr(s′, o | s, a), or the start distribution where `first` is set.

    belief, out: [seeds, lanes, entries]; token: [seeds, lanes, 2], holding (a, o); `longest` bounds the rows.
    """
    n_actions = (len(model.offsets) - 1) // len(model.slot)
    if has_kernel(first):
        _update(model, n_actions, belief, token, first, out)
        return
    row = belief.index * n_actions + token[..., :1].masked_fill(first[..., None], 0)
    outcome = model.offsets[row, None] + torch.arange(longest, device=row.device)
    inside = (outcome < model.offsets[row + 1, None]).flatten(2)
    outcome = outcome.flatten(2) * inside
    fits = inside & (model.observed[outcome] == token[..., 1:])
    mass = belief.value.repeat_interleave(longest, dim=-1) * model.probability[outcome] * fits
    state = model.successor[outcome] * (mass > 0)
    index = torch.zeros_like(belief.index).scatter_reduce(-1, model.slot[state], state, "amax")
    value = torch.zeros_like(belief.value).scatter_add(-1, model.slot[state], mass)
    value = value / value.sum(-1, keepdim=True).clamp(min=1e-37)
    out.index.copy_(torch.where(first[..., None], model.start_index, index))
    out.value.copy_(torch.where(first[..., None], model.start_value, value))


@Kernel
def _update(model: Any, n_actions: int, belief: Any, tokens: Any, first: Any, out: Any) -> None:
    offsets, successor, observed, probability, slot, start_index, start_value = model
    for s in range(len(first)):
        states, masses, token = rows(belief[0], s), rows(belief[1], s), rows(tokens, s)
        for i in range(len(states)):
            index, value, evidence = rows(out[0], s)[i], rows(out[1], s)[i], 0.0
            if flat(first, s)[i]:
                for k in range(len(index)):
                    index[k], value[k] = start_index[k], start_value[k]
                continue
            index[:], value[:] = 0, 0
            for k in range(len(index)):
                if masses[i, k] > 0:
                    row = states[i, k] * n_actions + token[i, 0]
                    n, end = offsets[row], offsets[row + 1]
                    n = first_above(observed, n, end, token[i, 1] - 1)
                    while n < end and observed[n] == token[i, 1]:
                        mass = masses[i, k] * probability[n]
                        index[slot[successor[n]]] = successor[n]
                        value[slot[successor[n]]] += mass
                        evidence, n = evidence + mass, n + 1
            for k in range(len(index)):
                value[k] /= max(evidence, 1e-37)
