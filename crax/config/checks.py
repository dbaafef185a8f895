"""Refuses a composed config whose values are out of range, or mean nothing together."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from itertools import product
from math import prod
from typing import Any

from omegaconf import DictConfig, OmegaConf

from crax.config.components import name_of
from crax.config.mistakes import unknown_key
from crax.config.schema import OPTIONS
from crax.envs.pomdp import POMDP
from crax.errors import CraxError, MeaninglessCombination, require

MAX_SEEDS = 10_000
MAX_BATCH, MAX_ACTIVATIONS = 2**18, 2**26
_SIZES = [
    ("width",),
    ("latent",),
    ("memory",),
    ("memory", "heads"),
    ("memory", "head_width"),
    ("heads", "head_width"),
]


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
        if key not in rules:
            raise CraxError(unknown_key(name, list(rules)))
        if isinstance(value, DictConfig):
            check_keys(value, f"{name}.")
        elif rule := rules[str(key)]:
            require(rule["holds"](value), f"{name} must be {rule['description']}, not {value}")


def check_parts(cfg: DictConfig, config: dict[str, Any]) -> None:
    """What no single key shows. `config` is `cfg`, resolved."""
    for group in OPTIONS:
        require(isinstance(config[group], dict) and "_target_" in config[group], f"{group} needs a _target_")
    batch, learner, replay = config["lanes"] * config["window"], config["learner"], config["replay"]
    require(batch >= 2, "lanes × window must be at least 2")
    _check_batch("lanes × window", batch, config, ("representation", "aux_topology", "aux_task", "learner"))
    require(
        (learner.get("entropy_weight") == 0) == (learner.get("final_entropy_weight") == 0),
        "the entropy's weight decays geometrically, so learner.entropy_weight and "
        "learner.final_entropy_weight must both be 0 or both be positive",
    )
    if _trait(cfg.aux_topology, "trains_encoder", True) and not _trait(cfg.representation, "learned", True):
        raise MeaninglessCombination(
            f"aux_topology={name_of(config['aux_topology'])} needs a representation with weights to train, "
            f"and representation={name_of(config['representation'])} has none"
        )
    if has_task(cfg) and replay["updates"]:
        batch = replay["segments"] * replay["length"]
        _check_batch("replay.segments × replay.length", batch, config, ("representation", "aux_task"))
        least = 2 * replay["length"] * config["lanes"]
        require(
            replay["capacity"] >= least,
            f"replay.capacity must be at least 2 × replay.length × lanes = {least:,}",
        )


def _check_batch(name: str, steps: int, config: dict[str, Any], groups: Sequence[str]) -> None:
    """An update holds the activations of all its steps, and each of _SIZES multiplies those of a step."""
    require(steps <= MAX_BATCH, f"{name} must be at most {MAX_BATCH:,}")
    for part, keys in product((config[group] for group in groups), _SIZES):
        if all(isinstance(part.get(key), int) for key in keys):
            size = steps * prod(part[key] for key in keys)
            require(
                size <= MAX_ACTIVATIONS, f"{name} × {' × '.join(keys)} must be at most {MAX_ACTIVATIONS:,}"
            )


def check_problem(cfg: DictConfig, problem: Any) -> None:
    if _trait(cfg.representation, "needs_model", False) and not isinstance(problem, POMDP):
        raise MeaninglessCombination(
            f"representation=belief needs a finite POMDP's model, and {problem.name} has none"
        )
    if _trait(cfg.representation, "needs_model", False) and has_embedding(cfg, problem):
        raise MeaninglessCombination("representation=belief reads the observation itself, and no embedding")
    if _trait(cfg.critic, "needs_state", False) and not getattr(problem, "state", True):
        raise MeaninglessCombination(
            f"critic=history_state needs the hidden state, and {problem.name} tells none. "
            "In a Gymnasium problem, put numbers in `info` at every reset and step, under env.state_key"
        )


def has_embedding(cfg: DictConfig, problem: Any) -> bool:
    return bool(getattr(problem, "picture", None)) or not _trait(cfg.embedding, "only_pictures", False)


def has_task(cfg: DictConfig) -> bool:
    return _trait(cfg.aux_topology, "has_task", True)


def _trait(node: DictConfig, name: str, default: bool) -> bool:
    return getattr(OmegaConf.get_type(node), name, default)
