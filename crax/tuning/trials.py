"""Trains the trials of a search as ordinary runs, in as few populations as they can share."""

import json
from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from typing import Any

from crax.config.job import built_in
from crax.errors import require
from crax.execution.announce import announce
from crax.execution.runner import Outcome, train
from crax.storage.job import Job

# The keys of built-in components that take a `PerSeed`.
PER_SEED = {
    "optimizer": ("lr", "aux_lr"),
    "learner": (
        "gae_lambda",
        "value_weight",
        "entropy_weight",
        "final_entropy_weight",
        "entropy_decay_share",
        "barrier_weight",
        "final_barrier_weight",
    ),
}


@dataclass(frozen=True)
class Trials(Job):
    """Jobs that differ only in PER_SEED keys, as one. Its `seeds` are places in `members`."""

    members: list[tuple[Job, int]] = field(default_factory=list)
    until: int = 0

    @property
    def goal(self) -> int:
        return self.until

    def member(self, seed: int) -> tuple[Job, int]:
        return self.members[seed]

    def population_config(self, seeds: Sequence[int]) -> dict[str, Any]:
        config = deepcopy(super().population_config(seeds))
        for group, key in _per_seed(self):
            config[group][key] = [self.member(seed)[0].config[group][key] for seed in seeds]
        return config

    def awaits(self, seed: int) -> bool:
        return super().awaits(seed) and max(self.run(seed).read()["curve"]["step"], default=0) < self.until


def advance(jobs: Sequence[Job], until: int) -> None:
    """Trains every seed of the jobs up to a step, unless it diverges first."""
    alike = defaultdict(list)
    for job in {job.name: job for job in jobs}.values():
        announce(job, tuning=True)
        shared = deepcopy(job.settings)
        for group, key in _per_seed(job):
            shared[group].pop(key, None)
        alike[json.dumps(shared, sort_keys=True)].append(job)
    for group_of_jobs in alike.values():
        first, members = group_of_jobs[0], [(job, seed) for job in group_of_jobs for seed in job.seeds]
        details = [*first.details, f"to {until:,} steps, trials: {len(group_of_jobs)}"]
        common: dict[str, Any] = asdict(first) | {"seeds": [*range(len(members))], "details": details}
        trials = Trials(**common, members=members, until=until)
        outcome = Outcome(trials, train(trials, trials.pending()))
        require(not outcome.errors, outcome.failure)


def discard(jobs: Sequence[Job]) -> None:
    """Dropped trials keep their curves. Their checkpoints would take gigabytes."""
    for run in (job.run(seed) for job in jobs for seed in job.seeds):
        with run.lock():
            run.checkpoint.unlink(missing_ok=True)


def _per_seed(job: Job) -> list[tuple[str, str]]:
    """A user's own component gets plain numbers."""
    groups = (group for group in PER_SEED if job.config[group]["_target_"] in built_in(group).values())
    return [(group, key) for group in groups for key in PER_SEED[group] if key in job.config[group]]
