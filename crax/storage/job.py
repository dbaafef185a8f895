"""One condition of a study, and the seeds to train under it."""

import json
import pickle
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from crax.errors import require
from crax.storage.code import Modules, is_crax, is_unchanged
from crax.storage.store import HASH_DIGITS, MODEL_COPY, Run
from crax.system.fingerprint import digest

# What a script passed, for each group: its name, the key whose value it takes the place of, and itself.
Passed = dict[str, tuple[str, str, Any]]

_CHANGED = "{} has changed since this command began. Restore it to go on, or keep it to start new runs"


@dataclass(frozen=True)
class Job:
    env: str  # such as "HeavenHell-3"
    method: str  # such as "GRU-CRAux"
    seeds: list[int]
    settings: dict[str, Any]  # what determines the numbers
    config: dict[str, Any]  # all of it, resolved
    modules: dict[str, Modules] = field(default_factory=dict)  # of "training", and of the "problem"
    details: list[str] = field(default_factory=list)  # what else tells it from the other jobs of its sweep
    accepted: str = ""  # the folder of other code's runs, if the user asked to go on with them
    passed: bytes = field(default=b"", kw_only=True)  # pickled, for the workers alone

    @property
    def title(self) -> str:
        return f"{self.env} {self.method}" + (f" ({', '.join(self.details)})" if self.details else "")

    @cached_property
    def key(self) -> str:
        """A hash of the settings. Jobs that share it share their runs."""
        return digest(json.dumps(self.settings, sort_keys=True).encode())[:HASH_DIGITS]

    @cached_property
    def name(self) -> str:
        """Of its folder: the labels that its runs were first trained under, and the key."""
        slugs = (re.sub(r"[^A-Za-z0-9-]+", "-", label)[:40].strip("-") for label in (self.env, self.method))
        stored = (folder.name for folder in (self.output / "runs").glob(f"*_{self.key}"))
        return self.accepted or min(stored, default="_".join([*slugs, self.key]))

    @property
    def output(self) -> Path:
        return Path(self.config["output_dir"]).expanduser()

    @property
    def folder(self) -> Path:
        return self.output / "runs" / self.name

    @property
    def model(self) -> Path | None:
        """The study's copy of the user's .pomdp file, which cannot change under a run."""
        return self.folder / MODEL_COPY if self.settings["env"].get("name") == "pomdp_file" else None

    @property
    def log(self) -> Path:
        return self.folder / "workers.log"

    @property
    def is_built_in(self) -> bool:
        """Whether it runs no code of a user's, or of an environment's own library."""
        return all(is_crax(name) for modules in self.modules.values() for name in modules)

    @property
    def goal(self) -> int:
        """The step at which this job leaves its runs."""
        return self.config["steps"]

    def member(self, seed: int) -> tuple[Job, int]:
        """Whose run an entry of `seeds` stands for. Only a job of several trials has others' runs."""
        return self, seed

    def population_config(self, seeds: Sequence[int]) -> dict[str, Any]:
        """What builds a trainer for these entries of `seeds`."""
        config = with_passed(self.config, pickle.loads(self.passed) if self.passed else {})
        return config | {"env": config["env"] | {"path": str(self.model)}} if self.model else config

    def check_code(self) -> None:
        """Call it once the modules are imported, so that these are the ones that run."""
        for name, before in self.modules["training"].items():
            require(is_unchanged(name, before) is not False, _CHANGED.format(f"the module {name}"))

    def check_problem(self, problem: Any) -> None:
        expected, path = self.settings["env"].get("model"), self.config["env"].get("path")
        require(
            not expected or problem.digest == expected, _CHANGED.format(path or f"the model of {self.env}")
        )

    def run(self, seed: int) -> Run:
        job, own = self.member(seed)
        return Run.of(job.folder, own)

    def awaits(self, seed: int) -> bool:
        return not self.run(seed).ended()

    def pending(self) -> list[int]:
        return list(filter(self.awaits, self.seeds))


def with_passed(config: dict[str, Any], passed: Passed) -> dict[str, Any]:
    return config | {group: config[group] | {key: thing} for group, (_, key, thing) in passed.items()}


def split_evenly(seeds: Sequence[int], parts: int) -> list[list[int]]:
    return [list(seeds[n * len(seeds) // parts : (n + 1) * len(seeds) // parts]) for n in range(parts)]
