"""Puts the lanes' latest actions and observations into tokens."""

from typing import Any

import numpy as np

from crax.envs.base import THUMBNAIL, Spec
from crax.envs.gym.lane import REWARD
from crax.envs.gym.observations import offsets
from crax.envs.gym.problem import GymProblem
from crax.envs.pomdp import Floats
from crax.errors import CraxError
from crax.ops.kernel import Kernel, helper
from crax.ops.simd import WIDTH, asinh, load, store

STEPPED, STARTED = 1, 2  # what a lane did last
_LARGEST = float(np.finfo(np.float32).max)


class Tokens:
    """`actions`, `index` and `value` are [lanes, entries]."""

    def __init__(self, problem: GymProblem, spec: Spec, rows: Floats, pictures: np.ndarray) -> None:
        self.problem, self.spec, self.rows, self.pictures = problem, spec, rows, pictures
        parts = [1] * spec.n_actions if spec.continuous else spec.action_parts or [spec.n_actions]
        self._action_places = offsets(parts)
        places = offsets([*parts, 1, *spec.categories, *[1] * (spec.n_reals + spec.n_masks)])
        places = np.delete(places, len(parts))  # the class of an episode's start has no entry of its own
        self.index = np.tile(places, (len(rows), 1))
        self.value = np.ones(self.index.shape, np.float32)
        self.actions: Any = np.zeros((len(rows), len(parts)), np.float32 if spec.continuous else np.int64)
        self._news, self._fault = np.zeros(len(rows), np.int8), np.full(2, -1)

        seen, end = problem.observations, spec.token_entries - spec.n_masks
        self._thumbnail, self._legal = (
            self.value[:, end - spec.n_thumbnail : end],
            rows[:, seen.size : REWARD],
        )
        n_reals = seen.size - len(seen.least)
        centre, scale = problem.calibration[:, :n_reals].copy()
        weights = np.append(np.ones(sum(spec.categories[: seen.n_classes])), problem.calibration[1, n_reals:])
        self._encode = _encode.prepare(
            (self._news, rows, self._legal, self.actions),
            (places, spec.n_actions, spec.continuous),
            (seen.least, seen.most, seen.digits, weights, centre, scale),
            (self.index, self.value, self._fault),
        )

    def make_legal(self) -> None:
        """A seed that has diverged chooses anything, which must not stop the others."""
        if self.spec.continuous:
            self.actions[np.isnan(self.actions)] = 0
        elif not (legal := np.take_along_axis(self._legal, self._action_places + self.actions, 1)).all():
            first = [part.argmax(axis=1) for part in np.split(self._legal, self._action_places[1:], axis=1)]
            self.actions[:] = np.where(legal, self.actions, np.transpose(first))

    def renew(self, event: int, lanes: list[int] | slice = slice(None)) -> None:
        """From these lanes' rows, and from their `actions` if they stepped."""
        self._news[lanes] = event
        self._encode()
        if self._fault[0] >= 0:
            raise CraxError(f"{self.problem.name} returned {self._explain(*self._fault)}")
        if self.spec.picture:
            _thumbnails(self.pictures, np.arange(len(self.rows))[lanes], self._thumbnail)

    def _explain(self, lane: int, place: int) -> str:
        value = self.rows[lane, place]
        what = "the reward" if place == self.rows.shape[1] + REWARD else "an observation with the value"
        why = "its observation space does not allow" if abs(value) <= _LARGEST else "is unusable"
        return f"{what} {value:g}, which {why}"


@Kernel
def _encode(lanes: Any, layout: Any, reading: Any, out: Any) -> None:
    """`fault` gets the lane and the place of a number that cannot be read, or else −1."""
    (news, rows, legal, actions), (places, start_class, continuous) = lanes, layout
    (least, most, digits, weights, centre, scale), (index, value, fault) = reading, out
    first, split = actions.shape[1], len(least)
    reals = value[:, first + digits.shape[1] :][:, : len(scale)]
    fault[0] = -1
    for n in range(len(news)):
        event, news[n] = news[n], 0
        if not event:
            continue
        unusable = _unusable(rows[n], least, most)
        if unusable >= 0:
            fault[0], fault[1] = n, unusable
            return
        for k in range(first):
            index[n, k] = places[k] + (0 if continuous else int(actions[n, k]))
            value[n, k] = 0 if event == STARTED else actions[n, k] if continuous else 1
        if event == STARTED:
            index[n, 0], value[n, 0] = start_class, 1
        for k in range(digits.shape[1]):
            number, divisor, size = digits[0, k], digits[1, k], digits[2, k]
            place = places[first + k] + (int(rows[n, number]) - least[number]) // divisor % size
            index[n, first + k], value[n, first + k] = place, weights[place - start_class - 1]
        for k in range(len(scale)):
            reals[n, k] = (rows[n, split + k] - centre[k]) * scale[k]
        for k in range(0, len(scale), WIDTH):
            store(reals, n, k, asinh(load(reals, n, k)))
        for k in range(legal.shape[1]):
            value[n, k - legal.shape[1]] = legal[n, k]


@helper
def _unusable(row: Any, least: Any, most: Any) -> int:
    for k in range(len(row)):
        if not (least[k] <= row[k] <= most[k] if k < len(least) else abs(row[k]) <= _LARGEST):
            return k
    return -1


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
