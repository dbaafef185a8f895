"""Repeats a function's kernel calls without its Python, as a CUDA graph does on a GPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from crax.ops.checked import Checked
from crax.ops.kernel import Kernel

_PROPERTIES = ("shape", "ndim", "dtype", "is_cpu", "requires_grad")
_COMPUTES_NOTHING = {torch.empty, Tensor.__len__, *(getattr(Tensor, name).__get__ for name in _PROPERTIES)}


class CallReplay:
    """Wraps a function that works in place on tensors that outlive it. `code` is all that it runs.

    A call is watched. If it touched tensors through kernels alone, later calls just repeat those, until
    something that the code reads is replaced. Plain Python cannot be watched, so code that is not checked
    is run every time, as is code that does anything else with tensors.
    """

    def __init__(self, function: Callable[[], None], code: Checked) -> None:
        self.function, self.code = function, code
        self.calls: list[Callable[[], None]] = []
        self._source: object = None
        self._tensors: list[Tensor] = []
        self._addresses: list[int] = []

    def __call__(self) -> None:
        if not self.code():
            self.function()
        elif self._source is self.code.source and self._addresses == self._locate():
            for call in self.calls:
                call()
        else:
            with _Recorder() as recorder:
                self.function()
            self.calls = recorder.calls if recorder.complete else [self.function]
            self._source, self._tensors = (
                self.code.source,
                list(recorder.tensors if recorder.complete else ()),
            )
            self._addresses = self._locate()

    def _locate(self) -> list[int]:
        """Assigning to a weight's `data` moves it."""
        return list(map(Tensor.data_ptr, self._tensors))


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], None]] = []
        self.tensors: set[Tensor] = set()  # those that own their memory
        self.complete = True

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, Kernel):
            self._keep(args)
            return self.calls.append(func.bind(*args))
        self.complete &= func in _COMPUTES_NOTHING
        return func(*args, **(kwargs or {}))

    def _keep(self, value: Any) -> None:
        if isinstance(value, tuple):
            for part in value:
                self._keep(part)
        elif isinstance(value, Tensor) and value._base is None:
            self.tensors.add(value)
