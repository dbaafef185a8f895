"""Lets a population's seeds take turns in a trainer for a few, whose memory stays in the processor's cache.

Seeds are independent and a trainer's `state_dict` is all of its state, so this changes no bit of a result.
"""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crax.training.trainer import SHORT_RUN, Trainer

CACHE_BYTES = 4e6  # for the seeds of a turn
STEP_BYTES = 1024  # roughly, that the heads and the losses use for each step of a window
LEAST_SECONDS, SECONDS_PER_BYTE = 0.05, 1e-8  # of a turn, so that copying seeds in and out costs little


class Turns:
    """Puts each group of `whole`'s seeds into `trainer`. Without a smaller one, all share one turn."""

    def __init__(self, whole: Trainer, smaller: Trainer | None = None) -> None:
        self.trainer, self._seconds = smaller or whole, math.inf
        self._groups: list[tuple[Tensor, ...]] = []
        if smaller:
            self._own, size = _moved(smaller), len(smaller.updates)
            self._groups += zip(*(tensor.split(size) for tensor in _moved(whole)), strict=True)
            self._seconds = max(LEAST_SECONDS, SECONDS_PER_BYTE * _bytes(self._own))

    def updates(self, start: int, last: int, goes_on: Callable[[], bool]) -> Iterator[tuple[int, int]]:
        """The number of each update that `trainer` is to make, with the place of its first seed.

        The first turn ends at `last`, after its time, or unless `goes_on()`. The others take as many updates.
        """
        end = time.monotonic() + self._seconds
        for first in self._each_group():
            for update in range(start, last):
                yield update, first
                if not first and (time.monotonic() >= end or not goes_on()):
                    last = update + 1
                    break

    def _each_group(self) -> Iterator[int]:
        if not self._groups:
            yield 0
        for n, group in enumerate(self._groups):
            torch._foreach_copy_(self._own, group)
            yield n * len(self.trainer.updates)
            torch._foreach_copy_(group, self._own)


def smaller_trainer(whole: Trainer, build: Callable[[int], Trainer]) -> Trainer | None:
    """One to take turns in, where that is quicker. `build` makes one for so many of the first seeds."""
    # Only an environment that is given by tables holds nothing of a seed outside its state.
    if not (whole.rollout.env.spec.model and whole.updates.is_cpu and whole.total_updates > SHORT_RUN):
        return None
    seeds = len(whole.updates)
    each = _bytes([_moved(whole), whole.rollout.stepped]) / seeds + STEP_BYTES * whole.batch
    most = max(1, int(CACHE_BYTES / each))
    size = max(n for n in range(1, most + 1) if seeds % n == 0)
    if not (most / 3 <= size < seeds / 2 and _only_states_differ(whole, smaller := build(size))):
        return None
    smaller.seal()
    for _ in range(2):  # the second is recorded. The first turn writes over what they did
        smaller.update()
    # Seeds that train together share the cost of calling torch, and its own random stream.
    return smaller if smaller.runs_only_kernels else None


def _only_states_differ(whole: Trainer, smaller: Trainer) -> bool:
    """Not so where seeds have settings of their own, as in a search, which are tensors with a seed axis."""
    state = {tensor.untyped_storage().data_ptr() for tensor in _moved(whole)}
    ours, theirs = ([*_tensors([vars(module) for module in own.modules()])] for own in (whole, smaller))
    return all(
        (tensor == tensor[:1]).all() or any(map(tensor.equal, theirs))  # a table can have as many rows
        for tensor in ours
        if tensor.shape[:1] == whole.updates.shape and tensor.untyped_storage().data_ptr() not in state
    )


def _moved(trainer: Trainer) -> list[Tensor]:
    """Its state, and the latest outcomes, from which an agent's examples are made."""
    return [*trainer.state_dict().values(), *trainer.rollout.window.outcome]


def _bytes(value: Any) -> int:
    return sum(tensor.nbytes for tensor in _tensors(value))


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield torch.from_numpy(np.array(value, float))
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _tensors(part)
