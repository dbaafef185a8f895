"""One copy of a Gymnasium environment, with a log from which its episode can be played again."""

import weakref
from array import array
from collections.abc import Iterable
from typing import Any
from zlib import crc32

import gymnasium

from crax.envs.gym.spaces import Actions, Observations
from crax.envs.pomdp import Floats

# Bounds the log, and the time to replay it, where an episode never ends.
MAX_EPISODE = 1_000_000
REWARD, TERMINAL = -2, -1  # their places in a lane's row, after the observation


class Lane:
    """Copies what the environment returns into `row` [observations.size + 2] at once, as it may reuse it."""

    def __init__(self, env: gymnasium.Env, actions: Actions, observations: Observations, row: Floats) -> None:
        self.env, self.row = env, row
        self._decode, self._slots = actions.decode, observations.slots(row[:REWARD])
        weakref.finalize(self, env.close)

    def reset(self, seed: int) -> None:
        self.seed, self.log = seed, array("h")
        self.checksum = 0  # of every row of this episode
        self._note(self.env.reset(seed=seed)[0], 0, False)

    def step(self, action: int) -> bool:
        """Returns whether the episode is over."""
        observation, reward, terminated, truncated, _ = self.env.step(self._decode(action))
        self.log.append(action)
        self._note(observation, reward, terminated)
        return terminated or truncated or len(self.log) == MAX_EPISODE

    def play(self, seed: int, actions: Iterable[int]) -> int:
        """Takes the actions in a new episode, until they or it end. Returns the checksum."""
        self.reset(seed)
        any(map(self.step, actions))
        return self.checksum

    def observe(self, observation: Any) -> None:
        for path, slot in self._slots:
            part = observation
            for key in path:
                part = part[key]
            slot[...] = part

    def _note(self, observation: Any, reward: Any, terminated: bool) -> None:
        self.observe(observation)
        row = self.row
        row[REWARD], row[TERMINAL] = reward, terminated
        self.checksum = crc32(row, self.checksum)  # type: ignore[arg-type]
