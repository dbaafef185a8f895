"""What `crax` does with a config: checks every job before any trains, runs them, and concludes."""

import sys
from collections import defaultdict
from collections.abc import Generator, Iterator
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
from omegaconf import DictConfig, OmegaConf

from crax.cli.closing import conclude
from crax.cli.errors import plain_errors
from crax.cli.launch import Task, launch, launcher_kind
from crax.config.checks import MAX_SEEDS, check_seeds
from crax.config.compose import without
from crax.config.job import make_job
from crax.errors import MeaninglessCombination, require
from crax.execution.announce import announce
from crax.execution.runner import Outcome, choose_device, run_job, run_single
from crax.storage.job import Job

MAX_JOBS, MAX_RUNS = 1000, 100_000  # Slurm's arrays hold 1,001 jobs by default
TOO_LARGE = (
    f"a sweep may have at most {MAX_JOBS:,} jobs and {MAX_RUNS:,} runs. Split it into several commands"
)
_IN_TITLE = ("env", "representation", "aux_topology", "+method", "+ablation", "+alternative")


def single(cfg: DictConfig) -> None:
    """Without -m: one job, on this machine."""
    with plain_errors("crax"):  # here too, or Hydra would print a line of its own first
        require(launcher_kind(HydraConfig.get()) == "Basic", "only a sweep uses a launcher. Add -m")
        conclude([run_single(make_job(cfg))])


def sweep(sweeper: Any, arguments: list[str]) -> None:
    shares = list(islice(_shares(sweeper, arguments), MAX_JOBS + 1))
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
    conclude(outcomes)


def combinations(sweeper: Any, arguments: list[str]) -> Iterator[tuple[DictConfig, list[str], list[str]]]:
    """For each combination: its config with all seeds, its overrides, and those that its title must name.

    `${hydra:...}` reads that config until the next one is given.
    """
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
def meaningful() -> Generator[None]:
    """A grid may hold combinations that mean nothing."""
    try:
        yield
    except MeaninglessCombination as reason:
        print(f"crax: skipping a job: {reason}", file=sys.stderr)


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


def _shares(sweeper: Any, arguments: list[str]) -> Iterator[Task]:
    """Jobs of the asked size. A run comes once, though the sweep may vary a key that it does not use."""
    seen: defaultdict[tuple[Path, str], set[int]] = defaultdict(set)
    for config, _, swept in combinations(sweeper, arguments):
        if config.device == "auto" and _asks_for_gpus(config.hydra.launcher):
            config.device = "cuda"
        with meaningful():
            job = make_job(without(config, "hydra"))
            taken = seen[job.output.resolve(), job.key]
            seeds = sorted(set(job.seeds) - taken)
            taken.update(seeds)
            size = job.config["seeds_per_job"] or len(job.seeds)
            for share in (seeds[n : n + size] for n in range(0, len(seeds), size)):
                span = f"seed {share[0]}" if len(share) == 1 else f"seeds {share[0]} to {share[-1]}"
                details = swept if share == job.seeds else [*swept, span]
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
