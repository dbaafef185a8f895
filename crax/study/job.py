"""One condition of a study, and the seeds to train under it."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crax.study.store import Run


@dataclass(frozen=True)
class Job:
    env: str  # such as "HeavenHell-3"
    method: str  # such as "GRU-CRAux"
    seeds: list[int]
    settings: dict[str, Any]  # what determines the numbers
    config: dict[str, Any]  # all of it, resolved

    @property
    def title(self) -> str:
        return f"{self.env} {self.method}"

    @property
    def name(self) -> str:
        """A readable slug, and a hash of the settings."""
        digest = hashlib.sha256(json.dumps([self.env, self.settings], sort_keys=True).encode()).hexdigest()
        slugs = (re.sub(r"[^A-Za-z0-9-]+", "-", label)[:40].strip("-") for label in (self.env, self.method))
        return "_".join([*slugs, digest[:12]])

    @property
    def folder(self) -> Path:
        return Path(self.config["output_dir"]).expanduser() / "runs" / self.name

    @property
    def log(self) -> Path:
        return self.folder / "workers.log"

    def run(self, seed: int) -> Run:
        return Run(self.folder / f"seed_{seed}.json")
