"""Goes on from a run with fewer steps. Unless a schedule spans the run, that is the start of a longer one."""

from contextlib import suppress

import numpy as np

from crax.measures.series import measured_steps
from crax.metrics.curves import point_steps
from crax.storage.job import Job
from crax.storage.other_code import samples
from crax.storage.store import Arrays, Damaged, Run, load_arrays


def shorter_runs(job: Job) -> list[tuple[int, str]]:
    """The steps and folders of the study's runs that differ from the job's only in those, longest first."""
    batch, found = job.config["lanes"] * job.config["window"], []
    for folder, record in samples(job):
        settings = record["settings"]
        has_more = -(-settings["steps"] // batch) * batch < job.config["steps"]
        if has_more and settings | {"steps": job.config["steps"]} == job.settings:
            found.append((settings["steps"], folder.name))
    return sorted(found, reverse=True)


def borrowed_checkpoint(job: Job, seed: int, shorter: list[tuple[int, str]]) -> Arrays:
    """Where the furthest of those runs ended or has come to, as a checkpoint of the job's. Or nothing."""
    found: list[tuple[Arrays, int]] = []
    for steps, name in shorter:
        run = Run.of(job.folder.with_name(name), seed)
        for file in (run.end, run.checkpoint):
            with suppress(FileNotFoundError, Damaged):
                found += [(arrays, steps)] if (arrays := load_arrays(file)).get("extendable") else []
    if not found:
        return {}
    checkpoint, steps = max(found, key=lambda own: int(own[0]["trainer.updates"]))
    taken = int(checkpoint["trainer.updates"]) * job.config["lanes"] * job.config["window"]
    return _stretch(checkpoint, steps, taken, job.config["steps"])


def _stretch(checkpoint: Arrays, steps: int, taken: int, more: int) -> Arrays:
    """Each point of its curves joins the longer run's point that its middle lies in."""
    old = point_steps(steps)
    point = np.searchsorted(point_steps(more), old - np.diff(old, prepend=0) / 2)
    for key in ("curves.episodes", "curves.losses", "infos.sums"):
        sums, checkpoint[key] = checkpoint[key], np.zeros_like(checkpoint[key])
        np.add.at(np.moveaxis(checkpoint[key], -2, 0), point, np.moveaxis(sums, -2, 0))
    checkpoint["curves.episodes"][np.searchsorted(point_steps(more), taken)] += checkpoint[
        "curves.overshoot"
    ][0]
    checkpoint["curves.overshoot"][:] = 0
    known = dict(zip(measured_steps(steps), checkpoint["measures"], strict=True))
    measures = [known.get(step, np.nan * known[0]) for step in measured_steps(more)]
    return checkpoint | {"measures": np.array(measures), "evaluations": np.array(np.nan)}
