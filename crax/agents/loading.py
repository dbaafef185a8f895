"""Finds a finished run, and rebuilds its agent without running code that its files name."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import torch

from crax.agents.agent import Agent
from crax.config.build import build_env, build_networks
from crax.config.components import load_problem
from crax.config.compose import use_own_folder
from crax.config.job import built_in, identify_problem
from crax.config.schema import OPTIONS
from crax.envs.base import PictureToken
from crax.errors import CraxError, require
from crax.learners.base import ActorCritic
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.storage.code import files_of, is_crax, is_unchanged, modules_of
from crax.storage.migration import edited_files
from crax.storage.paths import restore
from crax.storage.results import CONDITION, read_runs
from crax.storage.settings import ENV_DIGESTS
from crax.storage.store import FINISHED, MODEL_COPY, Run, find_runs, load_arrays
from crax.topologies import Topology
from crax.training.evaluation import examples


def load_agent(
    path: str | os.PathLike[str],
    *,
    env: str | None = None,
    method: str | None = None,
    variant: str | None = None,
    seed: int | None = None,
    trust_code: bool = False,
    allow_changes: bool = False,
) -> Agent:
    """The agent of a run's `seed_N.json`, or of the one run in a folder that has these labels.

    A run with your own component or Gymnasium module needs `trust_code`, which lets it be imported.
    One whose problem or networks have changed since it was trained needs `allow_changes`.
    """
    path = Path(path).expanduser()
    labels = {"env": env, "method": method, "variant": variant, "seed": seed}
    run = Run(path) if path.suffix == ".json" and path.is_file() else _choose(path, labels)
    record = run.read()
    require(record["status"] == FINISHED, f"{run.path} has no agent, as its run is {record['status']}")
    config = _config(run, record, trust_code)
    if trust_code:
        use_own_folder()

    require(not (fault := run.agent_fault()), f"{fault}. Run its command again to train it anew")
    problem = load_problem(config["env"])

    def refuse(changed: list[str]) -> None:
        require(
            allow_changes or not changed,
            f"{', '.join(changed)} changed after {run.path} was trained. "
            "To load it all the same, pass allow_changes=True",
        )

    refuse(_edited(record, config, problem))
    arrays = load_arrays(run.agent)
    if "calibration" in arrays:
        problem.calibration = arrays.pop("calibration")
    make_env = partial(build_env, config, problem)
    one_lane = make_env(Population([0], lanes=1))

    def networks() -> tuple[Topology, ActorCritic]:
        return build_networks(config, Population([record["seed"]], lanes=1), one_lane.spec)

    topology, learner = networks()
    state = {key: torch.from_numpy(value[None]) for key, value in arrays.items()}
    example = {key.removeprefix("example."): state.pop(key) for key in [*state] if key.startswith("example.")}
    try:
        torch.nn.ModuleDict({"topology": topology, "learner": learner}).load_state_dict(state)
    except RuntimeError as error:
        raise CraxError(f"{run.agent} does not fit the networks that its settings describe") from error
    agent = Agent(one_lane, make_env, topology.eval(), learner.eval(), lambda: networks()[0])
    if example and not all(is_unchanged(*item) for item in record["modules"]["training"].items()):
        then = example.pop("logits")
        now = examples(
            topology.encoders, learner.actor, (PictureToken if "picture" in example else Sparse)(**example)
        )
        same = torch.allclose(now["logits"], then, rtol=0.01, atol=0.01)
        refuse([] if same else ["the code of its encoder or actor"])
    return agent


def _edited(record: dict[str, Any], config: dict[str, Any], problem: Any) -> list[str]:
    """What is not as it was in training, of the problem and of the user's modules."""
    then = record["settings"]["env"]
    now, of_problem = identify_problem(then | {"path": ""}, config["env"], problem)
    modules = {name: own for name, own in record["modules"]["training"].items() if not is_crax(name)}
    edited = [f"the module {name}" for name, before in modules.items() if not is_unchanged(name, before)]
    for group in record["settings"].keys() & OPTIONS.keys():
        own = of_problem if group == "env" else modules_of([config[group]["_target_"]])
        paths = (
            (config[group].get("path"), config[group].get("kwargs", {}).get("path")) if group == "env" else ()
        )
        files = [*files_of(name for name in own if not is_crax(name)), *map(Path, filter(None, paths))]
        edited += [f"a file of its {group}"] * edited_files(record, group, files)
    known = ENV_DIGESTS if "files" not in record else ["model"]
    if not edited and any(then[name] != now.get(name) for name in known if name in then):
        edited.append(f"the problem {record['env']}")
    return edited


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
    config, settings = restore(record["config"]), record["settings"]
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
    foreign += [str(wrapper.get("_target_")) for wrapper in config["env"].get("wrappers", ())]
    require(
        trust_code or not foreign,
        f"{run.path} needs to import {', '.join(foreign)}. "
        "To allow that, pass trust_code=True, or --trust-code to crax-report",
    )
    if settings["env"].get("name") == "pomdp_file":
        config["env"]["path"] = str(run.path.parent / MODEL_COPY)
    return config
