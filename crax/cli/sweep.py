"""`crax -m`: checks every job before any trains, launches them, and concludes."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf, open_dict

from crax.cli.closing import conclude
from crax.cli.launch import Task, launch, launcher_kind
from crax.config.checks import MAX_SEEDS, check_seeds
from crax.config.job import make_job
from crax.errors import CraxError, MeaninglessCombination, require
from crax.execution.runner import Outcome, announce, choose_device, run_job
from crax.storage.job import Job

MAX_JOBS, MAX_RUNS = 1000, 100_000  # Slurm's arrays hold 1,001 jobs by default
TOO_LARGE = (
    f"a sweep may have at most {MAX_JOBS:,} jobs and {MAX_RUNS:,} runs. Split it into several commands"
)
_IN_TITLE = ("env", "representation", "aux_topology", "+method", "+ablation", "+alternative")


def sweep(sweeper: Any, arguments: list[str]) -> list[Outcome]:
    shares = list(islice(_shares(_conditions(sweeper, arguments)), MAX_JOBS + 1))
    jobs = [job for job, _ in shares]
    require(bool(jobs), "no job of this sweep means anything")
    require(len(jobs) <= MAX_JOBS and sum(len(job.seeds) for job in jobs) <= MAX_RUNS, TOO_LARGE)
    if launcher_kind(sweeper.config.hydra) != "Slurm" and any(job.config["device"] == "cuda" for job in jobs):
        choose_device("cuda")
    outcomes: list[Outcome] = []
    unfinished: list[Task] = []
    for job, config in shares:
        announce(job)
        if job.pending():
            unfinished.append((job, _own_config(job, config, len(unfinished))))
        else:
            outcomes.append(run_job(job))  # with nothing to train, it need not wait in a queue
    outcomes += launch(sweeper.hydra_context, unfinished) if unfinished else []
    _conclude_each_study(outcomes)
    return outcomes


def _conclude_each_study(outcomes: list[Outcome]) -> None:
    """A sweep may fill several folders, even with the same settings."""
    studies: defaultdict[Path, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        studies[outcome.job.output.resolve()].append(outcome)
    failures = []
    for study in studies.values():
        try:
            conclude(study)
        except CraxError as failure:
            failures.append(str(failure))
    require(not failures, "\n".join(failures))


def combinations(sweeper: Any, arguments: list[str]) -> Iterator[tuple[DictConfig, list[str], list[str]]]:
    """For each combination: its config with all seeds, its overrides, and those that its title must name."""
    for config, overrides, details in _composed(sweeper, arguments):
        yield _without_hydra(config), overrides, details


def _composed(sweeper: Any, arguments: list[str]) -> Iterator[tuple[DictConfig, list[str], list[str]]]:
    """The same with the `hydra` node, which is also what `${hydra:...}` reads until the next."""
    loader = sweeper.hydra_context.config_loader
    overrides = OverridesParser.create(config_loader=loader).parse_overrides(arguments)
    seeds = [_gather(override) for override in overrides if override.key_or_group == "seed"][-1:]
    others = {each.get_key_element(): each for each in overrides if each.key_or_group != "seed"}
    swept = {key: override for key, override in others.items() if override.is_discrete_sweep()}
    count = prod(len(list(islice(each.sweep_iterator(), MAX_JOBS + 1))) for each in swept.values())
    require(count <= MAX_JOBS, TOO_LARGE)
    for number, combination in enumerate(sweeper.split_arguments(list(others.values()), None)[0]):
        cfg = loader.load_sweep_config(sweeper.config, combination + seeds)
        cfg.hydra.job.id = cfg.hydra.job.num = number
        HydraConfig.instance().set_config(cfg)
        require(count * (len(cfg.seed) if OmegaConf.is_list(cfg.seed) else 1) <= MAX_RUNS, TOO_LARGE)
        keys = swept.keys() - _IN_TITLE
        yield cfg, combination, [text for key, text in zip(others, combination, strict=True) if key in keys]


@contextmanager
def meaningful() -> Iterator[None]:
    """A grid may hold combinations that mean nothing."""
    try:
        yield
    except MeaninglessCombination as reason:
        print(f"crax: skipping a job: {reason}", file=sys.stderr)


def _without_hydra(config: DictConfig) -> DictConfig:
    cfg = deepcopy(config)
    with open_dict(cfg):
        del cfg["hydra"]
    return cfg


def _conditions(sweeper: Any, arguments: list[str]) -> Iterator[Task]:
    for config, _, details in _composed(sweeper, arguments):
        if config.device == "auto" and _asks_for_gpus(config.hydra.launcher):
            config.device = "cuda"
        with meaningful():
            yield replace(make_job(_without_hydra(config)), details=details), config


def _asks_for_gpus(launcher: DictConfig) -> bool:
    """In any of Slurm's ways, such as gpus_per_node=1 or gres=gpu:a100:1."""
    parts = launcher, launcher.get("additional_parameters", {})
    counts = [part[key] for part in parts for key in part if str(key).startswith("gpus") and part[key]]
    resources = [
        text for part in parts for text in str(part.get("gres")).split(",") if text.startswith("gpu")
    ]
    return any(str(text).rpartition(":")[2] != "0" for text in counts + resources)


def _own_config(job: Job, condition: DictConfig, number: int) -> DictConfig:
    config = deepcopy(condition)
    config.seed, hydra = job.seeds, config.hydra
    OmegaConf.set_readonly(hydra, False)  # launchers write to it
    hydra.overrides.task.append(f"seed={job.seeds}")
    hydra.job.id = hydra.job.num = number
    hydra.job.chdir = False  # paths are relative to where the command was given
    hydra.sweep.dir = str(job.output).replace("${", r"\${")
    return config


def _shares(conditions: Iterator[Task]) -> Iterator[Task]:
    """Jobs of the asked size. A run comes once, though the sweep may vary a key that it does not use."""
    seen: defaultdict[Path, set[int]] = defaultdict(set)
    for job, config in conditions:
        seeds = sorted(set(job.seeds) - seen[job.folder.resolve()])
        seen[job.folder.resolve()].update(seeds)
        size = job.config["seeds_per_job"] or len(job.seeds)
        for share in (seeds[n : n + size] for n in range(0, len(seeds), size)):
            span = f"seed {share[0]}" if len(share) == 1 else f"seeds {share[0]} to {share[-1]}"
            details = job.details if share == job.seeds else [*job.details, span]
            yield replace(job, seeds=share, details=details), config


def _gather(override: Override) -> str:
    """seed=range(3) → seed=[0, 1, 2]"""
    values = (
        list(islice(override.sweep_iterator(), MAX_SEEDS + 1))
        if override.is_sweep_override()
        else [override.value()]
    )
    seeds = [n for value in values for n in (value if isinstance(value, list) else [value])]
    return f"seed={check_seeds(seeds)}"
