"""Finds a Gymnasium environment and checks that crax can train on it. Quick: it imports no torch."""

import importlib
import importlib.util
import sys
import traceback
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from crax.envs.gym.export import POMDPEnv
from crax.envs.gym.lane import Lane
from crax.envs.gym.spaces import Actions, Observations
from crax.envs.pomdp import Floats
from crax.errors import CraxError, require

TRIAL_STEPS = 50
_VERSIONED = {"crax", "gymnasium", *sys.stdlib_module_names}


class GymProblem:
    environment = "crax.envs.gym.batch.GymEnvironment"  # by name, as it needs torch

    def __init__(self, id: str, discount: float, kwargs: dict[str, Any]) -> None:
        self.discount = discount
        self.make = partial(gymnasium.make, id, **{"disable_env_checker": True, **kwargs})
        try:
            _import_popgym(id)
            env: Any = self.make()
            self.name: str = env.unwrapped.spec.id
            self.actions, self.observations = Actions(env.action_space), Observations(env.observation_space)
            self.modules = _modules(id, env)
            self.horizon: int | None = env.spec and env.spec.max_episode_steps
            self.digest = env.unwrapped.model.digest if isinstance(env.unwrapped, POMDPEnv) else None
            env.close()
            repeats = self._repeats()
        except Exception as error:
            raise CraxError(f"cannot use env.id={id}: {_cause(error)}") from error
        if not repeats:
            warnings.warn(f"{self.unrepeatable}, so its runs cannot be repeated or resumed", stacklevel=1)

    @property
    def unrepeatable(self) -> str:
        return (
            f"{self.name} does not repeat an episode from the same seed and actions "
            "(it must draw from self.np_random alone, and reset all of its state)"
        )

    def lanes(self, count: int) -> tuple[list[Lane], Floats]:
        """New copies of the environment, and the rows that they write: [count, observations.size + 2]."""
        rows = np.zeros((count, self.observations.size + 2))
        return [Lane(self.make(), self.actions, self.observations, row) for row in rows], rows

    def _repeats(self) -> bool:
        """Whether a fresh copy plays an episode as a used one does. Resuming relies on that."""
        (used, fresh), _ = self.lanes(2)
        actions = np.random.default_rng(0).integers(self.actions.count, size=TRIAL_STEPS).tolist()
        used.play(0, actions)
        return used.play(1, actions) == fresh.play(1, actions)


def _import_popgym(id: str) -> None:
    if id.startswith("popgym"):
        require(importlib.util.find_spec("popgym") is not None, "POPGym is missing: pip install popgym")
        importlib.import_module("popgym")


def _modules(id: str, env: Any) -> list[str]:
    """Those that define the environment, so that an edit to one makes a different run."""
    entry = env.unwrapped.spec.entry_point
    modules = {
        id.rpartition(":")[0],
        entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", ""),
    }
    modules |= {kind.__module__ for kind in _classes(env)}
    return sorted(module for module in modules if module.partition(".")[0] not in _VERSIONED)


def _classes(env: gymnasium.Env) -> Iterator[type]:
    yield from type(env).__mro__
    if isinstance(env, gymnasium.Wrapper):
        yield from _classes(env.env)


def _cause(error: Exception) -> str:
    """One line. A fault in the environment's own code gets its place, in lieu of a traceback."""
    text = " ".join(str(error).split())
    if isinstance(error, CraxError | gymnasium.error.Error | ImportError):
        return text
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {text} ({frame.filename}, line {frame.lineno})"
