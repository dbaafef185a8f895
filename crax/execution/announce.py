"""Makes a job's folder ready for training, and for a report that is made meanwhile."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import filelock

from crax.envs.pomdp_file import pomdp_file
from crax.errors import require
from crax.execution.pool import IN_WORKER
from crax.storage.job import Job
from crax.storage.record import Record, new_record
from crax.storage.store import FINISHED, Run
from crax.system.files import replacing


def announce(job: Job, tuning: bool = False) -> None:
    """Gives each run that needs training a record. With `tuning`, marks them all as part of a search."""
    require(
        not os.environ.get(IN_WORKER),
        "a worker imported a module that starts training. Put its crax.train call under "
        '`if __name__ == "__main__":`, or pass the class itself to crax.train',
    )
    (job.folder / "locks").mkdir(parents=True, exist_ok=True)
    if job.model:
        _copy_model(job, job.model)
    labels: Record = {"env": job.env, "method": job.method}
    labels |= {} if job.accepted else {"modules": job.modules}  # other code may have made the same tables
    stored = list(map(Run, job.folder.glob("seed_*.json")))
    if any(not labels.items() <= run.stored().items() for run in stored[:1] + stored[-1:]):
        for run in stored:
            _amend(run, labels)
    for seed in job.seeds:
        run = job.run(seed)
        if _needs_record(run):
            _start(run, job, seed)
        elif run.checkpoint.exists() and run.ended():  # its worker was killed at the very end
            run.checkpoint.unlink(missing_ok=True)
        if tuning:
            _amend(run, {"tuning": True})


def _needs_record(run: Run) -> bool:
    status = run.status()
    return status is None or (status == FINISHED and bool(run.agent_fault()))


def _start(run: Run, job: Job, seed: int) -> None:
    with suppress(filelock.Timeout), run.lock().acquire(blocking=False):
        if _needs_record(run):
            if old := run.stored():
                print(f"crax: {run.agent_fault()}, so that seed is trained again", file=sys.stderr)
            run.write(new_record(job, seed, old.get("tuning", False)))


def _amend(run: Run, fields: Record) -> None:
    """Changes fields that determine no number, unless the run is being trained."""
    with suppress(filelock.Timeout), run.lock().acquire(blocking=False):
        if (record := run.stored()) and not fields.items() <= record.items():
            run.write(record | fields)


def _copy_model(job: Job, copy: Path) -> None:
    source = Path(job.config["env"]["path"]).expanduser()
    content = source.read_bytes()
    if copy.exists() and copy.read_bytes() == content:
        return
    job.check_problem(pomdp_file(str(source)))
    with replacing(copy) as file:
        file.write(content)
