"""What a user declares of a simulator. Quick: it imports neither torch nor Numba."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real as Number
from types import FunctionType
from typing import Any

import numpy as np

from crax.envs.simulator.fields import Discrete, Fields, Real, is_count
from crax.errors import CraxError, require

MAX_ACTIONS, MAX_CLASSES, MAX_STEPS = 4096, 100_000, 10**6
_PARAMETERS = {
    "reset": ("state", "observation", "rng"),
    "step": ("state", "action", "observation", "rng"),
    "legal": ("state", "action"),
    "setup": ("state", "rng"),
}


class Simulator:
    """A problem's rules for one episode. Its functions write to `state` and `observation` in place.

    setup(state, rng) draws what lasts for a whole run. Each episode begins from the state that it left.
    reset(state, observation, rng) begins an episode.
    step(state, action, observation, rng) returns the reward, and whether the episode has ended.
    legal(state, action) says whether the action may be taken next.
    """

    environment = "crax.envs.simulator.batch.SimulatorEnvironment"  # by name, as it needs torch
    run_seed: int | None = None  # whose `setup` holds. With None, each seed of a population has its own

    def __init__(
        self,
        name: str,
        *,
        state: Mapping[str, Discrete | Real],
        observation: Mapping[str, Discrete | Real],
        actions: int | Discrete | Real,
        reset: Callable[..., None],
        step: Callable[..., tuple[float, bool]],
        max_steps: int,
        discount: float = 0.99,
        rewards: Sequence[float] | None = None,  # every possible one, if they are few
        legal: Callable[..., bool] | None = None,
        shows_mask: bool = True,  # whether the agent also observes which actions are legal
        setup: Callable[..., None] | None = None,
    ) -> None:
        require(isinstance(name, str) and bool(name), f"a simulator's name must be text, not {name!r}")
        self.name, self.max_steps, self.discount, self.shows_mask = name, max_steps, discount, shows_mask
        optional = {role: own for role, own in (("legal", legal), ("setup", setup)) if own is not None}
        self.functions: dict[str, Any] = {"reset": reset, "step": step, **optional}
        try:
            self.state, self.observation = Fields("state", state), Fields("observation", observation)
            choice = actions if isinstance(actions, Discrete | Real) else Discrete(actions)
            self.action = Fields("action", {"action": choice})
            self.rewards = None if rewards is None else _rewards(rewards)
            self._check()
        except CraxError as error:
            raise CraxError(f"{name}: {error}") from None
        self.modules = sorted({function.__module__ for function in self.functions.values()})

    @property
    def is_one_choice(self) -> bool:
        """Whether an action is one whole number, and neither continuous nor of several parts."""
        return not self.action.reals and not self.action.dtype["action"].shape

    def of_run(self, seed: int) -> Simulator:
        """The problem as that run met it, whichever seeds play it now."""
        same = copy.copy(self)
        same.run_seed = seed
        return same

    def _check(self) -> None:
        require(self.action.width <= MAX_ACTIONS, f"it has more than {MAX_ACTIONS:,} actions")
        require(
            all(math.isfinite(real.high - real.low) for real in self.action.reals),
            "continuous actions need a finite low and high",
        )
        require(self.is_one_choice or "legal" not in self.functions, "legal needs `actions` to be one count")
        require(
            is_count(self.max_steps) and self.max_steps <= MAX_STEPS,
            f"max_steps must be from 1 to {MAX_STEPS:,}, not {self.max_steps!r}",
        )
        require(
            isinstance(self.discount, Number) and 0 <= self.discount <= 1,
            f"discount must be from 0 to 1, not {self.discount!r}",
        )
        require(
            self.observation.width <= MAX_CLASSES,
            f"its observation has over {MAX_CLASSES:,} classes in all",
        )
        for role, function in self.functions.items():
            require(
                _takes(getattr(function, "py_func", function), _PARAMETERS[role]),
                f"{role} must be a plain function of ({', '.join(_PARAMETERS[role])})",
            )


def _takes(function: Any, parameters: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        return False
    return isinstance(function, FunctionType)


def _rewards(values: Any) -> tuple[float, ...]:
    """As a window holds them: in single precision."""
    own = np.array(list(values) if np.iterable(values) else [])
    require(
        own.size > 0 and own.dtype.kind in "iuf" and bool(np.isfinite(own).all()),
        f"rewards must list finite numbers, not {values!r}",
    )
    return tuple(np.unique(own.astype(np.float32)).tolist())
