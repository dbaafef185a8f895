"""Where a user asked the runs to go."""

import os
from typing import Any, NamedTuple

MODES = AUTO, ONLINE, OFFLINE, DISABLED = "auto", "online", "offline", "disabled"


class Destination(NamedTuple):
    mode: str
    project: str
    entity: str | None


def requested(config: dict[str, Any]) -> Destination:
    """From the `wandb` part of a config. W&B's own variables fill in what it leaves open."""
    mode = config["mode"]
    if mode == AUTO and os.environ.get("WANDB_MODE") in MODES:
        mode = os.environ["WANDB_MODE"]
    return Destination(mode, config["project"], config["entity"] or os.environ.get("WANDB_ENTITY"))
