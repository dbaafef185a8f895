"""Repeats a function's operations on fixed memory, without its Python, its autograd or its allocations."""

import sys
import warnings
from collections.abc import Callable

import torch

from crax.ops import checked
from crax.ops.call_replay.conversions import watching_conversions
from crax.ops.call_replay.fusion import as_call
from crax.ops.call_replay.python import Python
from crax.ops.call_replay.recorder import Recorder
from crax.ops.call_replay.segments import segments
from crax.ops.call_replay.trace import Trace
from crax.ops.kernel import RECORDER
from crax.ops.native import NativeCall, joined


class CallReplay[Result]:
    """Wraps a function whose state is all in tensors that it changes in place.

    The call after the first `wait` is watched. If nothing but tensors went into it and came out of it, later
    calls repeat its operations, until something that its code reads is replaced. They give the same bits,
    and return the same tensors each time. On a GPU they are a CUDA graph. With `fuse`, they are
    compiled into fewer kernels there, which is slow to do and changes their rounding.
    """

    def __init__(
        self, function: Callable[[], Result], device: torch.device, wait: int = 1, fuse: bool = False
    ) -> None:
        self.function, self.device, self.fuse = function, device, fuse
        self.calls: list[Callable[[], object]] = []
        self.is_native = False  # whether they are one call of compiled code, with no torch or other Python
        self.sealed = False  # set by an owner who knows that nothing will be replaced, to spare the check
        self.refusal: str | None = None  # why the last call that was watched cannot be repeated
        self._wait, self._patience = wait, 1  # watching is slow, so it is tried less and less often

    def __call__(self) -> Result:
        if not checked.ENABLED or RECORDER.get():
            return self.function()
        if self.calls and (self.sealed or self.python.is_current()):
            self._patience = 1
            if self.is_native:  # turning gradients off would take microseconds
                self.calls[0]()
            else:
                _call_each(self.calls)
            return self._result
        self.calls, self.is_native, self._wait = [], False, self._wait - 1
        # A profiler would see nothing of a replay.
        is_profiled = sys.getprofile() or sys.monitoring.get_tool(sys.monitoring.PROFILER_ID)
        return self.function() if self._wait >= 0 or is_profiled else self._record()

    def _record(self) -> Result:
        self._wait = self._patience = 2 * self._patience
        self.python = python = Python()
        recorder = Recorder(self.device) if self.device.type == "cpu" else Trace(self.device)
        # A GPU's backward pass would run in another thread, which is not watched.
        with (
            torch.autograd.set_multithreading_enabled(False),
            watching_conversions(),
            recorder,
            python.watching(),
        ):
            result = self.function()
        self.refusal = recorder.refusal or python.refusal()
        if not self.refusal:
            self._result = result
            calls = self._as_graph(recorder) if isinstance(recorder, Trace) else [*joined(recorder.calls)]
            self.calls, self.is_native = calls, [*map(type, calls)] == [NativeCall]
        return result

    @torch.no_grad()
    def _as_graph(self, trace: Trace) -> list[Callable[[], object]]:
        """The watched call is taken back and run as later ones will be, so that a run resumes exactly."""
        self._launches = [as_call(segment, self.fuse) for segment in segments(trace)]  # they hold the memory
        trace.undo()
        for launch in self._launches:
            launch()
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph):  # nothing runs meanwhile, so a failure leaves the state as it was
                for launch in self._launches:
                    launch()
        except RuntimeError as error:
            warnings.warn(
                f"training without a CUDA graph, which could not be captured: {error}", stacklevel=1
            )
            return self._launches
        return [graph.replay]


@torch.no_grad()
def _call_each(calls: list[Callable[[], object]]) -> None:
    for call in calls:
        call()
