"""Runs one job: trains whichever of its seeds have not ended yet."""

import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import filelock
import joblib

from crax.errors import CraxError, require
from crax.study import pool
from crax.study.job import Job
from crax.study.progress import Progress
from crax.study.record import make_record
from crax.study.store import FAILED, FINISHED, MODEL_COPY, UNFINISHED, replacing
from crax.tracking.launch import following


class Outcome(NamedTuple):
    job: Job
    errors: list[str]


def run_job(job: Job) -> Outcome:
    """What goes wrong is returned, not raised, so that a sweep goes on and can list it all at the end."""
    try:
        with following(job):
            errors = _train(job)
        records = [job.run(seed).read() for seed in job.seeds]
    except (CraxError, OSError) as error:
        return Outcome(job, [str(error)])
    if not errors and any(record["status"] == UNFINISHED for record in records):
        errors = ["a worker was stopped before it finished"]
    errors += [f"seed {record['seed']} {record['error']}" for record in records if record["status"] == FAILED]
    return Outcome(job, errors)


def choose_device(device: str) -> str:
    if device == "cpu":
        return device
    import torch  # slow to import, and otherwise only workers need it

    require(device == "auto" or torch.cuda.is_available(), "device=cuda, but torch finds no CUDA device")
    return "cuda" if torch.cuda.is_available() else "cpu"


def announce(job: Job) -> None:
    """Gives each new run an empty record, so that a report made meanwhile knows what is missing."""
    (job.folder / "locks").mkdir(parents=True, exist_ok=True)
    if "path" in job.config["env"] and not (job.folder / MODEL_COPY).exists():
        with replacing(job.folder / MODEL_COPY) as copy:
            copy.write(Path(job.config["env"]["path"]).read_bytes())
    for seed in job.seeds:
        run = job.run(seed)
        with suppress(filelock.Timeout), run.lock().acquire(blocking=False):
            if run.status() is None:
                run.write(make_record(job, seed, UNFINISHED, {"step": []}))


def _train(job: Job) -> list[str]:
    seeds = [seed for seed in job.seeds if job.run(seed).status() not in (FINISHED, FAILED)]
    if len(seeds) < len(job.seeds):
        print(
            f"{job.title}: {len(job.seeds) - len(seeds)} of {len(job.seeds)} runs have already ended",
            file=sys.stderr,
        )
    if not seeds:
        return []
    device = choose_device(job.config["device"])
    workers = min(len(seeds), job.config["workers"] or (1 if device == "cuda" else joblib.cpu_count()))
    with closing(Progress(job.title, seeds, job.config["steps"])) as progress:
        return pool.train(job, seeds, device, workers, job.log, progress.show)
