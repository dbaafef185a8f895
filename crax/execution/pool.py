"""Starts a job's workers and listens to them. Seeds are independent, so workers never talk to each other."""

import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

from crax.storage.job import Job, split_evenly
from crax.system import signals

GRACE_SECONDS = 60
IN_WORKER = "CRAX_WORKER"  # a worker that started training of its own would wait for itself
_ENVIRONMENT = {
    IN_WORKER: "1",
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    # glibc would return each update's large tensors to the system, and fault them in again at the next.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
_WORKER = """from crax.system.imports import lasting
with lasting():
    import crax.execution.worker
raise SystemExit(crax.execution.worker.main())"""
Message = dict[str, Any]
Inbox = queue.SimpleQueue[tuple[int, Message | None]]  # None ends the n-th worker's messages
_SPARE: ContextVar[list[_Process] | None] = ContextVar("spare", default=None)


def train(
    job: Job, seeds: Sequence[int], device: str, workers: int, show: Callable[[Message], None]
) -> list[str]:
    """Trains the seeds, and returns what went wrong. At a signal, saves and raises Interrupted."""
    inbox: Inbox = queue.SimpleQueue()
    processes: list[_Process] = []
    errors: dict[int, str] = {}
    running, idle = set(range(workers)), set[int]()
    # A user's code may keep state of its own, which must not pass from one job to another.
    spare = _SPARE.get() if job.is_built_in else None

    def receive() -> None:
        n, message = inbox.get()
        if message is None:
            running.discard(n)
        elif "error" in message:
            errors[n] = message["error"]
        elif "idle" in message:
            idle.add(n)
        else:
            show(message)

    with signals.deferred(lambda: inbox.put((-1, None))) as received:
        try:
            with signals.blocked():
                for n in range(workers):
                    processes.append(spare.pop() if spare and spare[-1].poll() is None else _Process(job.log))
                    threading.Thread(target=processes[n].listen, args=(n, inbox), daemon=True).start()
            for process, share in zip(processes, split_evenly(seeds, workers), strict=True):
                process.request((replace(job, seeds=share), device, sys.path))
            while running and not received:
                receive()
            if received:
                show({"notice": f"saving {job.title}"})
        finally:
            if spare is not None and len(idle) == workers and not received:
                spare += processes
            else:
                errors |= dict.fromkeys(_stop(processes), f"a worker did not stop within {GRACE_SECONDS} s")
        while not inbox.empty():
            receive()
        for n, process in enumerate(processes):
            if process.returncode:
                errors.setdefault(n, _describe(process.returncode))
        for error in errors.values() if received else ():
            show({"notice": f"some seeds were not saved, and keep their last checkpoint: {error}"})
    return list(dict.fromkeys(errors.values()))


@contextmanager
def reusing_workers() -> Generator[None]:
    """In this block, a job takes over the workers of the last one, which spares it their start."""
    spare: list[_Process] = []
    try:
        with _SPARE.set(spare):
            yield
    finally:
        _stop(spare)


class _Process(subprocess.Popen[bytes]):
    def __init__(self, log: Path) -> None:
        theirs, ours = os.pipe()
        self.requests = os.fdopen(ours, "wb")
        with log.open("ab") as errors, os.fdopen(theirs, "rb"):
            super().__init__(
                [sys.executable, "-P", "-c", _WORKER, str(theirs)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                pass_fds=[theirs],
                env=os.environ | _ENVIRONMENT,
            )

    def request(self, request: Any) -> None:
        with suppress(BrokenPipeError):  # its exit status tells
            pickle.dump(request, self.requests)
            self.requests.flush()

    def listen(self, n: int, inbox: Inbox) -> None:
        """Until it has done with a request."""
        for line in self.stdout or ():
            with suppress(ValueError):  # a line cut short by a kill
                inbox.put((n, message := json.loads(line)))
                if "idle" in message:
                    break
        inbox.put((n, None))


def _stop(processes: Sequence[_Process]) -> list[int]:
    """Returns those that had to be killed."""
    for process in processes:
        for pipe in filter(None, (process.stdin, process.requests)):
            with suppress(BrokenPipeError):
                pipe.close()
    deadline, hung = time.monotonic() + GRACE_SECONDS, []
    for n, process in enumerate(processes):
        try:
            process.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            hung.append(n)
    return hung


def _describe(returncode: int) -> str:
    if returncode > 0:
        return f"a worker exited with status {returncode}"
    hint = ", perhaps for lack of memory" if returncode == -signal.SIGKILL else ""
    return f"a worker was killed by {signal.Signals(-returncode).name}{hint}"
