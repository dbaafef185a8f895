"""One step of the exact Bayes filter, on sparse beliefs."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, all_inside, check_inside, fits, inside
from crax.ops.simd import flat, rows
from crax.ops.sparse import Sparse
from crax.ops.transition import first_above

_has_kernels = Definitions(lambda: [(globals(), "bayes_update")])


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
    if _has_kernels() and _fit(model, belief, token, first, out):
        _update(model, n_actions, belief, token, first, out)
        return
    action = token[..., :1].masked_fill(first[..., None], 0)
    check_inside(action, n_actions)
    check_inside(belief.index, len(model.slot))
    row = belief.index * n_actions + action
    outcome = model.offsets[row, None] + torch.arange(longest, device=row.device)
    in_row = (outcome < model.offsets[row + 1, None]).flatten(2)
    outcome = outcome.flatten(2) * in_row
    agrees = in_row & (model.observed[outcome] == token[..., 1:])
    mass = belief.value.repeat_interleave(longest, dim=-1) * model.probability[outcome] * agrees
    state = model.successor[outcome] * (mass > 0)
    index = torch.zeros_like(belief.index).scatter_reduce(-1, model.slot[state], state, "amax")
    value = torch.zeros_like(belief.value).scatter_add(-1, model.slot[state], mass)
    value = value / value.sum(-1, keepdim=True).clamp(min=1e-37)
    out.index.copy_(torch.where(first[..., None], model.start_index, index))
    out.value.copy_(torch.where(first[..., None], model.start_value, value))


def _fit(model: Likelihoods, belief: Sparse, token: Tensor, first: Tensor, out: Sparse) -> bool:
    outcomes, entries = model.successor.shape[:1], model.start_index.shape[:1]
    return (
        first.ndim == 2
        and model.offsets.ndim == model.slot.ndim == 1
        and fits(torch.bool, first.shape, first)
        and fits(torch.long, (*first.shape, 2), token)
        and all(own.is_plain((*first.shape, *entries)) for own in (belief, out))
        and Sparse(model.start_index, model.start_value).is_plain(entries)
        and all(fits(torch.long, table.shape, table) for table in (model.offsets, model.slot))
        and fits(torch.long, outcomes, model.successor, model.observed)
        and fits(torch.float32, outcomes, model.probability)
    )


@Kernel
def _update(model: Any, n_actions: int, belief: Any, tokens: Any, first: Any, out: Any) -> None:
    offsets, successor, observed, probability, slot, start_index, start_value = model
    for s in range(len(first)):
        states, masses, token = rows(belief[0], s), rows(belief[1], s), rows(tokens, s)
        all_inside(states, len(slot))
        for i in range(len(states)):
            index, value, evidence = rows(out[0], s)[i], rows(out[1], s)[i], 0.0
            if flat(first, s)[i]:
                for k in range(len(index)):
                    index[k], value[k] = start_index[k], start_value[k]
                continue
            index[:], value[:], action = 0, 0, inside(token[i, 0], n_actions)
            for k in range(len(index)):
                if masses[i, k] > 0:
                    row = states[i, k] * n_actions + action
                    n, end = (
                        inside(offsets[row], len(observed) + 1),
                        inside(offsets[row + 1], len(observed) + 1),
                    )
                    n = first_above(observed, n, end, token[i, 1] - 1)
                    while n < end and observed[n] == token[i, 1]:
                        mass = masses[i, k] * probability[n]
                        entry = inside(slot[inside(successor[n], len(slot))], len(index))
                        index[entry] = successor[n]
                        value[entry] += mass
                        evidence, n = evidence + mass, n + 1
            for k in range(len(index)):
                value[k] /= max(evidence, 1e-37)
