"""Finds a Gymnasium environment and checks that crax can train on it. Quick: it imports no torch."""

import importlib
import importlib.util
import inspect
import sys
import traceback
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pkgutil import resolve_name
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from crax.envs.gym.actions import actions_of
from crax.envs.gym.export import POMDPEnv
from crax.envs.gym.lane import Lane, mask_reader
from crax.envs.gym.observations import Kind, Observations, calibrate, rarities
from crax.envs.gym.state import State
from crax.envs.pomdp import Floats
from crax.errors import CraxError, require

TRIAL_STEPS, CALIBRATION_STEPS = 50, 1000
_VERSIONED = {"crax", "gymnasium", *sys.stdlib_module_names}
_OLD = (
    "it has Gym's old interface. In Gymnasium, reset(seed=, options=) returns (observation, info), "
    "and step returns (observation, reward, terminated, truncated, info)"
)


class GymProblem:
    environment = "crax.envs.gym.batch.GymEnvironment"  # by name, as it needs torch

    def __init__(
        self,
        id: str | EnvSpec,
        discount: float,
        kwargs: dict[str, Any],
        wrappers: Sequence[dict[str, Any]] = (),
        state_key: str | None = "state",
        masks: bool = True,
        joint_actions: bool = False,
        pictures: bool = True,
        integer_codes: bool = True,
        standardise: bool = True,
    ) -> None:
        self._made_from, id = id, id if isinstance(id, str) else id.id
        self.id, self.discount, self.kwargs, self.wrappers = id, discount, kwargs, wrappers
        self.standardise = standardise
        with self.blamed():
            env: Any = self.make()
            self.name: str = env.unwrapped.spec.id
            observation, info = _first_reset(env)
            self.actions = actions_of(env.action_space, joint_actions)
            self.observations = Observations(env.observation_space, observation, pictures, integer_codes)
            self.observations.check_shapes(observation)
            self.masked = masks and not self.actions.continuous and mask_reader(env)(info) is not None
            self.state = State.find(state_key, info)
            self.modules = _modules(id, env, [wrapper["_target_"] for wrapper in wrappers])
            self.horizon: int | None = env.spec and env.spec.max_episode_steps
            self.renders = "rgb_array" in env.unwrapped.metadata.get("render_modes", ())
            self.digest = env.unwrapped.model.digest if isinstance(env.unwrapped, POMDPEnv) else None
            env.close()
            repeats = self._repeats()
        if not repeats:
            warnings.warn(f"{self.unrepeatable}, so its runs cannot be repeated or resumed", stacklevel=1)

    @property
    def picture(self) -> tuple[int, int, int] | None:
        return self.observations.picture

    @property
    def notes(self) -> list[str]:
        """What the user should know of how it is read."""
        texts = [part.name for part in self.observations.parts if part.kind == Kind.TEXT]
        return [f"{self.name}: the text in {name} is read as a code for its exact wording" for name in texts]

    @property
    def unrepeatable(self) -> str:
        return (
            f"{self.name} does not repeat an episode from the same seed and actions "
            "(it must draw from self.np_random alone, and reset all of its state)"
        )

    @cached_property
    def calibration(self) -> Floats:
        """A centre and a scale for each real of an observation, and then for each digit's class: [2, n].

        It is fixed before training, so that no seed depends on another and nothing drifts.
        """
        own, split = self.observations, len(self.observations.least)
        reals, weights = own.by_bounds, np.ones(sum(own.digit_sizes))
        if self.standardise and (reals.size or weights.size):
            rows = [lane.row[: own.size].copy() for lane in self.random_play(CALIBRATION_STEPS)]
            seen = np.nan_to_num(rows, posinf=0, neginf=0)
            classes = own.classes(seen[:, :split].clip(own.least, own.most))[:, own.n_classes :]
            reals, weights = calibrate(seen[:, split:], reals), rarities(classes, own.digit_sizes)
        return np.hstack([reals, [np.zeros_like(weights), weights]])

    def make(self, **more: Any) -> gymnasium.Env:
        _import_popgym(self.id)
        env = gymnasium.make(self._made_from, **{"disable_env_checker": True, **self.kwargs, **more})
        for wrapper in self.wrappers:
            require(
                isinstance(wrapper, dict) and "_target_" in wrapper, "each of env.wrappers needs a _target_"
            )
            # YAML has no tuples, and Gymnasium's wrappers insist on them for shapes.
            keys = {key: tuple(own) if isinstance(own, list) else own for key, own in wrapper.items()}
            env = resolve_name(str(keys.pop("_target_")))(env, **keys)
        return env

    def lanes(self, count: int, last: Sequence[gymnasium.Env] = ()) -> tuple[list[Lane], Floats, np.ndarray]:
        """Copies of the environment, all new but the `last`, and the rows and pictures that they write."""
        rows = np.zeros((count, self.observations.size + self.masked * self.actions.count + 2))
        pictures = np.zeros((count, *(self.picture or (0,))), np.uint8)
        envs = [*(self.make() for _ in range(count - len(last))), *last]
        lanes = [
            Lane(env, self.actions, self.observations, *own)
            for env, *own in zip(envs, rows, pictures, strict=True)
        ]
        return lanes, rows, pictures

    def random_play(self, steps: int) -> Iterator[Lane]:
        """A lane after each reset and each step of uniformly random play, which is always the same."""
        (lane,), generator = self.lanes(1)[0], np.random.default_rng(0)
        with self.blamed():
            yield from islice(self._play(lane, generator), steps)

    @contextmanager
    def blamed(self) -> Generator[None]:
        """Turns whatever goes wrong in the environment into one line that names it."""
        try:
            yield
        except Exception as error:
            raise CraxError(f"cannot use env.id={self.id}: {_cause(error)}") from error

    def _play(self, lane: Lane, generator: np.random.Generator, seed: int = 0) -> Iterator[Lane]:
        while True:
            lane.reset(seed)
            seed, over = seed + 1, False
            yield lane
            while not over:
                legal = lane.legal if self.masked else np.ones(self.actions.count)
                action = self.actions.random(generator, legal)
                over = lane.step(action, self.actions.decode(action))
                yield lane

    def _repeats(self) -> bool:
        """Whether a fresh copy plays an episode as a used one does. Resuming relies on that."""

        def checksums(lane: Lane, seed: int) -> Iterator[int]:
            for _ in islice(self._play(lane, np.random.default_rng(0), seed), TRIAL_STEPS):
                if self.state:
                    self.state.take_in(lane.info)
                yield lane.checksum

        used, fresh = self.lanes(2)[0]
        list(checksums(used, TRIAL_STEPS))
        # In turn, as lanes are stepped, which shows a random stream that they share.
        return all(one == other for one, other in zip(checksums(used, 0), checksums(fresh, 0), strict=True))


