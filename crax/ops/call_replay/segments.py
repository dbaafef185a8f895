"""Cuts a trace into small functions on fixed memory. The turns of a loop all become the same function."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from operator import getitem
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_map_only

from crax.ops.call_replay.trace import Operation, Place, Trace

_aten = torch.ops.aten
_LOOP = re.compile(r"(.{4,2000}?)\1{5,}", re.DOTALL)  # at least six turns of at least four operations


class Segment(NamedTuple):
    """It returns nothing. No tensor that it writes to overlaps another of its tensors."""

    graph: fx.Graph
    tensors: list[Tensor]


def segments(trace: Trace) -> list[Segment]:
    operations, storages = trace.operations, trace.storages()
    last_use = {
        place.storage: n for n, own in enumerate(operations) if not own.is_view for place in own.given
    }
    last_use |= dict.fromkeys(storages, len(operations))
    builders = [_Builder()]
    cuts = {*_loop_turns(operations)}
    for n, operation in enumerate(operations):
        if n in cuts or builders[-1].clashes(operation):
            builders.append(_Builder())
        builders[-1].add(operation, n)

    def tensor(place: Place) -> Tensor:
        blank = torch.empty(0, dtype=place.dtype, device=trace.device)
        return blank.set_(storages[place.storage], place.offset, place.shape, place.stride)

    found = []
    for builder in builders:
        for place in builder.made.values():
            if last_use.get(place.storage, -1) > builder.end:
                builder.hand_on(place)
                if place.storage not in storages:
                    blank = torch.empty_strided(
                        place.shape, place.stride, dtype=place.dtype, device=trace.device
                    )
                    storages[place.storage] = blank.untyped_storage()
        builder.graph.output(())
        if builder.written:
            found.append(Segment(builder.graph, [*map(tensor, builder.inputs)]))
    return found


def _loop_turns(operations: list[Operation]) -> Iterator[int]:
    """Where each begins, and where a loop ends. A letter stands for an operator with its shapes."""
    letters: dict[Any, int] = defaultdict(count(1).__next__)
    work = [(n, own) for n, own in enumerate(operations) if not own.is_view]
    text = "".join(chr(letters[own.operator, *(place.shape for place in own.given)]) for _, own in work)
    after = [0, *(n + 1 for n, _ in work)]
    for loop in _LOOP.finditer(text):
        yield from after[loop.start() : loop.end() + 1 : len(loop[1])]


class _Builder:
    def __init__(self) -> None:
        self.graph, self.end = fx.Graph(), 0
        self.made: dict[int, Place] = {}  # by their storage
        self.inputs: dict[Place, fx.Node] = {}
        self.written: set[Place] = set()  # among the inputs
        self._nodes: dict[Place, fx.Node] = {}

    def clashes(self, operation: Operation) -> bool:
        """A compiler takes inputs to lie apart, and may read one before an earlier write to another."""
        if operation.is_view:
            return False
        given, written = (self._outer(own) for own in (operation.given, operation.written))
        pairs = ((given, self.written), (written, self.inputs))
        return any(a != b and a.overlaps(b) for new, old in pairs for a in new for b in old)

    def add(self, operation: Operation, n: int) -> None:
        self.end = n
        if operation.is_view and self._outer(operation.given):
            return  # its result will be an input of its own, if anything uses it
        arguments, keys = tree_map_only(Place, self._node, (operation.arguments, operation.keys))
        node = self.graph.call_function(operation.operator, arguments, keys)
        self.made |= {place.storage: place for place in operation.made}
        self.written |= self._outer(operation.written)
        if isinstance(operation.result, Place):
            self._nodes.setdefault(operation.result, node)
        for k, place in enumerate(operation.result if isinstance(operation.result, tuple | list) else ()):
            if isinstance(place, Place):
                self._nodes.setdefault(place, self.graph.call_function(getitem, (node, k)))

    def hand_on(self, place: Place) -> None:
        """Keeps a result in fixed memory, for later segments or the caller."""
        self.graph.call_function(_aten.copy_.default, (self._input(place), self._nodes[place]))
        self.written.add(place.merged())

    def _outer(self, places: list[Place]) -> set[Place]:
        return {place.merged() for place in places if place.storage not in self.made}

    def _node(self, place: Place) -> fx.Node:
        if place not in self._nodes:
            self._nodes[place] = self._input(place)
        return self._nodes[place]

    def _input(self, place: Place) -> fx.Node:
        merged, axes, call = place.merged(), place.axes(), self.graph.call_function
        if merged not in self.inputs:
            last = next(reversed(self.inputs.values()), None)
            with self.graph.inserting_after(last) if last else self.graph.inserting_before():
                self.inputs[merged] = self.graph.placeholder(f"x{len(self.inputs)}")
        node = call(_aten.view.default, (self.inputs[merged], [place.shape[n] for n in axes]))
        node = call(_aten.permute.default, (node, [*map(axes.index, sorted(axes))]))
        shape = tuple(size if n in axes else 1 for n, size in enumerate(place.shape))
        node = call(_aten.view.default, (node, shape))
        return node if shape == place.shape else call(_aten.expand.default, (node, place.shape))
