"""Notes the kernels and torch operations of one call, backward passes included, on memory that stays."""

import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from crax.ops.call_replay import elementwise
from crax.ops.call_replay.conversions import READS
from crax.ops.call_replay.operators import as_call, as_steps, makes_tensors
from crax.ops.call_replay.watching import running_code, unwatched
from crax.ops.kernel import RECORDER, Kernel

_aten = torch.ops.aten
_BLANK = {_aten.empty, _aten.empty_like, _aten.new_empty, _aten.empty_strided}
_NO_WORK = {_aten._unsafe_view, _aten.squeeze_, _aten.unsqueeze_, _aten.t_, _aten.transpose_}
_READS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Recorder(TorchDispatchMode):
    """Each new tensor gets a block of a pool, which passes to a later tensor once the first has died."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.calls: list[Callable[[], object]] = []
        self.refusal: str | None = None
        self._steps: list[tuple[elementwise.Step, np.ndarray]] = []  # the latest, which will be one call
        self._blocks: dict[int, Tensor] = {}  # bytes, by their address
        self._free: dict[int, list[Tensor]] = defaultdict(list)  # by their size

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes a second

    def __enter__(self) -> Recorder:
        RECORDER.set(self)
        return super().__enter__()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        RECORDER.set(None)
        super().__exit__(kind, error, traceback)
        self._add()

    def refuse(self, reason: str | None) -> None:
        """Keeps the first reason, which says what the running function does."""
        if reason and not self.refusal:
            self.refusal = f"{running_code()} {reason}"

    def kernel(self, kernel: Kernel, arguments: tuple[Any, ...]) -> None:
        with unwatched(), _disable_current_modes(), torch.no_grad(), RECORDER.set(None):
            self._add(kernel.bind(*self._lasting(arguments)))
        if self.device.type != "cpu":
            self.refuse("runs code on the CPU")

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keys: Any = None) -> Any:
        with unwatched():
            operator, keys = self._checked(operator, arguments), keys or {}
            result = operator(*arguments, **keys)
            if self.refusal or operator.is_view or operator.overloadpacket in _NO_WORK:
                return result
            self.refuse(self._refusal(operator, (*arguments, *keys.values(), result)))
            if self.refusal:
                return result
            if makes_tensors(operator):
                result = _each(self._pooled, result)
            if operator.overloadpacket not in _BLANK:
                keys = dict(zip(keys, self._lasting([*keys.values()]), strict=True))
                self._note(operator, self._lasting(arguments), keys, self._lasting(result))
            return result

    def _checked(self, operator: Any, arguments: tuple[Any, ...]) -> Any:
        if operator is _aten._efficientzerotensor.default:  # which has no memory
            return _aten.zeros.default
        if operator is not _aten.lift_fresh.default:
            return operator
        if not arguments[0].is_cpu:
            self.refuse("sends numbers from the host to another device")
        return _aten.clone.default  # of what `torch.tensor` made, as its result may be written to

    def _note(self, operator: Any, arguments: tuple[Any, ...], keys: dict[str, Any], result: Any) -> None:
        steps = as_steps(operator, arguments, keys, result)
        tables = [step.table() for step in steps]
        if steps and all(table is not None for table in tables):
            self._steps += zip(steps, tables, strict=True)  # type: ignore[arg-type]
        else:
            self._add(as_call(operator, arguments, keys, result, steps))

    def _add(self, *calls: Callable[[], object]) -> None:
        if self._steps:
            self.calls.append(elementwise.bind(*zip(*self._steps, strict=True)))
        self._steps = []
        self.calls += calls

    def _refusal(self, operator: Any, values: tuple[Any, ...]) -> str | None:
        tensors: list[Tensor] = []
        _each(tensors.append, values)
        is_gather = operator is _aten.index.Tensor and all(own.dtype != torch.bool for own in tensors[1:-1])
        if _READS.intersection(operator.tags) and not is_gather:
            return f"{READS}, in {operator}"
        if any(own.device.type != self.device.type and own.ndim for own in tensors):
            return f"uses another device, in {operator}"
        if any(own.layout != torch.strided or own.is_conj() for own in tensors):
            return f"has a sparse or conjugated tensor, in {operator}"
        return None

    def _pooled(self, tensor: Tensor) -> Tensor:
        size = tensor.untyped_storage().nbytes()
        if not size:
            return tensor
        free = self._free[size]
        block = free.pop() if free else torch.empty(size, dtype=torch.uint8)
        self._blocks[block.data_ptr()] = block
        lent: np.ndarray = block.numpy()  # lives as long as the storage that is made from it
        weakref.finalize(lent, free.append, block).atexit = False
        return _placed(tensor, torch.from_numpy(lent)).copy_(tensor)

    def _lasting(self, values: Any) -> Any:
        """The same memory, but in tensors that do not keep their blocks from being used again."""
        return _each(
            lambda own: _placed(own, self._blocks.get(own.untyped_storage().data_ptr(), own)), values
        )


def _placed(like: Tensor, owner: Tensor) -> Tensor:
    blank = torch.empty(0, dtype=like.dtype)
    return blank.set_(owner.untyped_storage(), like.storage_offset(), like.shape, like.stride())


def _each(function: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))([_each(function, part) for part in value])
    return function(value) if isinstance(value, Tensor) else value
