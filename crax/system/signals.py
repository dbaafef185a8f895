"""The signals that stop training."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any

from crax.errors import Interrupted

# If several arrive, the first in this order is reported. Slurm sends SIGUSR2 before it takes a node away.
STOPPING = (signal.SIGUSR2, signal.SIGUSR1, signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred(wake: Callable[[], None] = lambda: None) -> Generator[list[int]]:
    """Collects the signals, and raises Interrupted once the block has ended."""
    received: list[int] = []

    def note(number: int, _: Any) -> None:
        received.append(number)
        wake()

    numbers = STOPPING if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        raise Interrupted(min(received, key=STOPPING.index))


@contextmanager
def blocked() -> Generator[None]:
    """A process started in this block gets none of these signals until it unblocks them."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [*STOPPING, signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def watch_parent(stop: threading.Event, grace_seconds: float) -> None:
    """Sets `stop` when the parent writes to our input, closes it or dies."""

    def watch() -> None:
        while os.read(0, 1):
            stop.set()
        stop.set()
        time.sleep(grace_seconds)
        os._exit(1)  # this process hangs, and nobody may be left to kill it

    threading.Thread(target=watch, daemon=True).start()


def raise_at_once() -> None:
    """Makes each of the signals unwind the stack, as Ctrl-C does."""

    def interrupt(number: int, _: Any) -> None:
        raise Interrupted(number)

    for number in STOPPING:
        signal.signal(number, interrupt)
