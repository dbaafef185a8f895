"""Brings what an older release stored to today's format, as it is read. Nothing else knows of old formats."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from crax.envs.pomdp_file import pomdp_file
from crax.errors import CraxError
from crax.storage.paths import hide, shareable
from crax.system.fingerprint import digest

MODEL_COPY = "model.pomdp"  # beside the runs that were trained on a user's file
_OPTIMIZERS = ("adam", "adamw", "rmsprop")
# Keys that format 1 could leave out: the group, its options that have the key, and the value that it meant.
_ENTROPY_ALONE: dict[str, Any] = dict.fromkeys(
    ("barrier_weight", "final_barrier_weight", "bonus_weight"), 0.0
)
_ENTROPY_ALONE |= {
    "cooling_steps": None,
    "final_heat": None,
    "optimism": 0.0,
    "reheating": False,
    "max_discount": 1.0,
    "eligibility_traces": False,
    "critic_clock": False,
}
_GYM: dict[str, Any] = {"wrappers": [], "state_key": None, "masks": False, "joint_actions": True}
_UNSTATED: list[tuple[str, tuple[str, ...], dict[str, Any]]] = [
    ("env", ("gymnasium",), _GYM | {"pictures": False, "integer_codes": False, "standardise": False}),
    ("representation", ("gru",), {"keep_bias": 0.0}),
    ("representation", ("lru",), {"layer_norm": False, "input_gate": False}),
    ("learner", ("a2c", "ppo"), _ENTROPY_ALONE | {"robust_scales": False, "entropy_decay_share": 1.0}),
    ("optimizer", _OPTIMIZERS, {"max_step": None, "heat_exponent": 0.0}),
    ("optimizer", _OPTIMIZERS, {"lookup_lr_factor": 1.0, "actor_lr_factor": 1.0, "critic_lr_factor": 1.0}),
]


def upgrade_record(record: dict[str, Any], path: Path) -> dict[str, Any]:
    if record["format"] > 1:
        return record
    settings, config, job = record["settings"], record["config"], path.parent.name
    for group, options, keys in _UNSTATED:
        for parts in (settings, config):
            # A user's learner or optimizer passes keys on to crax's, whose defaults have changed.
            is_own = "_target_" in settings.get(group, {})
            if group in ("learner", "optimizer") if is_own else parts.get(group, {}).get("name") in options:
                parts[group] = keys | parts[group]
    for optimizer in (settings["optimizer"], config["optimizer"]):
        if optimizer.get("late_lr_factor") == 1:  # any other factor stays, and keeps its runs apart
            del optimizer["late_lr_factor"]
            optimizer.pop("late_from", None)
    settings["critic"], config["critic"] = {"name": "history"}, {"name": "history"}
    # Format 1 knew nothing of crax's code, and knew a user's by digests of its bytes.
    files = {}
    for group, own in settings.items():
        if isinstance(own, dict):
            own.pop("label", None)
            if digests := [*filter(None, [own.pop("source", None)]), *own.pop("sources", [])]:
                files[group] = digests
    settings["code"] = "format1" + f"-{digest(repr(files).encode())[:6]}" * bool(files)
    if "env" in files:
        settings["env"]["source"] = digest(repr(files["env"]).encode())
    if "sha256" in settings["env"]:
        settings["env"]["model"] = _model(path.parent / MODEL_COPY, settings["env"].pop("sha256"))
    return record | {
        "id": f"{job[:-13][:30]}{job[-13:]}_{record['seed']}",  # as W&B knows it
        "began": "",
        "tuning": False,
        "modules": {"training": {}, "problem": {}},
        "files": files,
        "config": {"measures": False, "fast_paths": True, "env_workers": 1} | hide(shareable(config)),
    }


def upgrade_arrays(arrays: dict[str, np.ndarray], version: int) -> dict[str, np.ndarray]:
    if version == 1 and "updates" in arrays:  # a checkpoint. Agents have only gained entries
        arrays["trainer.updates"] = arrays.pop("updates")
        arrays = {"measures": np.array(np.nan), "evaluations": np.array(np.nan)} | arrays
        arrays |= {
            "infos.names": np.array(""),
            "infos.sums": np.array(0.0),
            "curves.overshoot": np.zeros((1, 4)),
        }
    return arrays


def edited_files(record: dict[str, Any], group: str, files: Sequence[Path]) -> bool:
    """Whether the user's files behind a part differ from those that a format 1 record knew."""
    now = [digest(file.read_bytes()) for file in files if file.is_file()]
    return not {*now, digest("".join(now).encode())}.issuperset(record.get("files", {}).get(group, ()))


def _model(copy: Path, expected: str) -> str:
    with suppress(OSError, CraxError):
        if digest(copy.read_bytes()) == expected:
            return _parsed(copy, expected)
    return expected


@cache
def _parsed(copy: Path, _: str) -> str:
    return pomdp_file(str(copy)).digest
