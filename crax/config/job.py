"""Names the runs that a composed config stands for. Quick: it imports no torch."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from crax.config.checks import check_keys, check_parts, check_problem, check_seeds, has_task
from crax.config.components import load_problem, name_of
from crax.config.compose import CONF
from crax.config.schema import OPTIONS
from crax.config.sources import target_files, with_imports
from crax.runs.job import Job, digest
from crax.runs.settings import Settings, without_neutral

# Keys that change no number of a run. The seed has its own place in a run's name.
OPERATIONAL = (
    "seed",
    "output_dir",
    "device",
    "fast_paths",
    "workers",
    "seeds_per_job",
    "checkpoint_seconds",
    "measures",
    "wandb",
)

Sources = dict[Path, str]  # the user's files, and their digests


def make_job(cfg: DictConfig) -> Job:
    config: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
    check_keys(cfg, "")
    config["steps"] = int(config["steps"])  # users write 2e6
    seeds = check_seeds(config["seed"])
    check_parts(cfg, config)
    sources: Sources = {}
    settings = _settings(config, has_task(cfg), sources)
    problem = load_problem(config["env"])
    check_problem(cfg, problem)
    _add_files(settings["env"], config["env"], problem, sources)
    return Job(problem.name, _method(config, settings), seeds, settings, config, sources)


def _method(config: dict[str, Any], settings: Settings) -> str:
    """Such as GRU-CRAux. The paper's task and learner have no label."""
    labels = [
        config[group].get("label", name_of(config[group])) for group in ("representation", "aux_topology")
    ]
    labels += [settings.get(group, {}).get("label") for group in ("aux_task", "learner")]
    return "-".join(filter(None, labels))


def _settings(config: dict[str, Any], with_task: bool, sources: Sources) -> Settings:
    """What determines a run's numbers, and nothing else. Its hash names the run.

    A key added in a later release belongs in `runs.settings.NEUTRAL`, or stored runs would be trained
    again. The tests pin the names.
    """
    # As a record will hold them, so that the name can be worked out from one.
    settings = json.loads(json.dumps({key: value for key, value in config.items() if key not in OPERATIONAL}))
    if not with_task:
        del settings["aux_task"]
        settings["optimizer"].pop("aux_lr", None)
    if not with_task or not config["replay"]["updates"]:
        settings["replay"] = {"updates": 0}
    for group in filter(settings.__contains__, OPTIONS):
        component, targets = settings[group], built_in(group)
        component["name"] = name_of(component)
        if component["_target_"] == targets.get(component["name"]):
            del component["_target_"]  # so that a later release may move it
        elif component["_target_"] not in targets.values():
            component["source"] = source_digest(component["_target_"], sources)
    return without_neutral(settings)


def _add_files(settings: Settings, env: dict[str, Any], problem: Any, sources: Sources) -> None:
    """Names an environment by the content of its files, wherever they are."""
    files = list(map(Path, getattr(problem, "sources", ())))
    path = Path(str(env.get("path", ""))).expanduser()
    if env["_target_"] == built_in("env")["pomdp_file"]:
        del settings["path"]
        settings["sha256"] = digest(path.read_bytes())
    elif path.is_file():
        files.append(path)
    if files:
        settings["sources"] = _digests(with_imports(files), sources)


def source_digest(target: str, sources: Sources) -> str:
    """Of the files behind a user's component, which it adds to `sources`."""
    return digest("".join(_digests(target_files(target), sources)).encode())


def _digests(files: Sequence[Path], sources: Sources) -> list[str]:
    return [sources.setdefault(file, digest(file.read_bytes())) for file in files]


@cache
def built_in(group: str) -> dict[str, str]:
    """Each option's _target_."""
    return {option: OmegaConf.load(CONF / group / f"{option}.yaml")._target_ for option in OPTIONS[group]}
