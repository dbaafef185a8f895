"""Stored runs that have a job's settings, but were made by other code."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from crax.errors import require
from crax.storage.job import Job
from crax.storage.record import Record
from crax.storage.settings import without_digests
from crax.storage.store import Run


def accepting(job: Job, names: Sequence[str]) -> Job:
    """The job that goes on with the runs of the named code or release, if the study has any."""
    found = [
        (folder, record)
        for folder, record in _alike(job, "*")
        if {record["settings"]["code"], record["versions"]["crax"]}.intersection(names)
    ]
    codes = sorted({record["settings"]["code"] for _, record in found})
    require(
        len(codes) < 2, f"accept_code fits several sets of {job.title} runs. Name one: {', '.join(codes)}"
    )
    return replace(job, settings=found[0][1]["settings"], accepted=found[0][0].name) if found else job


def other_code(job: Job) -> Iterator[str]:
    """A sentence on each set of runs under the job's labels that it does not use."""
    for folder, record in _alike(job):
        if folder != job.folder:
            now, then = job.modules["training"], record["modules"]["training"]
            edited = [name for name in now if then.get(name, now[name]) != now[name]]
            cause = f"crax {record['versions']['crax']}"
            if 0 < len(edited) <= 3:
                cause = f"another version of {', '.join(edited)}"
            yield (
                f"the stored runs with these settings were made by {cause}, so new ones are trained. "
                f"To go on with those instead, add accept_code={record['settings']['code']}"
            )


def _alike(job: Job, pattern: str = "") -> Iterator[tuple[Path, Record]]:
    """Of `samples`, those that have the job's settings, and its model if it has one."""
    model = job.settings["env"].get("model")
    for folder, record in samples(job, pattern):
        settings = record["settings"]
        same_model = settings["env"].get("model", model) == model
        if same_model and without_digests(settings) == without_digests(job.settings):
            yield folder, record


def samples(job: Job, pattern: str = "") -> Iterator[tuple[Path, Record]]:
    """A record from each of the study's folders of runs: by default, from those with the job's labels."""
    for folder in sorted((job.output / "runs").glob(pattern or f"{job.name.rpartition('_')[0]}_*")):
        if record := next(filter(None, (Run(path).stored() for path in folder.glob("seed_*.json"))), None):
            yield folder, record
