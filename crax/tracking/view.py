"""Keeps W&B runs up to date with their sources."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import filelock

from crax.runs.store import UNFINISHED, Damaged
from crax.tracking.client import Upload, room_for_runs
from crax.tracking.destination import ONLINE, Destination
from crax.tracking.entry import Entry
from crax.tracking.slot import Slot

THREADS = 8  # online, to overlap the waits for the server
MAX_ERRORS = 8  # then the fault is not one run's, and no more are opened


class View:
    def __init__(
        self,
        sources: Mapping[Slot, Callable[[], Entry]],
        destination: Destination,
        report: Callable[[str], None],
        resend: bool = False,
    ) -> None:
        """`report` gets each error. With `resend`, the server says what it lacks, and not the receipts."""
        self.sources, self.destination, self.report = dict(sources), destination, report
        self.resend = resend and destination.mode == ONLINE
        self.locks = {slot: slot.lock() for slot in sources}
        self.uploads: dict[Slot, Upload] = {}
        self.room = room_for_runs()
        self.errors = 0

    def refresh(self, last: bool = False) -> None:
        """Logs what is new and closes the runs that have ended, or, the last time, all of them."""
        with ThreadPoolExecutor(THREADS if self.destination.mode == ONLINE else 1) as threads:
            list(threads.map(partial(self._guard, last=last), list(self.sources)))

    def close(self) -> None:
        """Waits for other commands that hold an ended run, as they may stop before they see its end."""
        self.refresh(last=True)
        while self.sources:
            with next(iter(self.sources)).lock():
                pass
            self.refresh(last=True)

    def _guard(self, slot: Slot, last: bool) -> None:
        try:
            done = self._update(slot, last)
        except Exception as error:
            self.errors += 1
            self.report(f"{slot.name}: {type(error).__name__}: {error}")
            done = True
        if done:
            del self.sources[slot]
            self.uploads.pop(slot, None)
        if slot not in self.uploads:
            self.locks[slot].release()

    def _update(self, slot: Slot, last: bool) -> bool:
        """Returns whether this view is done with the run."""
        try:
            entry = self.sources[slot]()
        except (FileNotFoundError, Damaged):  # training writes it anew
            return last
        closing = last or entry.status != UNFINISHED
        if slot not in self.uploads:
            if entry.blank or self.errors >= MAX_ERRORS or (len(self.uploads) >= self.room and not closing):
                return closing
            try:
                self.locks[slot].acquire(blocking=False)
            except filelock.Timeout:
                return last and entry.status == UNFINISHED
            if not (self.resend or slot.lacks(entry, self.destination)):
                return closing
            self.uploads[slot] = Upload(slot, entry, self.destination)
        self.uploads[slot].extend(entry)
        if closing:
            self.uploads[slot].finish(entry)
        return closing
