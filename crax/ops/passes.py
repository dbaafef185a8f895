"""Keeps what perceptrons compute while acting, so that learning needs no second forward pass."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from crax.ops import checked

PASSES: ContextVar[Passes | None] = ContextVar("passes", default=None)


@dataclass
class _Pass:
    given: tuple[Tensor, ...]  # the weights and the inputs
    kept: tuple[Tensor, ...]  # each [seeds, time, lanes, n]
    steps: set[int] = field(default_factory=set)  # that have been written
    versions: list[int] = field(default_factory=list)  # torch's counts of the writes to `given`, after acting

    def is_whole(self) -> bool:
        return len(self.steps) == self.kept[0].shape[1]


class Passes:
    """A pass is known by the memory that it reads: its weights, and parts of the encoders' memories.

    So a network that is given anything else, or whose weights have been written to, computes as usual.
    """

    def __init__(self, memories: Sequence[Tensor]) -> None:
        """Each [seeds, time, lanes, n]. Acting fills them step by step."""
        self._steps = {
            _place(step): (memory, t) for memory in memories for t, step in enumerate(memory.unbind(1))
        }
        self._passes: dict[Any, _Pass] = {}

    def forget(self) -> None:
        """Before a window's steps. A pass that did not run through the last one gives up its memory."""
        if not checked.ENABLED:  # recorded steps will write to that memory again
            return
        for key, own in [*self._passes.items()]:
            if not own.is_whole():
                del self._passes[key]
            own.steps.clear()

    def acted(self) -> None:
        """After a window's steps, even where call replay has left out their Python."""
        for own in self._passes.values():
            own.versions[:] = [tensor._version for tensor in own.given]

    @contextmanager
    def offered(self, is_current: bool = True) -> Generator[None]:
        """Only while no optimizer has moved since acting, as torch does not count a kernel's writes."""
        with PASSES.set(self if is_current else None):
            yield

    def room(self, weights: Sequence[Tensor], inputs: Sequence[Tensor], *widths: int) -> tuple[Tensor, ...]:
        """Where to keep a step's results, each [seeds, lanes, width]. Nowhere, if the inputs are no step."""
        found = [self._steps.get(_place(own), (own, None)) for own in inputs]
        (memory, t), given = found[0], (*weights, *(memory for memory, _ in found))
        if t is None or any(time != t for _, time in found):
            return ()
        if (key := (*map(_place, given),)) not in self._passes:
            self._passes[key] = _Pass(given, tuple(given[0].new_empty(*memory.shape[:3], n) for n in widths))
        self._passes[key].steps.add(t)
        return tuple(part[:, t] for part in self._passes[key].kept)

    def kept(self, weights: Sequence[Tensor], inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """The results over the whole window, if there are any."""
        own = self._passes.get((*map(_place, (*weights, *inputs)),))
        is_good = own and own.is_whole() and own.versions == [part._version for part in own.given]
        return own.kept if own and is_good else ()


def _place(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride()
