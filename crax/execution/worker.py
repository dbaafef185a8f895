"""A process that trains its share of a job's seeds on one core or one GPU.

It reads requests from a pipe, and writes a line of JSON for each message to `pool`. When its input closes,
because the pool asked or died, or at SIGTERM, it saves and exits. Other signals are for the pool.
"""

import gc
import json
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import filelock
import torch

from crax.errors import CraxError
from crax.execution.cohort import Cohort
from crax.execution.extension import borrowed_checkpoint, shorter_runs
from crax.execution.pool import GRACE_SECONDS
from crax.ops.source import is_library
from crax.storage.code import is_crax
from crax.storage.job import Job, split_evenly
from crax.storage.store import FAILED, Arrays, Damaged, load_arrays
from crax.system.signals import watch_parent

# The most seeds, and bytes, to train at once. On a CPU, more seeds are no faster.
MAX_COHORT = {"cpu": (40, 0.8e9), "cuda": (500, 4e9)}
PROGRESS_SECONDS, RECORD_SECONDS = 0.25, 10


class Worker:
    def __init__(self, job: Job, device: str, send: Callable[..., None], stop: threading.Event) -> None:
        self.job, self.device, self.send, self.stop = job, device, send, stop
        self.cold, self.shorter = 2, shorter_runs(job)

    def train(self) -> None:
        seeds = self.job.seeds
        most, memory = MAX_COHORT[self.device]
        if len(seeds) > 1:
            most = max(1, min(most, int(memory / Cohort(self.job, seeds[:1], self.device).memory())))
        for n, share in enumerate(split_evenly(seeds, -(-len(seeds) // most))):
            if n:
                gc.collect()  # a cohort's tensors hang in cycles, and would pile up beside the next one's
            with ExitStack() as locks:
                # In rising order, so that two commands cannot wait for each other.
                if all(self._lock(seed, locks) for seed in share):
                    self._train_locked(share)

    def _lock(self, seed: int, locks: ExitStack) -> bool:
        run = self.job.run(seed)
        while not self.stop.is_set():
            try:
                locks.enter_context(run.lock().acquire(timeout=2))
            except filelock.Timeout:
                self.send(
                    notice=f"another command is training some seeds of {self.job.title}; waiting for it"
                )
            else:
                run.tidy()
                return True
        return False

    def _train_locked(self, seeds: Sequence[int]) -> None:
        """Checkpoints may differ in age. The seeds furthest behind catch up with the next, and join them."""
        while not self.stop.is_set():
            pending = list(filter(self.job.awaits, seeds))
            ended = {*seeds} - {*pending}
            failed = {seed for seed in ended if self.job.run(seed).status() == FAILED}
            self.send(failed=sorted(failed), seeds=sorted(ended - failed), steps=self.job.goal)
            if not pending:
                return
            self._advance(*self._laggards(pending))

    def _laggards(self, seeds: Sequence[int]) -> tuple[Cohort, int | None]:
        checkpoints = {seed: self._checkpoint(seed) for seed in seeds}
        updates = {
            seed: int(checkpoint.get("trainer.updates", 0)) for seed, checkpoint in checkpoints.items()
        }
        least, *later = sorted(set(updates.values()))
        seeds = [seed for seed in seeds if updates[seed] == least]
        cohort = Cohort(self.job, seeds, self.device, [checkpoints[seed] for seed in seeds if least])
        if self.job.is_built_in:  # no other code runs in this process
            cohort.trainer.seal()
        return cohort, min(later, default=None)

    def _checkpoint(self, seed: int) -> Arrays:
        try:
            return load_arrays(self.job.run(seed).checkpoint)
        except FileNotFoundError:
            job, own = self.job.member(seed)
            if checkpoint := borrowed_checkpoint(job, own, self.shorter if job is self.job else []):
                self.send(notice=f"{job.title} goes on from the stored runs that have fewer steps")
            return checkpoint
        except Damaged as error:
            self.send(notice=f"{error}, so that seed starts again")
            return {}

    def _advance(self, cohort: Cohort, until: int | None) -> None:
        def report() -> None:
            self.send(
                seeds=cohort.seeds, steps=cohort.steps, latest=cohort.curves.latest_return(), trained=True
            )
            if refusal := cohort.trainer.refusal:
                self.send(notice=f"{self.job.title} trains slowly, without call replay, as {refusal}")

        def goes_on() -> bool:
            return cohort.updates != until and not self.stop.is_set()

        while self.cold and goes_on() and not cohort.arrived:
            cohort.update()  # loads the kernels, and then records the update, which says nothing of the rate
            self.cold -= 1
        self.send(seeds=cohort.seeds, steps=cohort.steps)
        checkpoint_seconds = self.job.config["checkpoint_seconds"]
        intervals = {
            report: PROGRESS_SECONDS,
            cohort.save_checkpoints: checkpoint_seconds,
            cohort.save_records: min(RECORD_SECONDS, checkpoint_seconds),
        }
        due = {action: time.monotonic() + seconds for action, seconds in intervals.items()}
        while goes_on() and not cohort.arrived:
            for action, seconds in intervals.items():
                if time.monotonic() >= due[action]:
                    action()
                    due[action] = time.monotonic() + seconds
            cohort.update(lambda: goes_on() and time.monotonic() < min(due.values()))
        if cohort.updates:
            for action in intervals:
                action()


def _describe(error: Exception) -> str:
    """One that crax did not foresee names the last line of the user's code that led to it."""
    if isinstance(error, CraxError):
        return str(error)
    places = [
        f" (at {Path(frame.f_code.co_filename).name}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not (is_library(frame.f_globals) or is_crax(frame.f_globals.get("__name__", "")))
    ]
    return f"{type(error).__name__}: {error}{''.join(places[-1:])}"


def main() -> int:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    # Whatever a user's component prints goes to the log, not among the messages.
    messages = os.dup(1)
    os.dup2(2, 1)

    def send(**message: Any) -> None:
        try:
            os.write(messages, json.dumps(message).encode() + b"\n")
        except BrokenPipeError:
            stop.set()

    watch_parent(stop, 2 * GRACE_SECONDS)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # the moments of unused weights decay into them, and they are slow
    requests = os.fdopen(int(sys.argv[1]), "rb")
    while requests.peek(1):
        job, device, sys.path[:] = pickle.load(requests)
        with job.log.open("ab") as log:
            os.dup2(log.fileno(), 1), os.dup2(log.fileno(), 2)
        try:
            Worker(job, device, send, stop).train()
        except Exception as error:
            send(error=_describe(error))
            print(time.ctime(), f"seeds {job.seeds}", traceback.format_exc(), file=sys.stderr)
            return 1
        if stop.is_set():
            break
        send(idle=True)
        gc.collect()
    return 0
