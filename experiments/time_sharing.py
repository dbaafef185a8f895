"""Lets two programs take short turns on a core, so that a change in the machine's speed falls on both."""

import os
import signal
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress

SHARE = 0.5  # of the time, that each one runs
TURN_SECONDS = 0.25  # long beside refilling the processor's cache


@contextmanager
def taking_turns(first: int, second: int) -> Generator[None]:
    """For two process groups. One that has ended keeps its turns, so that the other's share stays."""
    over = threading.Event()

    def alternate(running: int, waiting: int) -> None:
        while not over.is_set():
            _send(signal.SIGSTOP, waiting)
            _send(signal.SIGCONT, running)
            over.wait(TURN_SECONDS)
            running, waiting = waiting, running

    thread = threading.Thread(target=alternate, args=(first, second))
    thread.start()
    try:
        yield
    except BaseException:  # Ctrl-C reaches only the terminal's own group
        _send(signal.SIGKILL, first, second)
        raise
    finally:
        over.set()
        thread.join()
        _send(signal.SIGCONT, first, second)


def _send(number: signal.Signals, *groups: int) -> None:
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(group, number)
