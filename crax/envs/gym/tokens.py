"""Puts the lanes' latest actions and observations into tokens.

It works in NumPy, whose small operations cost a fraction of torch's.
"""

from itertools import accumulate
from typing import Any

import numpy as np

from crax.envs.base import THUMBNAIL, Spec
from crax.envs.gym.lane import REWARD
from crax.envs.gym.problem import GymProblem
from crax.envs.pomdp import Floats
from crax.errors import CraxError
from crax.ops.kernel import Kernel

_LARGEST, _SQUARABLE = np.finfo(np.float32).max, 1e19


class Tokens:
    """`index` and `value` are [lanes, entries]."""

    def __init__(self, problem: GymProblem, spec: Spec, rows: Floats, pictures: np.ndarray) -> None:
        self.problem, self.spec, self.rows, self.pictures = problem, spec, rows, pictures
        own = [1] * spec.n_actions if spec.continuous else spec.action_parts or [spec.n_actions]
        self._action_places = np.array([*accumulate(own[:-1], initial=0)])
        sizes = [*spec.categories, *[1] * (spec.n_reals + spec.n_masks)]
        places = [*accumulate(sizes, initial=spec.first_observation)][:-1]
        self.index = np.tile([*self._action_places, *places], (len(rows), 1))
        self.value = np.ones(self.index.shape, np.float32)
        self._offsets = np.array(places[: len(spec.categories)], dtype=np.int64)
        counts = len(spec.categories), spec.n_reals - spec.n_thumbnail, spec.n_thumbnail
        edges = [*accumulate(counts, initial=spec.action_entries)]
        self._action_index, self._classes = np.split(self.index, edges, axis=1)[:2]
        self._action_value, self._digits, self._reals, self._thumbnail, self._mask = np.split(
            self.value, edges, axis=1
        )
        seen = problem.observations
        self._digit_places = np.cumsum([seen.size - len(seen.least), *seen.digit_sizes])[:-1]

    def make_legal(self, actions: np.ndarray) -> np.ndarray:
        """[lanes, entries]. A seed that has diverged chooses anything, which must not stop the others."""
        if self.spec.continuous:
            return np.nan_to_num(actions)
        legal = np.take_along_axis(self._mask, self._action_places + actions, axis=1)
        if legal.all():
            return actions
        first = [part.argmax(axis=1) for part in np.split(self._mask, self._action_places[1:], axis=1)]
        return np.where(legal, actions, np.transpose(first))

    def set_actions(self, actions: np.ndarray) -> None:
        """[lanes, entries]"""
        if self.spec.continuous:
            self._action_index[:], self._action_value[:] = self._action_places, actions
        else:
            self._action_index[:], self._action_value[:] = self._action_places + actions, 1

    def set_start(self, lane: int) -> None:
        self._action_value[lane] = 0
        self.index[lane, 0], self.value[lane, 0] = self.spec.n_actions, 1

    def set_observations(self, lanes: list[int] | slice = slice(None)) -> None:
        own, rows = self.problem.observations, self.rows[lanes]
        if not np.abs(rows).max() <= _LARGEST:
            lane, place = np.argwhere(~(np.abs(rows) <= _LARGEST))[0]
            what = "the reward" if place == rows.shape[1] + REWARD else "an observation with the value"
            raise CraxError(f"{self.problem.name} returned {what} {rows[lane, place]:g}, which is unusable")
        if split := len(own.least):
            whole = rows[:, :split]
            if not (inside := (own.least <= whole) & (whole <= own.most)).all():
                raise CraxError(
                    f"{self.problem.name} returned an observation with the value {whole[~inside][0]:g}, "
                    "which its observation space does not allow"
                )
            classes = own.classes(whole)
            self._classes[lanes] = classes + self._offsets
            if own.n_classes < classes.shape[1]:
                places = classes[:, own.n_classes :] + self._digit_places
                self._digits[lanes, own.n_classes :] = self.problem.calibration[1].take(places)
        if split < own.size:
            centre, scale = self.problem.calibration[:, : own.size - split]
            self._reals[lanes] = _asinh((rows[:, split : own.size] - centre) * scale)
        if self.spec.picture:
            _thumbnails(self.pictures, np.arange(len(self.rows))[lanes], self._thumbnail)
        if self.spec.masked:
            self._mask[lanes] = rows[:, own.size : REWARD]


def _asinh(x: Floats) -> np.ndarray:
    """NumPy's own is several times slower than its log in single precision, which is vectorised."""
    size = np.minimum(np.abs(x), _SQUARABLE).astype(np.float32)
    return np.copysign(np.log(size + np.sqrt(size * size + 1)), x)


@Kernel
def _thumbnails(pictures: Any, lanes: Any, out: Any) -> None:
    """Means over a coarse grid, from 0 to 2: [n, height, width, channels] → [n, THUMBNAIL² · channels]."""
    _, height, width, channels = pictures.shape
    for n in lanes:
        picture = np.ascontiguousarray(pictures[n]).reshape(height, -1)
        for y in range(THUMBNAIL):
            top, bottom = y * height // THUMBNAIL, (y + 1) * height // THUMBNAIL
            band = np.zeros(width * channels, np.uint32)
            for row in range(top, bottom):
                for i in range(len(band)):
                    band[i] += picture[row, i]
            for x in range(THUMBNAIL):
                left, right = x * width // THUMBNAIL, (x + 1) * width // THUMBNAIL
                for c in range(channels):
                    total = 0
                    for column in range(left, right):
                        total += band[column * channels + c]
                    cells = (bottom - top) * (right - left)
                    out[n, (y * THUMBNAIL + x) * channels + c] = total * 2 / (255 * cells)
