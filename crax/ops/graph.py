"""Repeats a function's kernel calls without its Python, as a CUDA graph does on a GPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from crax.ops.kernel import Kernel

_COMPUTES_NOTHING = {torch.empty, Tensor.__len__, Tensor.shape.__get__, Tensor.is_cpu.__get__}  # type: ignore[attr-defined]


class Graph:
    """Wraps a function that works in place on tensors that outlive it, and keep their memory.

    The first call is watched. If it touched tensors through kernels alone, later calls just repeat
    those. If it did anything else, as a user's torch code or Gymnasium does, it is run every time.
    """

    def __init__(self, function: Callable[[], None]) -> None:
        self.function = function
        self.calls: list[Callable[[], None]] | None = None

    def __call__(self) -> None:
        if self.calls is None:
            with _Recorder() as recorder:
                self.function()
            self.calls = recorder.calls if recorder.complete else [self.function]
        else:
            for call in self.calls:
                call()


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], None]] = []
        self.complete = True

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, Kernel):
            return self.calls.append(func.bind(*args))
        self.complete &= func in _COMPUTES_NOTHING
        return func(*args, **(kwargs or {}))
