"""One condition of a study, and the seeds to train under it."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from crax.errors import require
from crax.runs.store import MODEL_COPY, Run


@dataclass(frozen=True)
class Job:
    env: str  # such as "HeavenHell-3"
    method: str  # such as "GRU-CRAux"
    seeds: list[int]
    settings: dict[str, Any]  # what determines the numbers
    config: dict[str, Any]  # all of it, resolved
    sources: dict[Path, str] = field(default_factory=dict)  # the user's files, with the digests in `settings`
    details: list[str] = field(default_factory=list)  # what else tells it from the other jobs of its sweep

    @property
    def title(self) -> str:
        return f"{self.env} {self.method}" + (f" ({', '.join(self.details)})" if self.details else "")

    @cached_property
    def name(self) -> str:
        """A readable slug, and a hash of the settings."""
        hashed = digest(json.dumps([self.env, self.settings], sort_keys=True).encode())
        slugs = (re.sub(r"[^A-Za-z0-9-]+", "-", label)[:40].strip("-") for label in (self.env, self.method))
        return "_".join([*slugs, hashed[:12]])

    @property
    def output(self) -> Path:
        return Path(self.config["output_dir"]).expanduser()

    @property
    def folder(self) -> Path:
        return self.output / "runs" / self.name

    @property
    def model(self) -> Path | None:
        """The study's copy of the user's .pomdp file, which cannot change under a run."""
        return self.folder / MODEL_COPY if "sha256" in self.settings["env"] else None

    @property
    def log(self) -> Path:
        return self.folder / "workers.log"

    @property
    def goal(self) -> int:
        """The step at which this job leaves its runs."""
        return self.config["steps"]

    def member(self, seed: int) -> tuple["Job", int]:
        """Whose run an entry of `seeds` stands for. Only a job of several trials has others' runs."""
        return self, seed

    def population_config(self, seeds: Sequence[int]) -> dict[str, Any]:
        """What builds a trainer for these entries of `seeds`."""
        if self.model:
            return self.config | {"env": self.config["env"] | {"path": str(self.model)}}
        return self.config

    def run(self, seed: int) -> Run:
        job, own = self.member(seed)
        return Run.of(job.folder, own)

    def awaits(self, seed: int) -> bool:
        return not self.run(seed).ended()

    def pending(self) -> list[int]:
        return list(filter(self.awaits, self.seeds))


def split_evenly(seeds: Sequence[int], parts: int) -> list[list[int]]:
    return [list(seeds[n * len(seeds) // parts : (n + 1) * len(seeds) // parts]) for n in range(parts)]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def read_unchanged(path: Path, expected: str) -> bytes:
    content = path.read_bytes()
    require(
        digest(content) == expected,
        f"{path} has changed since this command began. Restore it to go on, or keep it to start new runs",
    )
    return content
