"""What a run's JSON file holds."""

import platform
import uuid
from functools import cache
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from crax.runs.job import Job, digest
from crax.runs.store import Run

Curve = dict[str, list[Any]]  # "step" and each metric, with None where a metric has no value yet


def make_record(
    job: Job, seed: int, status: str, curve: Curve, device: str | None = None, error: str | None = None
) -> dict[str, Any]:
    run = job.run(seed)
    return {
        "id": run.read()["id"] if run.status() else uuid.uuid4().hex[:16],
        "env": job.env,
        "method": job.method,
        "seed": seed,
        "status": status,
        "error": error,
        "settings": job.settings,
        "config": job.config | {"seed": seed},
        "versions": _versions() | {"device": device},
        "curve": curve,
    }


def from_other_source(record: dict[str, Any]) -> bool:
    return bool(record["curve"]["step"]) and record["versions"]["crax_source"] != _versions()["crax_source"]


def other_release(job: Job) -> str | None:
    """One that left the same method in the job's study. Its defaults may have been different."""
    for folder in job.folder.parent.glob(f"{job.name.rpartition('_')[0]}_*"):
        for run in map(Run, islice(folder.glob("seed_*.json"), int(folder != job.folder))):
            if run.status() and (release := run.read()["versions"]["crax"]) != _versions()["crax"]:
                return release
    return None


@cache
def _versions() -> dict[str, str | None]:
    # The digest tells apart checkouts that share a version number.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return {
        **{package: version(package) for package in ("crax", "torch", "numba", "numpy")},
        "crax_source": digest(sources),
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
