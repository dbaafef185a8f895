"""One copy of a Gymnasium environment, with a log from which its episode can be played again."""

import weakref
from array import array
from collections.abc import Callable, Iterable
from typing import Any
from zlib import crc32

import gymnasium
import numpy as np

from crax.envs.gym.actions import Actions
from crax.envs.gym.observations import Observations, offsets
from crax.envs.pomdp import Floats
from crax.errors import require

# Bounds the log, and the time to replay it, where an episode never ends.
MAX_EPISODE = 1_000_000
REWARD, TERMINAL = -2, -1  # their places in a lane's row, after the observation and any mask


class Lane:
    """Copies what the environment returns into `row` and `picture` at once, as it may reuse its memory."""

    def __init__(
        self,
        env: gymnasium.Env,
        actions: Actions,
        observations: Observations,
        row: Floats,
        picture: np.ndarray,
    ) -> None:
        self.env, self.actions, self.row, self.picture = env, actions, row, picture
        self._memory: Any = row.data  # quicker than the array, one number at a time
        self._has_picture = bool(picture.size)
        self.legal = row[observations.size : REWARD]  # empty without a mask
        self.observe = observations.writer(row[: observations.size], picture)
        self._starts = offsets(actions.parts or [actions.count])
        self._mask = mask_reader(env) if len(self.legal) else None
        weakref.finalize(self, env.close)

    def reset(self, seed: int) -> None:
        self.seed, self.length, self.log = seed, 0, array("f" if self.actions.continuous else "h")
        self._log: Any = (
            self.log.fromlist if self.actions.continuous or self.actions.parts else self.log.append
        )
        self.checksum = 0  # of every row of this episode
        observation, self.info = self.env.reset(seed=seed)
        self._note(observation, 0, False, False)

    def step(self, action: Any, decoded: Any) -> bool:
        """Takes an action, as crax and as the environment know it. Returns whether the episode is over."""
        observation, reward, terminated, truncated, self.info = self.env.step(decoded)
        self._log(action)
        self.length += 1
        over = terminated or truncated or self.length == MAX_EPISODE
        self._note(observation, reward, terminated, over)
        return over

    def play(self, seed: int, actions: Iterable[Any]) -> int:
        """Takes the actions in a new episode, until they or it end. Returns the checksum."""
        self.reset(seed)
        any(self.step(action, self.actions.decode(action)) for action in actions)
        return self.checksum

    def allow(self, mask: Any, over: bool = False) -> None:
        """Gymnasium gives a mask for each part of an action, and Stable-Baselines3 gives them end to end."""
        if mask is None:
            require(over, "it gave no action mask at some step")
            mask = np.ones(len(self.legal))
        flat = np.concatenate([*map(np.ravel, mask)]) if isinstance(mask, tuple) else np.ravel(mask)
        require(
            len(flat) == len(self.legal), f"its action mask has {len(flat)} entries, not {len(self.legal)}"
        )
        self.legal[:] = flat != 0
        require(
            over or bool(np.add.reduceat(self.legal, self._starts).all()), "its action mask allows no action"
        )

    def _note(self, observation: Any, reward: Any, terminated: bool, over: bool) -> None:
        self.observe(observation)
        row = self._memory
        row[REWARD], row[TERMINAL] = reward, terminated
        if self._mask:
            self.allow(self._mask(self.info), over)
        self.checksum = crc32(row, self.checksum)
        if self._has_picture:
            self.checksum = crc32(self.picture, self.checksum)


def mask_reader(env: gymnasium.Env) -> Callable[[dict[str, Any]], Any]:
    """From the latest `info` to the mask of legal actions, or None."""
    if env.has_wrapper_attr("action_masks"):
        return lambda _: env.get_wrapper_attr("action_masks")()
    return lambda info: info.get("action_mask")


class RememberInfo(gymnasium.Wrapper):
    """Keeps the latest `info`, for an agent that is given only the observation."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.info: dict[str, Any] = {}

    def reset(self, **keys: Any) -> Any:
        observation, self.info = self.env.reset(**keys)
        return observation, self.info

    def step(self, action: Any) -> Any:
        *rest, self.info = self.env.step(action)
        return *rest, self.info
