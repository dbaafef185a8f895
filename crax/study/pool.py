"""Starts a job's workers and listens to them. Seeds are independent, so workers never talk to each other."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from crax.errors import Interrupted
from crax.study.job import Job

GRACE_SECONDS = 60
_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    # glibc would return each update's large tensors to the system, and fault them in again at the next.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
}
Message = dict[str, Any]


def train(
    job: Job, seeds: Sequence[int], device: str, workers: int, log: Path, show: Callable[[Message], None]
) -> list[str]:
    """Trains the seeds, and returns what went wrong. At Ctrl-C or SIGTERM, saves and raises Interrupted."""
    inbox: queue.SimpleQueue[tuple[int, Message | None]] = queue.SimpleQueue()
    processes: list[subprocess.Popen[bytes]] = []
    errors: dict[int, str] = {}
    with _deferred_signals(lambda: inbox.put((-1, None))) as signals:
        try:
            for n in range(workers):
                share = list(seeds[n * len(seeds) // workers : (n + 1) * len(seeds) // workers])
                processes.append(_start(replace(job, seeds=share), device, log))
                threading.Thread(target=_listen, args=(processes[n], n, inbox), daemon=True).start()
            running = workers
            while running and not signals:
                n, message = inbox.get()
                if message is None:
                    running -= 1
                elif "error" in message:
                    errors[n] = message["error"]
                else:
                    show(message)
        finally:
            _stop(processes)
    if signals:
        raise Interrupted(signals[0])
    for n, process in enumerate(processes):
        if process.returncode:
            errors.setdefault(n, _describe(process.returncode))
    return list(dict.fromkeys(errors.values()))


def _start(job: Job, device: str, log: Path) -> subprocess.Popen[bytes]:
    with log.open("ab") as errors:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "crax.study.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=os.environ | _ENVIRONMENT,
        )
    assert process.stdin is not None
    with suppress(BrokenPipeError):  # its exit status tells
        process.stdin.write(
            json.dumps({"job": asdict(job), "device": device, "path": sys.path}).encode() + b"\n"
        )
        process.stdin.flush()
    return process


def _listen(
    process: subprocess.Popen[bytes], n: int, inbox: queue.SimpleQueue[tuple[int, Message | None]]
) -> None:
    assert process.stdout is not None
    with process.stdout:
        for line in process.stdout:
            with suppress(ValueError):  # a line cut short by a kill
                inbox.put((n, json.loads(line)))
    inbox.put((n, None))


def _stop(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        assert process.stdin is not None
        with suppress(BrokenPipeError):
            process.stdin.close()
    for process in processes:
        try:
            process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _describe(returncode: int) -> str:
    if returncode > 0:
        return f"a worker exited with status {returncode}"
    hint = ", perhaps for lack of memory" if returncode == -signal.SIGKILL else ""
    return f"a worker was killed by {signal.Signals(-returncode).name}{hint}"


@contextmanager
def _deferred_signals(wake: Callable[[], None]) -> Iterator[list[int]]:
    """Collects SIGINT and SIGTERM, so that a second Ctrl-C cannot leave a worker behind."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        received.append(number)
        wake()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
