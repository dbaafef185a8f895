"""Turns a group's config into the thing that it names."""

from functools import partial
from pkgutil import resolve_name
from typing import Any

from crax.errors import CraxError


def factory(component: dict[str, Any], *arguments: Any, without: tuple[str, ...] = ()) -> partial[Any]:
    """The `_target_`, with these arguments and the component's own keys filled in."""
    target = component["_target_"]
    try:
        target = target if callable(target) else resolve_name(target)
    except (ImportError, AttributeError) as error:
        raise CraxError(f"cannot import _target_ {component['_target_']}: {error}") from error
    keys = {
        key: value for key, value in component.items() if key not in ("_target_", "name", "label", *without)
    }
    # A class that is written for one seed knows how to serve many.
    return partial(getattr(target, "for_population", target), *arguments, **keys)


def load_problem(env: dict[str, Any]) -> Any:
    """A POMDP, or else an object with a `name` and an `environment`: the dotted name of what steps it."""
    return factory(env, without=("horizon",))()


def name_of(component: dict[str, Any]) -> str:
    return component.get("name", component["_target_"].rpartition(".")[2])
