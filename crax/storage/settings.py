"""A run's settings: what determines its numbers, as nested dictionaries."""

from collections.abc import Iterator
from typing import Any

Settings = dict[str, Any]

# In `settings["env"]`: digests of a finite POMDP's tables, and of any other problem's modules.
ENV_DIGESTS = ("model", "source")


def without_digests(settings: Settings) -> Settings:
    """What the user chose, apart from the code and the files that it was run with."""
    env = {key: value for key, value in settings["env"].items() if key not in ENV_DIGESTS}
    return {key: value for key, value in settings.items() if key != "code"} | {"env": env}


def flatten(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys, as on the command line."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}".removesuffix(".name"), value
