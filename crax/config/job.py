"""Checks a composed config, and names the runs that it stands for. Quick: it imports no torch."""

import json
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from crax.config.components import load_problem
from crax.config.compose import CONF, unknown_key
from crax.config.schema import OPTIONS
from crax.config.sources import target_files, with_imports
from crax.envs.pomdp import POMDP
from crax.errors import MeaninglessCombination, require
from crax.runs.job import Job, digest
from crax.runs.settings import without_neutral

MAX_SEEDS = 10_000
MAX_BATCH, MAX_ACTIVATIONS = 2**18, 2**26
# Keys that change no number of a run. The seed has its own place in a run's name.
OPERATIONAL = (
    "seed",
    "output_dir",
    "device",
    "workers",
    "seeds_per_job",
    "checkpoint_seconds",
    "measures",
    "wandb",
)


def make_job(cfg: DictConfig) -> Job:
    config: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
    check_keys(cfg, "")
    config["steps"] = int(config["steps"])  # users write 2e6
    seeds = check_seeds(config["seed"])
    for group in OPTIONS:
        require(isinstance(config[group], dict) and "_target_" in config[group], f"{group} needs a _target_")
    require(
        2 <= config["lanes"] * config["window"] <= MAX_BATCH,
        f"lanes × window must be from 2 to {MAX_BATCH:,}",
    )

    widest = max(config[group].get("width", 1) for group in ("representation", "aux_task", "learner"))
    require(
        config["lanes"] * config["window"] * widest <= MAX_ACTIVATIONS,
        f"lanes × window × width must be at most {MAX_ACTIVATIONS:,}",
    )
    learner = config["learner"]
    require(
        (learner.get("entropy_weight") == 0) == (learner.get("final_entropy_weight") == 0),
        "the entropy's weight decays geometrically, so learner.entropy_weight and "
        "learner.final_entropy_weight must both be 0 or both be positive",
    )

    has_task = _trait(cfg.aux_topology, "has_task", True)
    if _trait(cfg.aux_topology, "trains_encoder", True) and not _trait(cfg.representation, "learned", True):
        raise MeaninglessCombination(
            f"aux_topology={_name(config['aux_topology'])} needs a representation with weights to train, "
            f"and representation={_name(config['representation'])} has none"
        )
    replay = config["replay"]
    if has_task and replay["updates"]:
        least = 2 * replay["length"] * config["lanes"]
        require(
            replay["capacity"] >= least,
            f"replay.capacity must be at least 2 × replay.length × lanes = {least:,}",
        )

    sources: dict[Path, str] = {}

    def digests(files: Sequence[Path]) -> list[str]:
        return [sources.setdefault(file, digest(file.read_bytes())) for file in files]

    settings = _settings(config, has_task, digests)
    problem = load_problem(config["env"])
    if _trait(cfg.representation, "needs_model", False) and not isinstance(problem, POMDP):
        raise MeaninglessCombination(
            f"representation=belief needs a finite POMDP's model, and {problem.name} has none"
        )
    files = list(map(Path, getattr(problem, "sources", ())))
    path = Path(str(config["env"].get("path", ""))).expanduser()
    if config["env"]["_target_"] == built_in("env")["pomdp_file"]:
        del settings["env"]["path"]
        settings["env"]["sha256"] = digest(path.read_bytes())
    elif path.is_file():
        files.append(path)
    if files:
        settings["env"]["sources"] = digests(with_imports(files))
    labels = [
        config[group].get("label", _name(config[group])) for group in ("representation", "aux_topology")
    ]
    labels += [settings.get(group, {}).get("label") for group in ("aux_task", "learner")]
    return Job(problem.name, "-".join(filter(None, labels)), seeds, settings, config, sources)


def check_seeds(seed: Any) -> list[int]:
    seeds = seed if isinstance(seed, list) else [seed]
    require(len(seeds) <= MAX_SEEDS, f"a study may have at most {MAX_SEEDS:,} seeds")
    require(
        bool(seeds) and all(type(n) is int and 0 <= n < 2**63 for n in seeds),
        f"seed must be an integer from 0 up, or a list of them, not {seed!r}",
    )
    return sorted(set(seeds))


def check_keys(node: DictConfig, prefix: str) -> None:
    schema = OmegaConf.get_type(node)
    if not is_dataclass(schema):
        return
    rules = {field.name: field.metadata for field in fields(schema)}
    for key, value in node.items():
        name = f"{prefix}{key!s}"
        require(key in rules, unknown_key(name, list(rules)))
        if isinstance(value, DictConfig):
            check_keys(value, f"{name}.")
        elif rule := rules[str(key)]:
            require(rule["holds"](value), f"{name} must be {rule['description']}, not {value}")


def _trait(node: DictConfig, name: str, default: bool) -> bool:
    return getattr(OmegaConf.get_type(node), name, default)


def _name(component: dict[str, Any]) -> str:
    return component.get("name", component["_target_"].rpartition(".")[2])


def _settings(
    config: dict[str, Any], has_task: bool, digests: Callable[[Sequence[Path]], list[str]]
) -> dict[str, Any]:
    """What determines a run's numbers, and nothing else. Its hash names the run.

    A key added in a later release belongs in `runs.settings.NEUTRAL`, or stored runs would be trained
    again. The tests pin the names.
    """
    # As a record will hold them, so that the name can be worked out from one.
    settings = json.loads(json.dumps({key: value for key, value in config.items() if key not in OPERATIONAL}))
    if not has_task:
        del settings["aux_task"]
        settings["optimizer"].pop("aux_lr", None)
    if not has_task or not config["replay"]["updates"]:
        settings["replay"] = {"updates": 0}
    for group in filter(settings.__contains__, OPTIONS):
        component, targets = settings[group], built_in(group)
        component["name"] = _name(component)
        if component["_target_"] == targets.get(component["name"]):
            del component["_target_"]  # so that a later release may move it
        elif component["_target_"] not in targets.values():
            component["source"] = source_digest(component["_target_"], digests)
    return without_neutral(settings)


def source_digest(target: str, digests: Callable[[Sequence[Path]], list[str]] | None = None) -> str:
    """Of the files behind a user's component."""
    files = target_files(target)
    return digest(
        "".join(digests(files) if digests else [digest(file.read_bytes()) for file in files]).encode()
    )


@cache
def built_in(group: str) -> dict[str, str]:
    """Each option's _target_."""
    return {option: OmegaConf.load(CONF / group / f"{option}.yaml")._target_ for option in OPTIONS[group]}
