"""Names the runs that a composed config stands for. Quick: it imports no torch."""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from crax.config.checks import check_keys, check_parts, check_problem, check_seeds, has_embedding, has_task
from crax.config.components import load_problem, name_of
from crax.config.compose import CONF
from crax.config.schema import OPTIONS
from crax.envs.pomdp import POMDP
from crax.errors import require
from crax.storage.code import TRAINING, Modules, is_crax, modules_of, modules_of_targets, name_of_code
from crax.storage.job import Job, Passed, with_passed
from crax.storage.other_code import accepting
from crax.storage.paths import hide
from crax.storage.script import modules_of_object, pickled
from crax.storage.settings import Settings
from crax.system.fingerprint import digest

# Keys that change no number of a run. The seed has its own place in a run's name.
OPERATIONAL = (
    "seed",
    "output_dir",
    "accept_code",
    "device",
    "fast_paths",
    "workers",
    "seeds_per_job",
    "env_workers",
    "checkpoint_seconds",
    "measures",
    "wandb",
)


def make_job(cfg: DictConfig, passed: Passed | None = None) -> Job:
    passed = passed or {}
    require(
        cfg.tuned.method or len(cfg.tuned) == 1, "a table of tuned values needs +method to choose its row"
    )
    config: Any = OmegaConf.to_container(cfg, resolve=True, throw_on_missing=True)
    del config["tuned"]
    check_keys(cfg, "")
    config["steps"] = int(config["steps"])  # users write 2e6
    seeds = check_seeds(config["seed"])
    check_parts(cfg, config)
    settings = _chosen(config, has_task(cfg))
    problem = load_problem(with_passed(config, passed)["env"])
    check_problem(cfg, problem)
    for note in getattr(problem, "notes", ()):
        _say_once(note)
    if not has_embedding(cfg, problem):
        del settings["embedding"]
    groups = sorted(settings.keys() & OPTIONS.keys() - {"env"})
    targets = [config[group]["_target_"] for group in groups if group not in passed]
    training = modules_of_targets([TRAINING, *targets])
    for group in groups:
        training |= modules_passed(passed, group)
    settings["env"], own = identify_problem(settings["env"], config["env"], problem, passed)
    if not isinstance(problem, POMDP):  # that is known by its tables, whichever code made them
        training |= own
    settings["code"] = name_of_code(training)
    modules = {"training": training, "problem": own}
    sent = pickled("a class", passed) if passed else b""
    job = Job(problem.name, _method(config, settings), seeds, hide(settings), config, modules, passed=sent)
    names = config["accept_code"]
    return accepting(job, list(map(str, names if isinstance(names, list) else [names]))) if names else job


@cache
def _say_once(note: str) -> None:
    print(f"crax: {note}", file=sys.stderr)


def _method(config: dict[str, Any], settings: Settings) -> str:
    """Such as GRU-CRAux. The paper's task and learner have no label."""
    labels = [
        config[group].get("label", name_of(config[group])) for group in ("representation", "aux_topology")
    ]
    labels += [
        config[group].get("label")
        for group in ("embedding", "aux_task", "learner", "critic")
        if group in settings
    ]
    return "-".join(filter(None, labels))


def _chosen(config: dict[str, Any], with_task: bool) -> Settings:
    """The keys that determine a run's numbers, as a record will hold them."""
    settings = json.loads(json.dumps({key: value for key, value in config.items() if key not in OPERATIONAL}))
    if not with_task:
        del settings["aux_task"]
        settings["optimizer"].pop("aux_lr", None)
    if not with_task or not config["replay"]["updates"]:
        settings["replay"] = {"updates": 0}
    for group in filter(settings.__contains__, OPTIONS):
        component = settings[group]
        component.pop("label", None)
        given = component.pop("name", None)
        # A built-in part goes by its option's name, so that a later release may move it.
        if names := [name for name, target in built_in(group).items() if target == component["_target_"]]:
            del component["_target_"]
            component["name"] = given if given in names else names[0]
    return settings


def modules_passed(passed: Passed, group: str) -> Modules:
    return modules_of_object(passed[group][0], passed[group][2]) if group in passed else {}


def identify_problem(
    settings: Settings, env: dict[str, Any], problem: Any, passed: Passed
) -> tuple[Settings, Modules]:
    """An environment's settings, with digests of what it is in place of where it is, and its modules."""
    modules = modules_of(
        [env["_target_"], getattr(problem, "environment", ""), *getattr(problem, "modules", ())]
    )
    modules |= modules_passed(passed, "env")
    settings, path = dict(settings), Path(str(env.get("path", ""))).expanduser()
    if model := getattr(problem, "digest", None):
        settings["model"] = model
    if path.is_file():
        del settings["path"]
    if not isinstance(problem, POMDP):
        own = {name: value for name, value in modules.items() if not is_crax(name)}
        if path.is_file():  # also as a setting, since accepting other code does not accept other data
            own["path"] = settings["content"] = digest(path.read_bytes())
        settings |= {"source": name_of_code(own)} if own else {}
    return settings, modules


@cache
def built_in(group: str) -> dict[str, str]:
    """Each option's _target_."""
    return {option: OmegaConf.load(CONF / group / f"{option}.yaml")._target_ for option in OPTIONS[group]}
