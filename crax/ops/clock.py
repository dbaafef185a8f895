"""How many steps each episode has lasted, as one-hot digits."""

from typing import Any

import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, fits

_has_kernels = Definitions(lambda: [(globals(), "count_steps")])

DIGITS, BITS = 3, 4  # of a count, and of each digit
BASE = 2**BITS
MOST_STEPS = BASE**DIGITS - 1  # the clock stops there


def count_steps(age: Tensor, done: Tensor, before: Tensor, after: Tensor) -> None:
    """Takes in a window's `done` [seeds, time, lanes]. `age` [seeds, lanes] is brought up to date.

    `before` and `after` [seeds, time, lanes, DIGITS] get the indices of each step's digits, which lie side by
    side. An episode's last step does not advance the clock, so that no value is read at an unknown time.
    """
    if (
        _has_kernels()
        and done.ndim == 3
        and fits(torch.bool, done.shape, done)
        and fits(torch.long, done.shape[::2], age)
        and fits(torch.long, (*done.shape, DIGITS), before, after)
    ):
        return _count_steps(age, done, before, after)
    places = torch.arange(DIGITS, device=age.device)
    times = torch.arange(done.shape[1] + 1, device=age.device)[:, None]
    began = torch.cat([-age[:, None], times[1:].where(done, -age[:, None])], dim=1).cummax(1).values
    counts = (times - began).clamp(max=MOST_STEPS)  # before each step, and after the last
    for out, count in ((before, counts[:, :-1]), (after, (counts[:, :-1] + ~done).clamp(max=MOST_STEPS))):
        out.copy_(BASE * places + (count[..., None] >> BITS * places & BASE - 1))
    age.copy_(counts[:, -1])
    return None


@Kernel
def _count_steps(age: Any, done: Any, before: Any, after: Any) -> None:
    _, length, lanes = done.shape
    for s in range(len(done)):
        for t in range(length):
            for i in range(lanes):
                count, goes_on = age[s, 0, i], not done[s, t, i]
                following = min(count + goes_on, MOST_STEPS)
                for k in range(DIGITS):
                    before[s, t * lanes + i, k] = BASE * k + (count >> BITS * k & BASE - 1)
                    after[s, t * lanes + i, k] = BASE * k + (following >> BITS * k & BASE - 1)
                age[s, 0, i] = following * goes_on
