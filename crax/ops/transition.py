"""One step of many copies of a finite POMDP."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, check_inside, fits, inline, inside
from crax.ops.random import draw, uniform
from crax.ops.simd import flat, rows

_has_kernels = Definitions(lambda: [(globals(), "transition")])


class Dynamics(NamedTuple):
    """Rows of outcomes to draw from: one for each (s, a), and a last one for an episode's first state."""

    offsets: Tensor  # [rows + 1]
    edges: Tensor  # [outcomes], float64: the row's number plus the cumulative probability within it
    successor: Tensor  # [outcomes]
    observed: Tensor  # [outcomes]: the observation's index in a token
    reward: Tensor  # [outcomes]
    terminal: Tensor  # [rows]


def draw_start(dynamics: Dynamics, u: Tensor) -> Tensor:
    return dynamics.successor[_outcome(dynamics, torch.full_like(u, len(dynamics.terminal) - 1).long(), u)]


def _outcome(dynamics: Dynamics, row: Tensor, u: Tensor) -> Tensor:
    return torch.searchsorted(dynamics.edges, row + u, right=True).minimum(dynamics.offsets[row + 1] - 1)


def transition(
    dynamics: Dynamics,
    n_actions: int,
    horizon: int,
    stream: Tensor,
    state: Tensor,  # [seeds, lanes], advanced in place
    age: Tensor,  # [seeds, lanes], likewise
    action: Tensor,  # [seeds, lanes]
    out: Any,  # an envs.base.Transition
) -> None:
    """Steps every lane, and starts a new episode in those that end or reach the horizon."""
    if _has_kernels() and _fit(dynamics, stream, state, age, action, out):
        _transition(
            dynamics, n_actions, horizon, stream, state, age, action, out[:5], out[5:] if out.state else None
        )
        return
    check_inside(action, n_actions)
    check_inside(state, (len(dynamics.terminal) - 1) // n_actions)
    u = uniform(stream, state.shape[1], 2)
    row = state * n_actions + action
    drawn, terminal = _outcome(dynamics, row, u[..., 0]), dynamics.terminal[row]
    done = terminal | (age == horizon - 1)
    for hidden, index in zip(filter(None, out[5:]), (state, dynamics.successor[drawn]), strict=False):
        hidden.index.copy_(index[..., None])
        hidden.value.fill_(1)
    state.copy_(torch.where(done, draw_start(dynamics, u[..., 1]), dynamics.successor[drawn]))
    age.add_(1).masked_fill_(done, 0)
    out.reward.copy_(dynamics.reward[drawn])
    out.terminal.copy_(terminal)
    out.done.copy_(done)
    torch.stack([action, dynamics.observed[drawn]], dim=-1, out=out.outcome.index)
    out.outcome.value.fill_(1)
    out.token.index.copy_(out.outcome.index.masked_fill(done[..., None], n_actions))
    out.token.value[..., 0], out.token.value[..., 1] = 1, ~done


def _fit(dynamics: Dynamics, stream: Tensor, state: Tensor, age: Tensor, action: Tensor, out: Any) -> bool:
    shape, n_rows, outcomes = state.shape, dynamics.terminal.shape[0], dynamics.edges.shape[:1]
    return (
        len(shape) == 2
        and fits(torch.long, shape[:1], stream)
        and fits(torch.long, shape, state, age, action)
        and fits(torch.float32, shape, out.reward)
        and fits(torch.bool, shape, out.terminal, out.done)
        and all(token.is_plain((*shape, 2)) for token in (out.outcome, out.token))
        and (not out.state or all(hidden.is_plain((*shape, 1)) for hidden in out[5:]))
        and fits(torch.long, (n_rows + 1,), dynamics.offsets)
        and fits(torch.bool, (n_rows,), dynamics.terminal)
        and fits(torch.float64, outcomes, dynamics.edges)
        and fits(torch.long, outcomes, dynamics.successor)
        and fits(torch.long, dynamics.observed.shape[:1], dynamics.observed)
        and fits(torch.float32, dynamics.observed.shape, dynamics.reward)
    )


@inline
def first_above(values: Any, low: int, high: int, level: float) -> int:
    """The first index in low..high − 1 whose value is above `level`, or else `high`. Values must rise."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] <= level else (low, middle)
    return low


@inline
def _search(offsets: Any, edges: Any, row: int, u: float) -> int:
    return first_above(
        edges, inside(offsets[row], len(edges)), inside(offsets[row + 1] - 1, len(edges)), row + u
    )


@Kernel
def _transition(
    dynamics: Any,
    n_actions: int,
    horizon: int,
    stream: Any,
    states: Any,
    ages: Any,
    actions: Any,
    out: Any,
    hidden: Any,
) -> None:
    offsets, edges, successor, observed, reward, terminal = dynamics
    rewards, terminals, dones, outcomes, tokens = out
    n_states = (len(terminal) - 1) // n_actions
    for s in range(len(states)):
        state, age, action = flat(states, s), flat(ages, s), flat(actions, s)
        for i in range(len(state)):
            row = inside(state[i], n_states) * n_actions + inside(action[i], n_actions)
            drawn, u = inside(_search(offsets, edges, row, draw(stream, s)), len(reward)), draw(stream, s)
            done = terminal[row] or age[i] == horizon - 1
            if hidden is not None:
                flat(hidden[0][0], s)[i], flat(hidden[1][0], s)[i] = state[i], successor[drawn]
                flat(hidden[0][1], s)[i], flat(hidden[1][1], s)[i] = 1, 1
            state[i] = successor[_search(offsets, edges, len(terminal) - 1, u) if done else drawn]
            age[i] = 0 if done else age[i] + 1
            flat(rewards, s)[i], flat(terminals, s)[i], flat(dones, s)[i] = reward[drawn], terminal[row], done
            for k, entry in enumerate((action[i], observed[drawn])):
                rows(outcomes[0], s)[i, k], rows(outcomes[1], s)[i, k] = entry, 1
                rows(tokens[0], s)[i, k] = n_actions if done else entry
                rows(tokens[1], s)[i, k] = k == 0 or not done
