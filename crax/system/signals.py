"""The signals that stop training."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from crax.errors import Interrupted

# The most telling first. A scheduler sends a user signal before it takes a node away.
STOPPING = (signal.SIGUSR2, signal.SIGUSR1, signal.SIGINT, signal.SIGTERM)


@contextmanager
def deferred(wake: Callable[[], None] = lambda: None) -> Iterator[list[int]]:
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
def blocked() -> Iterator[None]:
    """A process started in this block gets none of these signals until it unblocks them."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [*STOPPING, signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def raise_at_once() -> None:
    """Makes each of the signals unwind the stack, as Ctrl-C does."""

    def interrupt(number: int, _: Any) -> None:
        raise Interrupted(number)

    for number in STOPPING:
        signal.signal(number, interrupt)
