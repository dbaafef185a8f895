"""Other instances of the problem that an agent was trained on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from crax.config.checks import check_keys
from crax.config.mistakes import CONFIG_ERRORS, explain
from crax.config.schema import OPTIONS
from crax.envs.base import Spec
from crax.errors import CraxError, require

# The fields of a Spec that its networks' inputs and outputs follow from.
_SPACES = {
    "n_actions": "number of actions",
    "action_parts": "parts of an action",
    "continuous": "continuous actions",
    "categories": "classes of an observation",
    "n_reals": "real numbers in an observation",
    "masked": "action masks",
    "picture": "picture",
}


def overridden(env: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """The `env` group after overrides as the command line takes them. `+` may be left out."""
    passed = {key: env[key] for key in ("_target_", "id") if not isinstance(env.get(key, ""), str)}
    schema = OPTIONS["env"].get(env.get("name", ""))
    cfg = OmegaConf.create({"env": OmegaConf.structured(schema) if schema else {}})
    cfg.env.merge_with(env | dict.fromkeys(passed, ""))
    OmegaConf.set_struct(cfg, True)
    try:
        for override in OverridesParser.create().parse_overrides(list(overrides)):
            key = override.key_or_group
            require(
                key.startswith("env.") and not (override.is_sweep_override() or override.is_delete()),
                f"{override.input_line}: give one value for a key below env, as in env.size=5",
            )
            is_new = override.is_add() or override.is_force_add() or key.startswith("env.kwargs.")
            OmegaConf.update(cfg, key, override.value(), force_add=is_new)
        check_keys(cfg.env, "env.")
        changed: Any = OmegaConf.to_container(cfg.env, resolve=True)
    except CONFIG_ERRORS as error:
        raise CraxError(explain(error)) from None
    return changed | {key: thing for key, thing in passed.items() if not changed[key]}


def fitted(trained_on: Spec, other: Spec) -> Spec:
    """What to build the networks for, so that the weights fit and TrueBelief follows the other's model."""
    for field, words in _SPACES.items():
        then, now = getattr(trained_on, field), getattr(other, field)
        require(
            then == now, f"that instance does not fit the agent: {words} {_brief(now)}, not {_brief(then)}"
        )
    return replace(trained_on, model=other.model)


def _brief(value: Any) -> str:
    is_long = isinstance(value, tuple) and len(value) > 4
    return f"{sum(value):,} in {len(value):,} parts" if is_long else str(value)
