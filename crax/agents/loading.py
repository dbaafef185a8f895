"""Finds a run, and rebuilds its agent without running code that its files name."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from crax.agents.agent import Agent
from crax.config.classes import passed, target_of
from crax.config.components import load_problem
from crax.config.compose import use_own_folder
from crax.config.job import built_in, identify_problem, modules_passed
from crax.config.schema import OPTIONS
from crax.envs.base import PictureToken
from crax.errors import CraxError, require
from crax.ops.sparse import Sparse
from crax.storage.code import SCRIPT, files_of, is_crax, is_passed, is_unchanged, modules_of
from crax.storage.filters import Where
from crax.storage.job import Passed, with_passed
from crax.storage.migration import edited_files
from crax.storage.paths import restore
from crax.storage.results import CONDITION, read_runs
from crax.storage.settings import ENV_DIGESTS
from crax.storage.store import FAILED, FINISHED, MODEL_COPY, Arrays, Run, agent_arrays, find_runs, load_arrays
from crax.training.evaluation import examples


def load_agent(
    path: str | os.PathLike[str],
    *,
    env: str | None = None,
    method: str | None = None,
    variant: str | None = None,
    seed: int | None = None,
    where: Where = (),
    classes: Sequence[Any] = (),
    trust_code: bool = False,
    allow_changes: bool = False,
) -> Agent:
    """The agent of a run's `seed_N.json`, or of the one run of a folder that these labels and `where` leave.

    A run with your own component or Gymnasium module needs `trust_code`, which lets it be imported.
    `classes` are those that were passed to `crax.train`. A run whose problem or networks have changed
    since it was trained needs `allow_changes`. An unfinished run gives the agent of its checkpoint.
    """
    path = Path(path).expanduser()
    labels = {"env": env, "method": method, "variant": variant, "seed": seed}
    run = Run(path) if path.suffix == ".json" and path.is_file() else _choose(path, labels, where)
    record = run.read()
    config, given = _config(run, record, trust_code, classes)
    if trust_code:
        use_own_folder()
    arrays, steps = _stored(run, record)
    problem = load_problem(with_passed(config, given)["env"])

    def refuse(changed: list[str]) -> None:
        require(
            allow_changes or not changed,
            f"{', '.join(changed)} changed after {run.path} was trained. "
            "To load it all the same, pass allow_changes=True",
        )

    refuse(_edited(record, config, problem, given))
    if "calibration" in arrays:
        problem.calibration = arrays.pop("calibration")
    state = {key: torch.from_numpy(value[None]) for key, value in arrays.items()}
    example = {key.removeprefix("example."): state.pop(key) for key in [*state] if key.startswith("example.")}
    agent = Agent(with_passed(config, given), problem, record["seed"], steps)
    agent.load(state, f"{run.agent} does not fit the networks that its settings describe")
    if example and not all(is_unchanged(*item) for item in record["modules"]["training"].items()):
        then = example.pop("logits")
        tokens = (PictureToken if "picture" in example else Sparse)(**example)
        now = examples(agent.topology.encoders, agent.learner.actor, tokens)
        same = torch.allclose(now["logits"], then, rtol=0.01, atol=0.01)
        refuse([] if same else ["the code of its encoder or actor"])
    return agent


def _stored(run: Run, record: dict[str, Any]) -> tuple[Arrays, int]:
    """Its agent's arrays, and the steps that it was trained for."""
    config = record["config"]
    require(record["status"] != FAILED, f"{run.path} has no agent, as its run {record['error']}")
    if record["status"] == FINISHED:
        require(not (fault := run.agent_fault()), f"{fault}. Run its command again to train it anew")
        return load_arrays(run.agent), config["steps"]
    require(run.checkpoint.exists(), f"{run.path} is unfinished, and has no checkpoint yet")
    arrays = load_arrays(run.checkpoint)
    steps = int(arrays["trainer.updates"]) * config["lanes"] * config["window"]
    warnings.warn(
        f"{run.path} is unfinished: its agent has had {steps:,} of {config['steps']:,} steps", stacklevel=3
    )
    return agent_arrays(arrays), steps


def _edited(record: dict[str, Any], config: dict[str, Any], problem: Any, given: Passed) -> list[str]:
    """What is not as it was in training, of the problem and of the user's modules."""
    then = record["settings"]["env"]
    now, of_problem = identify_problem(then | {"path": ""}, config["env"], problem, given)
    modules = {name: own for name, own in record["modules"]["training"].items() if not is_crax(name)}
    of_script = {name: own for group in given for name, own in modules_passed(given, group).items()}
    edited = [
        name.removeprefix(f"{SCRIPT}.") if is_passed(name) else f"the module {name}"
        for name, before in modules.items()
        if not (of_script.get(name) == before or is_unchanged(name, before))
    ]
    for group in record["settings"].keys() & OPTIONS.keys():
        own = of_problem if group == "env" else modules_of([config[group]["_target_"]])
        paths = (
            (config[group].get("path"), config[group].get("kwargs", {}).get("path")) if group == "env" else ()
        )
        files = [
            *files_of(name for name in own if not (is_crax(name) or is_passed(name))),
            *map(Path, filter(None, paths)),
        ]
        edited += [f"a file of its {group}"] * edited_files(record, group, files)
    known = ENV_DIGESTS if "files" not in record else ["model"]
    if not edited and any(then[name] != now.get(name) for name in known if name in then):
        edited.append(f"the problem {record['env']}")
    return edited


def _choose(folder: Path, labels: dict[str, Any], where: Where) -> Run:
    runs = chosen = read_runs(find_runs(folder), where)[0]
    for name, value in labels.items():
        chosen = chosen if value is None else chosen[chosen[name] == value]
    if len(chosen) != 1:
        left = chosen if len(chosen) else runs
        choices = {name: left[name].unique().tolist() for name in (*CONDITION, "seed")}
        listed = "; ".join(f"{k} in {v}" for k, v in choices.items() if len(v) > 1 or not len(chosen))
        raise CraxError(f"{len(chosen)} runs in {folder} match. Choose {listed}")
    return Run.of(chosen["folder"].item(), chosen["seed"].item())


def _config(
    run: Run, record: dict[str, Any], trust_code: bool, classes: Sequence[Any]
) -> tuple[dict[str, Any], Passed]:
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
    foreign = [target for target in foreign if target not in map(target_of, classes)]
    if ":" in (gym_id := str(config["env"].get("id", ""))):
        foreign.append(gym_id)
    foreign += [str(wrapper.get("_target_")) for wrapper in config["env"].get("wrappers", ())]
    given = passed(config, classes)
    needed = {name for own in record["modules"].values() for name in own if is_passed(name)}
    missing = ", ".join(
        sorted({name.partition(".")[2] for name in needed} - {own[0] for own in given.values()})
    )
    require(not missing, f"{run.path} needs {missing}, from a script or a notebook. Pass classes=[{missing}]")
    require(
        trust_code or not foreign,
        f"{run.path} needs to import {', '.join(foreign)}. "
        "To allow that, pass trust_code=True, or --trust-code to crax-report",
    )
    if settings["env"].get("name") == "pomdp_file":
        config["env"]["path"] = str(run.path.parent / MODEL_COPY)
    return config, given
