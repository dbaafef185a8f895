"""Runs one job: trains whichever of its seeds have not ended yet."""

import os
import sys
from contextlib import closing
from typing import NamedTuple

import joblib

from crax.errors import CraxError, require
from crax.execution import pool
from crax.execution.announce import announce
from crax.execution.progress import Progress
from crax.storage.job import Job
from crax.storage.other_code import other_code
from crax.storage.store import FAILED
from crax.system import signals
from crax.tracking.launch import following


class Outcome(NamedTuple):
    job: Job
    errors: list[str]

    @property
    def failure(self) -> str:
        log = f"\n    log: {self.job.log}" if self.job.log.exists() else ""
        return f"{self.job.title}: {'; '.join(self.errors)}{log}"


def run_single(job: Job) -> Outcome:
    """A job that is not part of a sweep."""
    choose_device(job.config["device"])
    announce(job)
    return run_job(job)


def run_job(job: Job, at_once: int = 1) -> Outcome:
    """What goes wrong is returned, not raised, so that a sweep goes on and can list it all at the end.

    `at_once` jobs share this machine's cores and terminal.
    """
    try:
        with following(job):
            errors = _resume(job, at_once)
        records = [job.run(seed).read() for seed in job.seeds]
    except (CraxError, OSError) as error:
        return Outcome(job, [str(error)])
    errors += [f"seed {record['seed']} {record['error']}" for record in records if record["status"] == FAILED]
    return Outcome(job, errors)


def choose_device(device: str) -> str:
    """No rule for when a GPU is quicker has been measured, so `auto` is the CPU."""
    if device != "cuda":
        return "cpu"
    with signals.deferred():
        import torch  # slow to import, and otherwise only workers need it

    require(torch.cuda.is_available(), "device=cuda, but torch finds no CUDA device")
    return device


def usable_cores() -> int:
    """Not every cluster confines a job to the cores that it was given."""
    given = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(joblib.cpu_count(), int(given or sys.maxsize))


def _resume(job: Job, at_once: int) -> list[str]:
    seeds = job.pending()
    if ended := len(job.seeds) - len(seeds):
        print(f"{job.title}: {ended} of {len(job.seeds)} runs have already ended", file=sys.stderr)
    for sentence in other_code(job) if seeds else ():
        print(f"{job.title}: {sentence}", file=sys.stderr)
    if saved := sum(job.run(seed).checkpoint.exists() for seed in seeds):
        print(f"{job.title}: {saved} of {len(job.seeds)} runs go on from a checkpoint", file=sys.stderr)
    return train(job, seeds, at_once)


def train(job: Job, seeds: list[int], at_once: int = 1) -> list[str]:
    """Takes these of the job's seeds to its goal, and returns what went wrong."""
    if not seeds:
        return []
    cores = max(1, usable_cores() // at_once)
    device = choose_device(job.config["device"])
    workers = min(len(seeds), job.config["workers"] or (1 if device == "cuda" else cores))
    terminal = at_once == 1 and sys.stderr.isatty()
    with closing(Progress(job.title, seeds, job.goal, terminal)) as progress:
        errors = pool.train(job, seeds, device, workers, progress.show)
    return errors or ["a worker was stopped before it finished"] * any(map(job.awaits, seeds))
