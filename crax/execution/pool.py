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
from collections.abc import Callable, Sequence
from contextlib import suppress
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
Message = dict[str, Any]
Inbox = queue.SimpleQueue[tuple[int, Message | None]]  # None ends the n-th worker's messages


def train(
    job: Job, seeds: Sequence[int], device: str, workers: int, show: Callable[[Message], None]
) -> list[str]:
    """Trains the seeds, and returns what went wrong. At a signal, saves and raises Interrupted."""
    inbox: Inbox = queue.SimpleQueue()
    processes: list[subprocess.Popen[bytes]] = []
    errors: dict[int, str] = {}
    running = set(range(workers))

    def receive() -> None:
        n, message = inbox.get()
        if message is None:
            running.discard(n)
        elif "error" in message:
            errors[n] = message["error"]
        else:
            show(message)

    with signals.deferred(lambda: inbox.put((-1, None))) as received:
        try:
            with signals.blocked():
                for n in range(workers):
                    processes.append(_start(job.log))
                    threading.Thread(target=_listen, args=(processes[n], n, inbox), daemon=True).start()
            for process, share in zip(processes, split_evenly(seeds, workers), strict=True):
                _send(process, (replace(job, seeds=share), device, sys.path))
            while running and not received:
                receive()
            if received:
                show({"notice": f"saving {job.title}"})
        finally:
            errors |= dict.fromkeys(_stop(processes), f"a worker did not stop within {GRACE_SECONDS} s")
        while not inbox.empty():
            receive()
        for n, process in enumerate(processes):
            if process.returncode:
                errors.setdefault(n, _describe(process.returncode))
        for error in errors.values() if received else ():
            show({"notice": f"some seeds were not saved, and keep their last checkpoint: {error}"})
    return list(dict.fromkeys(errors.values()))


def _start(log: Path) -> subprocess.Popen[bytes]:
    with log.open("ab") as errors:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "crax.execution.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=os.environ | _ENVIRONMENT,
        )


def _send(process: subprocess.Popen[bytes], request: Any) -> None:
    assert process.stdin is not None
    with suppress(BrokenPipeError):  # its exit status tells
        pickle.dump(request, process.stdin)
        process.stdin.flush()


def _listen(process: subprocess.Popen[bytes], n: int, inbox: Inbox) -> None:
    assert process.stdout is not None
    with process.stdout:
        for line in process.stdout:
            with suppress(ValueError):  # a line cut short by a kill
                inbox.put((n, json.loads(line)))
    inbox.put((n, None))


def _stop(processes: Sequence[subprocess.Popen[bytes]]) -> list[int]:
    """Returns those that had to be killed."""
    for process in processes:
        assert process.stdin is not None
        with suppress(BrokenPipeError):
            process.stdin.close()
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
