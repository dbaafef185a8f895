"""Finds a finished run, and rebuilds its agent without running code that its files name."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import torch

from crax.agent import Agent
from crax.config.build import build_env, build_networks
from crax.config.components import load_problem
from crax.config.compose import use_own_folder
from crax.config.job import built_in
from crax.config.schema import OPTIONS
from crax.errors import CraxError, require
from crax.learners.base import ActorCritic
from crax.population import Population
from crax.results import CONDITION, read_runs
from crax.runs.job import digest
from crax.runs.store import FINISHED, MODEL_COPY, Run, find_runs, load_arrays
from crax.topologies import Topology


def load_agent(
    path: str | os.PathLike[str],
    *,
    env: str | None = None,
    method: str | None = None,
    variant: str | None = None,
    seed: int | None = None,
    trust_code: bool = False,
) -> Agent:
    """The agent of a run's `seed_N.json`, or of the one run in a folder that has these labels.

    A run with your own component or Gymnasium module needs `trust_code`, which lets it be imported.
    """
    path = Path(path).expanduser()
    labels = {"env": env, "method": method, "variant": variant, "seed": seed}
    run = Run(path) if path.suffix == ".json" and path.is_file() else _choose(path, labels)
    record = run.read()
    require(record["status"] == FINISHED, f"{run.path} has no agent, as its run is {record['status']}")
    config = _config(run, record, trust_code)
    if trust_code:
        use_own_folder()

    make_env = partial(build_env, config, load_problem(config["env"]))
    spec = make_env(Population([0], lanes=1)).spec

    def networks() -> tuple[Topology, ActorCritic]:
        return build_networks(config, Population([record["seed"]], lanes=1), spec)

    topology, learner = networks()
    state = {key: torch.from_numpy(value[None]) for key, value in load_arrays(run.agent).items()}
    try:
        torch.nn.ModuleDict({"topology": topology, "learner": learner}).load_state_dict(state)
    except RuntimeError as error:
        raise CraxError(f"{run.agent} does not fit the networks that its settings describe") from error
    return Agent(make_env, topology.eval(), learner.eval(), lambda: networks()[0])


def _choose(folder: Path, labels: dict[str, Any]) -> Run:
    runs = chosen = read_runs(find_runs(folder))[0]
    for name, value in labels.items():
        chosen = chosen if value is None else chosen[chosen[name] == value]
    if len(chosen) != 1:
        left = chosen if len(chosen) else runs
        choices = {name: left[name].unique().tolist() for name in (*CONDITION, "seed")}
        listed = "; ".join(f"{k} in {v}" for k, v in choices.items() if len(v) > 1 or not len(chosen))
        raise CraxError(f"{len(chosen)} runs in {folder} match. Choose {listed}")
    return Run.of(chosen["folder"].item(), chosen["seed"].item())


def _config(run: Run, record: dict[str, Any], trust_code: bool) -> dict[str, Any]:
    """The stored config, with each built-in `_target_` looked up by its name instead of being believed."""
    config, settings = record["config"], record["settings"]
    foreign = []
    for group in OPTIONS:
        if "_target_" in settings.get(group, {}):
            foreign.append(config[group]["_target_"])
        elif group in settings:
            name = settings[group]["name"]
            require(name in OPTIONS[group], f"{run.path} has {group}={name}, which this crax does not know")
            config[group]["_target_"] = built_in(group)[name]
        else:  # a group that the method does not use
            config[group] = {"_target_": next(iter(built_in(group).values()))}
    if ":" in (gym_id := str(config["env"].get("id", ""))):
        foreign.append(gym_id)
    require(
        trust_code or not foreign,
        f"{run.path} needs to import {', '.join(foreign)}. "
        "To allow that, pass trust_code=True, or --trust-code to crax-report",
    )
    if "sha256" in settings["env"]:
        config["env"]["path"] = str(copy := run.path.parent / MODEL_COPY)
        require(
            digest(copy.read_bytes()) == settings["env"]["sha256"],
            f"{copy} is not the file that was trained on",
        )
    return config
