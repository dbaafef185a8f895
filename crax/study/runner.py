"""Runs one job: trains whichever of its seeds have not ended yet."""

import math
import os
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import filelock
import joblib

from crax.errors import CraxError, require
from crax.files import replacing
from crax.runs.job import Job, digest, read_unchanged
from crax.runs.record import from_other_source, make_record, other_release
from crax.runs.store import FAILED, UNFINISHED
from crax.study import pool, signals
from crax.study.progress import Progress
from crax.tracking.launch import following

# On CUDA an update is thousands of small launches, whatever the number of seeds. By estimate, not by
# measurement, that takes as long as one core needs for about this many seeds.
CUDA_SEEDS_PER_CORE = 32


class Outcome(NamedTuple):
    job: Job
    errors: list[str]


def run_single(job: Job) -> Outcome:
    """A job that is not part of a sweep."""
    if job.config["device"] == "cuda":
        choose_device("cuda")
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
    if not errors and any(record["status"] == UNFINISHED for record in records):
        errors = ["a worker was stopped before it finished"]
    errors += [f"seed {record['seed']} {record['error']}" for record in records if record["status"] == FAILED]
    return Outcome(job, errors)


def choose_device(device: str, seeds_per_core: float = math.inf) -> str:
    if device == "cpu" or (device == "auto" and seeds_per_core < CUDA_SEEDS_PER_CORE):
        return "cpu"
    with signals.deferred():
        import torch  # slow to import, and otherwise only workers need it

    require(device == "auto" or torch.cuda.is_available(), "device=cuda, but torch finds no CUDA device")
    return "cuda" if torch.cuda.is_available() else "cpu"


def announce(job: Job) -> None:
    """Gives each new run an empty record, so that a report made meanwhile knows what is missing."""
    (job.folder / "locks").mkdir(parents=True, exist_ok=True)
    if copy := job.model:
        expected = job.settings["env"]["sha256"]
        if not copy.exists() or digest(copy.read_bytes()) != expected:
            with replacing(copy) as file:
                file.write(read_unchanged(Path(job.config["env"]["path"]).expanduser(), expected))
    for seed in job.seeds:
        run = job.run(seed)
        if run.status() is None:
            with suppress(filelock.Timeout), run.lock().acquire(blocking=False):
                if run.status() is None:
                    run.write(make_record(job, seed, UNFINISHED, {"step": []}))
        elif run.checkpoint.exists() and run.ended():  # its worker was killed at the very end
            run.checkpoint.unlink(missing_ok=True)


def usable_cores() -> int:
    """Not every cluster confines a job to the cores that it was given."""
    given = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(joblib.cpu_count(), int(given or sys.maxsize))


def _resume(job: Job, at_once: int) -> list[str]:
    seeds = job.pending()
    if len(seeds) < len(job.seeds):
        print(
            f"{job.title}: {len(job.seeds) - len(seeds)} of {len(job.seeds)} runs have already ended",
            file=sys.stderr,
        )
    if stale := sum(map(from_other_source, (job.run(seed).read() for seed in job.seeds))):
        print(
            f"{job.title}: {stale} stored runs were made by other crax source code, and are kept. "
            "If you have changed the method, use a new output_dir",
            file=sys.stderr,
        )
    if len(seeds) == len(job.seeds) and (release := other_release(job)):
        print(
            f"{job.title}: crax {release} stored runs of it here with other settings, so these are new. "
            "To go on with those, see the changelog",
            file=sys.stderr,
        )
    if saved := sum(job.run(seed).checkpoint.exists() for seed in seeds):
        print(f"{job.title}: {saved} of {len(job.seeds)} runs go on from a checkpoint", file=sys.stderr)
    return train(job, seeds, at_once)


def train(job: Job, seeds: list[int], at_once: int = 1) -> list[str]:
    """Takes these of the job's seeds to its goal, and returns what went wrong."""
    if not seeds:
        return []
    cores = max(1, usable_cores() // at_once)
    device = choose_device(job.config["device"], len(job.seeds) / cores)
    workers = min(len(seeds), job.config["workers"] or (1 if device == "cuda" else cores))
    terminal = at_once == 1 and sys.stderr.isatty()
    with closing(Progress(job.title, seeds, job.goal, terminal)) as progress:
        return pool.train(job, seeds, device, workers, job.log, progress.show)
