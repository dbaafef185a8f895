"""Keeps W&B runs up to date with their sources."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import filelock

from crax.storage.store import UNFINISHED, Damaged
from crax.tracking.client import Upload, room_for_runs
from crax.tracking.destination import ONLINE, Destination
from crax.tracking.run_data import RunData
from crax.tracking.run_folder import RunFolder, Source

THREADS = 8  # online, to overlap the waits for the server
WAIT_SECONDS = 0.5
MAX_ERRORS = 8  # after so many, the server or the disk is at fault, and no further run is opened


class Uploader:
    def __init__(
        self,
        sources: Iterable[Source],
        destination: Destination,
        report: Callable[[str], None],
        resend: bool = False,
    ) -> None:
        """`report` gets each error. With `resend`, the server says what it lacks, and not the receipts."""
        self.sources, self.destination, self.report = dict.fromkeys(sources), destination, report
        self.resend = resend and destination.mode == ONLINE
        self.locks: dict[Source, filelock.BaseFileLock] = {}
        self.uploads: dict[Source, Upload] = {}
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
            time.sleep(WAIT_SECONDS)
            self.refresh(last=True)

    def _guard(self, source: Source, last: bool) -> None:
        data = None
        try:
            with suppress(FileNotFoundError, Damaged):  # training writes it anew
                folder, data = source()
            done = self._update(source, folder, data, last) if data else last
        except Exception as error:
            self.errors += 1
            self.report(f"{data.name if data else 'a run'}: {type(error).__name__}: {error}")
            done = True
            if data and source in self.locks and self.locks[source].is_locked:
                folder.clear_staging()
        if done:
            del self.sources[source]
        if done or source not in self.uploads:
            self._let_go(source)

    def _let_go(self, source: Source) -> None:
        self.uploads.pop(source, None)
        if lock := self.locks.pop(source, None):
            lock.release()

    def _update(self, source: Source, folder: RunFolder, data: RunData, last: bool) -> bool:
        """Returns whether this uploader is done with the run."""
        if (upload := self.uploads.get(source)) and upload.folder != folder:  # it is being trained anew
            upload.finish()
            self._let_go(source)
        closing = last or data.status != UNFINISHED
        if source not in self.uploads:
            if data.blank or self.errors >= MAX_ERRORS or (len(self.uploads) >= self.room and not closing):
                return closing
            self.locks[source] = folder.lock()
            try:
                self.locks[source].acquire(blocking=False)
            except filelock.Timeout:
                return last and data.status == UNFINISHED
            if not (self.resend or folder.lacks(data, self.destination)):
                return closing
            self.uploads[source] = Upload(folder, data, self.destination)
        self.uploads[source].extend(data)
        if closing:
            self.uploads[source].finish()
        return closing
