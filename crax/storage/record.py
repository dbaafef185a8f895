"""What a run's JSON file holds."""

import platform
import uuid
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

from crax.storage.job import Job
from crax.storage.paths import hide, shareable
from crax.storage.store import UNFINISHED

Record = dict[str, Any]


def new_record(job: Job, seed: int, tuning: bool = False) -> Record:
    """Of a training that has yet to take its first step."""
    return {
        "id": uuid.uuid4().hex[:16],
        "began": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "tuning": tuning,
        "status": UNFINISHED,
        "error": None,
        **describe(job, seed),
        "curve": {"step": []},
    }


def describe(job: Job, seed: int, device: str | None = None) -> Record:
    """The fields that come from the command that trains a run."""
    return {
        "env": job.env,
        "method": job.method,
        "seed": seed,
        "settings": job.settings,
        "config": hide(shareable(job.config)) | {"seed": seed},
        "modules": job.modules,
        "versions": _versions() | {"device": device},
    }


@cache
def _versions() -> dict[str, str | None]:
    return {
        **{package: version(package) for package in ("crax", "torch", "numba", "numpy", "gymnasium")},
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
