"""Repeats a function's operations on fixed memory, without its Python, its autograd or its allocations."""

import sys
import warnings
from collections.abc import Callable
from typing import Generic, TypeVar

import torch

from crax.ops import checked
from crax.ops.call_replay.python import Python
from crax.ops.call_replay.recorder import Recorder
from crax.ops.kernel import RECORDER

Result = TypeVar("Result")


class CallReplay(Generic[Result]):
    """Wraps a function whose state is all in tensors that it changes in place.

    The call after the first `wait` is watched. If nothing but tensors went into it and came out of it, later
    calls repeat its operations, until something that its code reads is replaced. They give the same bits,
    and return the same tensors each time. On a GPU they are a CUDA graph.
    """

    def __init__(self, function: Callable[[], Result], device: torch.device, wait: int = 1) -> None:
        self.function, self.device = function, device
        self.calls: list[Callable[[], object]] = []
        self.sealed = False  # set by an owner who knows that nothing will be replaced, to spare the check
        self.refusal: str | None = None  # why the last call that was watched cannot be repeated
        self._wait, self._patience = wait, 1  # watching is slow, so it is tried less and less often

    def __call__(self) -> Result:
        if not checked.ENABLED or RECORDER.get():
            return self.function()
        if self.calls and (self.sealed or self.python.is_current()):
            self._patience = 1
            with torch.no_grad():
                for call in self.calls:
                    call()
            return self._result
        self.calls, self._wait = [], self._wait - 1
        # Watching takes the place of any profiler.
        return self.function() if self._wait >= 0 or sys.getprofile() else self._record()

    def _record(self) -> Result:
        self._wait = self._patience = 2 * self._patience
        self.python = python = Python()
        with Recorder(self.device) as recorder, python.watching():
            result = self.function()
        self.refusal = recorder.refusal or python.refusal()
        if not self.refusal:
            self._result = result
            self.calls = [self._capture] if self.device.type == "cuda" else recorder.calls
        return result

    def _capture(self) -> None:
        """Nothing runs while a graph is captured, so a failure leaves the state as it was."""
        graph, token = torch.cuda.CUDAGraph(), RECORDER.set(Recorder(self.device))  # no graph within a graph
        try:
            with torch.enable_grad(), torch.cuda.graph(graph):
                self._result = self.function()
            self.calls = [graph.replay]
        except RuntimeError as error:
            warnings.warn(
                f"training without a CUDA graph, which could not be captured: {error}", stacklevel=1
            )
            self.calls = [self._plainly]
        finally:
            RECORDER.reset(token)
        self.python.renew()
        self.calls[0]()

    @torch.enable_grad()
    def _plainly(self) -> None:
        self._result = self.function()
