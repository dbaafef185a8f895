"""The best discounted return of the problem that some runs were trained on."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from crax import planning
from crax.envs.heaven_hell import heaven_hell
from crax.envs.pomdp import POMDP
from crax.envs.pomdp_file import pomdp_file
from crax.envs.rock_sample import rock_sample
from crax.envs.shopping import shopping
from crax.errors import CraxError
from crax.runs.job import digest
from crax.runs.store import MODEL_COPY

OPTIMUM_METRIC = "discounted_return"
TIME_LIMIT = 3  # seconds for each problem that the cache does not know
EXACT = 0.002  # bounds this close count as one value
USABLE = 0.1  # bounds further apart cannot say what solves a task
TARGET = 0.9
# A stored `_target_` is never imported: opening results runs no code from them.
DOMAINS: dict[str, Callable[..., POMDP]] = {f.__name__: f for f in (heaven_hell, shopping, rock_sample)}


class Optimum(NamedTuple):
    low: float
    high: float

    def within(self, share: float) -> bool:
        return math.isclose(self.low, self.high, rel_tol=share, abs_tol=1e-9)

    @property
    def target(self) -> float:
        """90% of the optimum, which is below it for either sign. The lower bound is the quicker to settle."""
        return self.low - (1 - TARGET) * abs(self.low) if self.within(USABLE) else math.nan


def find_optimum(runs: pd.DataFrame) -> Optimum | None:
    """For the runs of one problem, over the horizon at which their episodes were cut."""
    keys = dict(runs["settings"].iloc[0]["env"])
    name, horizon = keys.pop("name", None), keys.pop("horizon", None)
    if "_target_" in keys:
        return None
    # Settings that this release cannot build cost the report only its optimum.
    with suppress(CraxError, TypeError, ValueError):
        if name == "pomdp_file":
            model = _stored_model(runs["folder"].unique(), keys.get("sha256", "unknown"))
        else:
            model = DOMAINS[name](**keys) if name in DOMAINS else None
        if model and (bounds := planning.optimum(model, horizon, TIME_LIMIT)):
            return Optimum(*bounds)
    return None


def _stored_model(folders: Iterable[Path], expected: str) -> POMDP | None:
    """From a copy that is still the file that the runs were trained on."""
    for copy in (folder / MODEL_COPY for folder in folders):
        if copy.is_file() and digest(copy.read_bytes()) == expected:
            return pomdp_file(str(copy))
    return None
