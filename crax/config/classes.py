"""Options that are given in Python, as a class or a function, with no YAML file."""

import inspect
import os
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf

from crax.config.compose import CONF, quoted
from crax.config.job import built_in
from crax.config.schema import OPTIONS
from crax.errors import require
from crax.storage.code import SCRIPT
from crax.storage.job import Passed
from crax.storage.script import is_importable

_OPTION = "passed"
_SHARED = {"learner": "shared/actor_critic@_here_", "optimizer": "shared/rates@_here_"}


@contextmanager
def as_options(classes: dict[str, Any], overrides: Sequence[str]) -> Generator[list[str]]:
    """Makes each an option of its group meanwhile. Yields the overrides that choose them."""
    store, choices = ConfigStore.instance(), []
    try:
        for group, thing in classes.items():
            require(group in OPTIONS, f"{group} takes no class. These do: {', '.join(OPTIONS)}")
            if _is_gymnasium(thing):
                keys = getattr(thing, "keywords", {})
                choices += ["env=gymnasium", f"env.id={quoted(_bare(thing).__name__)}"]
                choices += [f"+env.kwargs.{key}={written(value)}" for key, value in keys.items()]
            else:
                store.store(_OPTION, _option(group, thing, overrides), group=group)
                choices.append(f"{group}={_OPTION}")
        yield choices
    finally:
        for group in classes:
            store.repo.get(group, {}).pop(f"{_OPTION}.yaml", None)


def passed(config: Any, classes: Sequence[Any]) -> Passed:
    """What the config names and a worker could not find: from these, or from Gymnasium's registry."""
    named = {_bare(thing).__name__: _bare(thing) for thing in classes}
    require(len(named) == len({*map(_bare, classes)}), "two of the classes have one name. Rename one")
    found: Passed = {}
    for group in OPTIONS:
        module, _, name = str(config[group].get("_target_")).rpartition(".")
        if module == SCRIPT and name in named:
            found[group] = name, "_target_", named[name]
    id = str(config["env"].get("id"))
    if _is_gymnasium(named.get(id)):
        found["env"] = id, "id", EnvSpec(id, named[id])
    elif (spec := gymnasium.registry.get(id)) and _is_of_script(spec.entry_point):
        found["env"] = id, "id", spec
    return found


def target_of(thing: Any) -> str:
    """One that can be imported has the `_target_` that a YAML file would give it."""
    own = _bare(thing)
    return f"{own.__module__}.{own.__qualname__}" if is_importable(own) else f"{SCRIPT}.{own.__name__}"


def written(value: Any) -> str:
    """As the value of an override."""
    if isinstance(value, str | os.PathLike):
        return str(value) if str(value).isidentifier() else quoted(str(value))
    if isinstance(value, range | list | tuple):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{written(own)}" for key, own in value.items()) + "}"
    return "null" if value is None else str(value)


def _option(group: str, thing: Any, overrides: Sequence[str]) -> dict[str, Any]:
    """Its keys are its arguments. They start from its defaults, or those of the built-in that it extends."""
    own, given = _bare(thing), getattr(thing, "keywords", {})
    require(
        getattr(own, "__name__", "").isidentifier() and not getattr(thing, "args", ()),
        f"{group} must be a class or a named function, or a partial of one with keywords only",
    )
    for key, value in given.items():
        require(_is_plain(value), f"{group}.{key} must be a number, text, None or a list of them")
    arguments = inspect.signature(own).parameters
    takes_any = any(argument.kind == argument.VAR_KEYWORD for argument in arguments.values())
    keys = {key: value for key, value in _inherited(group, own).items() if takes_any or key in arguments}
    keys |= {name: argument.default for name, argument in arguments.items() if _is_plain(argument.default)}
    named = {override.partition("=")[0] for override in overrides}
    keys |= {name: MISSING for name in arguments if f"{group}.{name}" in named}
    keys = {"horizon": 100} | keys if group == "env" else keys | {"label": own.__name__}
    defaults = [*filter(None, [_SHARED.get(group)]), "_self_"]
    return keys | given | {"defaults": defaults, "_target_": target_of(own)}


def _inherited(group: str, kind: Any) -> dict[Any, Any]:
    options = {target: option for option, target in built_in(group).items()}
    for target in filter(options.__contains__, map(target_of, getattr(kind, "__mro__", ()))):
        keys: Any = OmegaConf.to_container(OmegaConf.load(CONF / group / f"{options[target]}.yaml"))
        return {key: value for key, value in keys.items() if key != "name"}
    return {}


def _bare(thing: Any) -> Any:
    return thing.func if isinstance(thing, partial) else thing


def _is_gymnasium(thing: Any) -> bool:
    return isinstance(own := _bare(thing), type) and issubclass(own, gymnasium.Env)


def _is_of_script(entry_point: Any) -> bool:
    return getattr(_bare(entry_point), "__module__", None) == SCRIPT


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