def _first_reset(env: gymnasium.Env) -> tuple[Any, dict[str, Any]]:
    keys = inspect.signature(env.unwrapped.reset).parameters
    require("seed" in keys or any(key.kind == key.VAR_KEYWORD for key in keys.values()), _OLD)
    bare = env.unwrapped.reset(seed=0)
    require(isinstance(bare, tuple) and len(bare) == 2 and isinstance(bare[1], dict), _OLD)
    return env.reset(seed=0)


def _import_popgym(id: str) -> None:
    if id.startswith("popgym"):
        require(importlib.util.find_spec("popgym") is not None, "POPGym is missing: pip install popgym")
        importlib.import_module("popgym")


def _modules(id: str, env: Any, wrappers: list[str]) -> list[str]:
    """Those that define the environment, so that an edit to one makes a different run."""
    entry = env.unwrapped.spec.entry_point
    modules = {
        id.rpartition(":")[0],
        entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", ""),
        *wrappers,
    }
    modules |= {kind.__module__ for kind in _classes(env)}
    return sorted(module for module in modules if module.partition(".")[0] not in _VERSIONED)


def _classes(env: gymnasium.Env) -> Iterator[type]:
    yield from type(env).__mro__
    if isinstance(env, gymnasium.Wrapper):
        yield from _classes(env.env)


def _cause(error: Exception) -> str:
    """One line. A fault in the environment's own code gets its place, in lieu of a traceback."""
    text, frame = " ".join(str(error).split()), traceback.extract_tb(error.__traceback__)[-1]
    if isinstance(error, CraxError | gymnasium.error.Error | ImportError):
        return text
    if "expected 5, got 4" in text:
        return _OLD
    if frame.filename == inspect.getfile(Observations):
        return f"an observation does not fit its space ({type(error).__name__}: {text})"
    place = "" if frame.filename == __file__ else f" ({frame.filename}, line {frame.lineno})"
    return f"{type(error).__name__}: {text}{place}"
