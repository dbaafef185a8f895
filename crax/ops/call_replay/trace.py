"""Notes the torch operations of one call by the memory that each reads and writes."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor, UntypedStorage
from torch.utils._pytree import tree_leaves, tree_map_only

from crax.ops.call_replay.recorder import Recorder
from crax.ops.call_replay.watching import unwatched

_aten = torch.ops.aten
_ANYWHERE = np.zeros(1, np.uint8)  # for arrays that are compared by address, and never read


@dataclass(frozen=True)
class Place:
    """Where a tensor lies in a numbered storage."""

    storage: int
    offset: int
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    dtype: torch.dtype

    def axes(self) -> list[int]:
        """Those that step through memory, from the outermost in."""
        moving = (n for n, size in enumerate(self.shape) if size != 1 and self.stride[n])
        return sorted(moving, key=lambda n: -self.stride[n])

    def merged(self) -> Place:
        """The same elements on the fewest axes. It is one place for all reshapes and transposes."""
        shape: list[int] = []
        stride: list[int] = []
        for n in self.axes():
            if stride and stride[-1] == self.shape[n] * self.stride[n]:
                shape[-1], stride[-1] = shape[-1] * self.shape[n], self.stride[n]
            else:
                shape.append(self.shape[n])
                stride.append(self.stride[n])
        return replace(self, shape=tuple(shape), stride=tuple(stride))

    def overlaps(self, other: Place) -> bool:
        return self.storage == other.storage and (
            self.dtype != other.dtype or np.shares_memory(self._addresses(), other._addresses())
        )

    def _addresses(self) -> np.ndarray:
        return as_strided(as_strided(_ANYWHERE, [2], [self.offset])[1:], self.shape, self.stride)


class Operation(NamedTuple):
    operator: Any
    arguments: tuple[Any, ...]  # with places for tensors, as in the next two
    keys: dict[str, Any]
    result: Any
    written: list[Place]  # among its arguments
    made: list[Place]  # among its results: those with a new storage

    @property
    def is_view(self) -> bool:
        return not (self.written or self.made)

    @property
    def given(self) -> list[Place]:
        return places_in((self.arguments, self.keys))


def places_in(values: Any) -> list[Place]:
    return [own for own in tree_leaves(values) if isinstance(own, Place)]


class Trace(Recorder):
    """The call runs as usual, and `undo` takes it back."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.operations: list[Operation] = []
        self._numbers: WeakKeyDictionary[UntypedStorage, int] = WeakKeyDictionary()
        self._counter = count()
        self._before: list[tuple[UntypedStorage, UntypedStorage]] = []  # older than the call, with copies

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keys: Any = None) -> Any:
        with unwatched():
            keys = keys or {}
            if self.refusal:
                return operator(*arguments, **keys)
            if operator in (_aten.lift_fresh.default, _aten.scalar_tensor.default):
                number = operator(*arguments, **keys)
                if number.is_cpu and not number.ndim:  # as in `x[0] = 1`
                    keys = {"dtype": number.dtype, "device": self.device}
                    return self._add_operation(_aten.full.default, ([], number.item()), keys, number)
            operator = self._checked(operator, arguments)
            given, named = tree_map_only(Tensor, self._given, (arguments, keys))
            result = operator(*arguments, **keys)
            self.refuse(self._refusal(operator, (*arguments, *keys.values(), result)))
            return result if self.refusal else self._add_operation(operator, given, named, result)

    def storages(self) -> dict[int, UntypedStorage]:
        """Those that have outlived the call, by their numbers."""
        return {number: storage for storage, number in self._numbers.items()}

    def undo(self) -> None:
        for storage, copy in self._before:
            storage.copy_(copy)

    def _add_operation(self, operator: Any, arguments: Any, keys: dict[str, Any], result: Any) -> Any:
        if operator is _aten._assert_async.msg:  # it has passed once, and would take a launch each time
            return result
        if torch.Tag.inplace_view in operator.tags:  # to us, the tensor becomes another one
            packet = getattr(_aten, operator.overloadpacket.__name__.removesuffix("_"))
            operator = getattr(packet, "int" if packet is _aten.transpose else operator._overloadname)
        named = dict(zip((own.name for own in operator._schema.arguments), arguments, strict=False)) | keys
        written = places_in([named.get(own.name) for own in operator._schema.arguments if own.is_write])
        tensors = [own for own in tree_leaves(result) if isinstance(own, Tensor)]
        made = [self._place(own) for own in tensors if own.untyped_storage() not in self._numbers]
        places = tree_map_only(Tensor, self._place, result)
        self.operations.append(Operation(operator, arguments, keys, places, written, made))
        return result

    def _given(self, tensor: Tensor) -> Place | Tensor:
        if tensor.layout != torch.strided:
            return tensor  # which is refused
        storage = tensor.untyped_storage()
        if storage not in self._numbers:
            self._before.append((storage, storage.clone()))
            if tensor.device.type != self.device.type:
                self.refuse("reads a tensor on another device")
        return self._place(tensor)

    def _place(self, tensor: Tensor) -> Place:
        number = self._numbers.setdefault(tensor.untyped_storage(), next(self._counter))
        return Place(number, int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride(), tensor.dtype)
