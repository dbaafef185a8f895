"""Which outcomes are new in their episode."""

from typing import Any

import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, fits, inside
from crax.ops.simd import flat

_has_kernels = Definitions(lambda: [(globals(), "first_visits")])


def first_visits(seen: Tensor, place: Tensor, done: Tensor) -> Tensor:
    """1 where an episode comes to a `place` for the first time, else 0. All three are [seeds, time, lanes].

    `seen` [seeds, lanes, places] holds where each lane's episode has been, and is brought up to date.
    """
    new = torch.empty(place.shape, device=place.device)
    if (
        _has_kernels()
        and place.ndim == 3
        and fits(torch.long, place.shape, place)
        and fits(torch.bool, place.shape, done)
        and fits(torch.bool, (len(place), place.shape[2], seen.shape[-1]), seen)
    ):
        _first_visits(seen, place, done, new)
        return new
    places, place, done = seen.shape[-1], place.mT, done.mT
    episode = done.cumsum(-1) - done.long()  # counted from the window's start
    visits, times = (episode * places + place).sort(dim=-1, stable=True)
    is_first = visits != torch.cat([visits[..., :1] - 1, visits[..., :-1]], dim=-1)
    is_old = seen.gather(-1, place) & (episode == 0)
    new.copy_((torch.zeros_like(done).scatter(-1, times, is_first) & ~is_old).mT)
    ended = done.sum(-1, keepdim=True)
    latest = place.where(episode == ended, places)  # earlier episodes go to a spare place
    visited = seen.new_zeros(*seen.shape[:2], places + 1).scatter(-1, latest, True)
    seen.copy_(seen & (ended == 0) | visited[..., :places])
    return new


@Kernel
def _first_visits(seen: Any, place: Any, done: Any, new: Any) -> None:
    for s in range(len(place)):
        for i in range(place.shape[2]):
            own = flat(seen, s)[i * seen.shape[2] : (i + 1) * seen.shape[2]]
            for t in range(place.shape[1]):
                at = inside(place[s, t, i], len(own))
                new[s, t, i], own[at] = not own[at], True
                if done[s, t, i]:
                    own[:] = False
