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
from crax.storage.store import MODEL_COPY

OPTIMUM_METRIC = "discounted_return"
TIME_LIMIT = 3  # seconds for each problem that the cache does not know
EXACT = 0.005  # of the scale: bounds this close count as one value
USABLE = 0.1  # of the scale: bounds further apart cannot say what solves a task
ROUNDING = 1e-6  # of a return, whose rewards are single-precision numbers
TARGET = 0.9
# A stored `_target_` is never imported: opening results runs no code from them.
DOMAINS: dict[str, Callable[..., POMDP]] = {f.__name__: f for f in (heaven_hell, shopping, rock_sample)}


class Optimum(NamedTuple):
    low: float
    high: float
    scale: float  # how much there is to learn. The target leaves out a tenth of it
    baseline: float = -math.inf  # the value of the best blind policy that is not optimal, if there is one
    random: float = -math.inf  # the random policy's value, unless it is optimal
    random_sd: float = 0  # over its episodes

    def within(self, share: float) -> bool:
        return math.isclose(self.low, self.high, rel_tol=1e-9, abs_tol=share * self.scale or 1e-9)

    @property
    def target(self) -> float:
        """From the lower bound, which is the quicker to settle."""
        slack = (1 - TARGET) * self.scale or ROUNDING * abs(self.low)
        return self.low - slack if self.within(USABLE) else math.nan


def optimum_of(model: POMDP, horizon: int) -> Optimum | None:
    """The scale is the optimum's lead over blind policies, so it follows any offset or unit of reward."""
    if not (bounds := planning.optimum(model, horizon, TIME_LIMIT)):
        return None
    low, high = bounds
    random = planning.random_policy(model, horizon).discounted_return
    blind = [random, *(values.discounted_return for values in planning.repeated_actions(model, horizon))]
    worse = high - 2 * planning.precision(model) - 1e-9 * abs(high)  # below this, a policy is not optimal
    baseline = max((value for value in blind if value < worse), default=None)
    if baseline is None:
        return Optimum(low, high, 0)
    scale = max(low - baseline, 0)
    if model.terminal.any():
        # Where episodes can end, 0 is no arbitrary level: it is what an ended episode earns. A blind policy
        # that never ends one is far too low a bar. The smallest reward keeps an optimum near 0 within reach.
        scale = min(scale, max(abs(low), float(abs(model.reward[model.reward != 0]).min())))
    luck = (random, planning.random_spread(model, horizon)) if random < worse else ()
    return Optimum(low, high, scale, baseline, *luck)


def find_optimum(runs: pd.DataFrame) -> Optimum | None:
    """For the runs of one problem, over the horizon at which their episodes were cut."""
    keys = dict(runs["settings"].iloc[0]["env"])
    name, horizon = keys.pop("name", None), keys.pop("horizon", None)
    expected = keys.pop("model", None)
    if "_target_" in keys:
        return None
    # Settings that this release cannot build cost the report only its optimum.
    with suppress(CraxError, TypeError, ValueError):
        if name == "pomdp_file":
            model = _stored_model(runs["folder"].unique(), expected)
        else:
            model = DOMAINS[name](**keys) if name in DOMAINS else None
        if model and expected in (None, model.digest):  # older runs of built-in domains store none
            return optimum_of(model, horizon)
    return None


def _stored_model(folders: Iterable[Path], expected: str | None) -> POMDP | None:
    """From a copy that is still the file that the runs were trained on."""
    for copy in (folder / MODEL_COPY for folder in folders):
        if copy.is_file() and (model := pomdp_file(str(copy))).digest == expected:
            return model
    return None
