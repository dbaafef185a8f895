"""Keys that came after the first release. A run's name leaves them out while they change nothing."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

Settings = dict[str, Any]
_OPTIMIZERS = ("adam", "adamw", "rmsprop")

# The group, its options that have the key, the key, and the value that keeps the first behaviour.
NEUTRAL = [
    ("representation", ("gru",), "keep_bias", 0.0),
    ("representation", ("lru",), "layer_norm", False),
    ("learner", ("a2c",), "entropy_decay_share", 1.0),
    ("optimizer", _OPTIMIZERS, "lookup_lr_factor", 1.0),
    ("optimizer", _OPTIMIZERS, "late_lr_factor", 1.0),
    ("optimizer", _OPTIMIZERS, "late_from", 0.4),
]


def without_neutral(settings: Settings) -> Settings:
    settings = deepcopy(settings)
    for component, key, value in _later_keys(settings):
        if component.get(key) == value:
            del component[key]
    return settings


def with_neutral(settings: Settings) -> Settings:
    """So that runs can be compared key by key."""
    settings = deepcopy(settings)
    for component, key, value in _later_keys(settings):
        component.setdefault(key, value)
    return settings


def flatten(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys, as on the command line."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}".removesuffix(".name"), value


def _later_keys(settings: Settings) -> Iterator[tuple[Settings, str, float]]:
    for group, options, key, value in NEUTRAL:
        component = settings.get(group)
        if isinstance(component, dict) and component.get("name") in options:
            yield component, key, value
