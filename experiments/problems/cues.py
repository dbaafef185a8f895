"""A cue to remember, shown as a picture or as a vector. Stepping costs little, so timings are of the learner.

    cd experiments/problems && crax env=gymnasium env.id=cues:PixelCue-v0 +env.kwargs.side=32

The best return is 1, and 0.5 without memory.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Cue(gymnasium.Env):
    """The first observation shows one of two cues. After `delay` others, the action that names it pays 1."""

    action_space = Discrete(2)

    def __init__(self, delay: int) -> None:
        self.delay = delay

    def show(self, sign: int) -> np.ndarray:
        """0 and 1 are the cues, 2 says to wait, and 3 asks for the answer."""
        raise NotImplementedError

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.cue, self.t = int(self.np_random.integers(2)), 0
        return self.show(self.cue), {"state": self.cue}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        over, self.t = self.t == self.delay, self.t + 1
        seen = self.show(2 + (self.t >= self.delay))
        return seen, float(over and action == self.cue), over, False, {"state": self.cue}


class PixelCue(Cue):
    """A red, green, blue or white square, at a random place on grey."""

    COLOURS = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255]], np.uint8)

    def __init__(self, side: int = 40, delay: int = 10) -> None:
        super().__init__(delay)
        self.side, self.observation_space = side, Box(0, 255, (side, side, 3), np.uint8)

    def show(self, sign: int) -> np.ndarray:
        picture, size = np.full((self.side, self.side, 3), 64, np.uint8), self.side // 4
        top, left = divmod(int(self.np_random.integers((self.side - size) ** 2)), self.side - size)
        picture[top : top + size, left : left + size] = self.COLOURS[sign]
        return picture


class VectorCue(Cue):
    """Noise, with 2 added to one of its first four numbers."""

    def __init__(self, size: int = 4, delay: int = 10) -> None:
        super().__init__(delay)
        self.size, self.observation_space = size, Box(0, 3, (size,))

    def show(self, sign: int) -> np.ndarray:
        vector = self.np_random.random(self.size, np.float32)
        vector[sign] += 2
        return vector


gymnasium.register("PixelCue-v0", PixelCue)
gymnasium.register("VectorCue-v0", VectorCue)
