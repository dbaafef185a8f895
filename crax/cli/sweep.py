"""`crax -m`: checks every job before any trains, launches them, and concludes once."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import open_dict

from crax.cli.closing import conclude
from crax.config.job import MAX_SEEDS, check_seeds, make_job
from crax.errors import MeaninglessCombination, require
from crax.study.job import Job
from crax.study.runner import Outcome, announce, choose_device


def sweep(sweeper: Any, arguments: list[str]) -> list[Outcome]:
    jobs = dict(_jobs(sweeper, arguments))
    require(bool(jobs), "no job of this sweep means anything")
    for job in jobs.values():
        announce(job)
    results = sweeper.launcher.launch([list(overrides) for overrides in jobs], initial_job_idx=0)
    outcomes = [_outcome(job, result) for job, result in zip(jobs.values(), results, strict=True)]
    conclude(outcomes)
    return outcomes


def _jobs(sweeper: Any, arguments: list[str]) -> Iterator[tuple[tuple[str, ...], Job]]:
    """Each job, with its overrides."""
    loader = sweeper.hydra_context.config_loader
    overrides = OverridesParser.create(config_loader=loader).parse_overrides(arguments)
    seeds = [_gather(override) for override in overrides if override.key_or_group == "seed"][-1:]
    others = [override for override in overrides if override.key_or_group != "seed"]
    seen = set()
    for combination in sweeper.split_arguments(others, None)[0]:
        try:
            cfg = loader.load_sweep_config(sweeper.config, combination + seeds)
            with open_dict(cfg):
                del cfg["hydra"]
            job = make_job(cfg)
        except MeaninglessCombination as reason:
            print(f"crax: skipping a job: {reason}", file=sys.stderr)
            continue
        if job.config["device"] == "cuda" and sweeper.config.hydra.launcher._target_.endswith(
            "BasicLauncher"
        ):
            choose_device("cuda")
        if job.folder not in seen:  # as when the sweep varies a key that this method does not use
            seen.add(job.folder)
            size = job.config["seeds_per_job"] or len(job.seeds)
            for share in (job.seeds[n : n + size] for n in range(0, len(job.seeds), size)):
                yield (*combination, f"seed={share}"), replace(job, seeds=share)


def _gather(override: Override) -> str:
    """seed=range(3) → seed=[0, 1, 2]"""
    values = (
        list(islice(override.sweep_iterator(), MAX_SEEDS + 1))
        if override.is_sweep_override()
        else [override.value()]
    )
    seeds = [n for value in values for n in (value if isinstance(value, list) else [value])]
    return f"seed={check_seeds(seeds)}"


def _outcome(job: Job, result: Any) -> Outcome:
    try:
        return result.return_value
    except Exception as error:  # Hydra raises here whatever the job raised
        return Outcome(job, [f"{type(error).__name__}: {error}"])
