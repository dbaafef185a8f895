"""Learning curves: means of episodes and losses, at steps that do not depend on the batch size."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crax.envs.window import Window
from crax.metrics.logs import Logs
from crax.metrics.names import EPISODE_METRICS, EPISODES
from crax.ops.kernel import Kernel, helper

POINTS = 100
_SUMS = ("ongoing", "episodes", "overshoot", "losses", "diverged")


class Curves:
    """Each seed's sums for each point. The last column of a table of sums is the count."""

    def __init__(self, seeds: int, lanes: int, steps: int, discount: float) -> None:
        self.steps = point_steps(steps)
        self.discount = discount
        self.ongoing = np.zeros((seeds, lanes, len(EPISODE_METRICS)))
        self.episodes = np.zeros((seeds, POINTS, len(EPISODE_METRICS) + 1))
        self.overshoot = np.zeros_like(
            self.episodes[:, :1]
        )  # those of the last window that end past the last point
        self.names: list[str] = []  # of the losses, known after the first update
        self.losses = np.zeros((seeds, POINTS, 1))
        self.diverged = np.full(seeds, -1)  # the step from which a loss was not finite
        self._place = np.zeros(2, np.int64)  # `before` and `first`, for a call that is made again
        self._logs: Logs | None = None
        self._tally_again: Callable[[], None] | None = None

    def add(self, window: Window, logs: Logs, before: int, first: int = 0) -> None:
        """Counts a window that began after `before` steps, of the seeds from the `first` on."""
        self._place[0], self._place[1] = before, first
        # A replayed update returns the same tensors every time.
        is_repeat, self._logs = logs is self._logs, logs
        if is_repeat and self._tally_again:
            return self._tally_again()
        if not self.names:
            self.names, self.losses = list(logs), np.zeros((len(self.losses), POINTS, len(logs) + 1))
        # Other code may have begun the run, and logged in another order.
        order = np.array([*map(logs.names.index, self.names)])
        news = window.reward.cpu(), window.done.cpu(), logs.table.cpu(), order
        sums = self.ongoing, self.episodes, self.overshoot, self.losses, self.diverged
        tally = _tally.bind if is_repeat and logs.table.is_cpu else _tally
        self._tally_again = tally(news, sums, self._place, self.steps, self.discount)
        return None

    def curve(self, n: int, done: int) -> dict[str, list[Any]]:
        """The n-th seed's points up to `done` steps, or up to where it diverged."""
        count = np.searchsorted(self.steps, done if self.diverged[n] < 0 else self.diverged[n], side="right")
        means = np.hstack([_means(self.episodes[n, :count]), _means(self.losses[n, :count])])
        columns = np.where(np.isnan(means), None, means).T.tolist()  # type: ignore[call-overload]
        return {
            "step": self.steps[:count].tolist(),
            EPISODES: self.episodes[n, :count, -1].astype(int).tolist(),
            **dict(zip([*EPISODE_METRICS, *self.names], columns, strict=True)),
        }

    def latest_return(self) -> float | None:
        """Over all seeds, in the latest point that has an episode."""
        sums = self.episodes.sum(axis=0)
        seen = np.flatnonzero(sums[:, -1])
        return float(sums[seen[-1], 0] / sums[seen[-1], -1]) if len(seen) else None

    def recent_lengths(self) -> np.ndarray:
        """The longest mean length of episodes at any point in the later half of training, or 0: [seeds]."""
        later = self.episodes[:, POINTS // 2 :]
        return (later[..., -2] / later[..., -1].clip(min=1)).max(axis=1)

    def state(self) -> dict[str, np.ndarray]:
        """Each [seeds, ...]."""
        names = np.tile(np.array(self.names, dtype=str), (len(self.losses), 1))
        return {key: getattr(self, key) for key in _SUMS} | {"names": names}

    def load(self, state: dict[str, np.ndarray]) -> None:
        vars(self).update({key: state[key] for key in _SUMS}, names=state["names"][0].tolist(), _logs=None)


def point_steps(steps: int) -> np.ndarray:
    """Where each point of a run's curves ends."""
    return steps * np.arange(1, POINTS + 1) // POINTS


def passed(steps: Sequence[int], before: int, after: int) -> list[int]:
    """The places of the `steps` that lie beyond `before`, and no further than `after`."""
    return [n for n, step in enumerate(steps) if before < step <= after]


def sparse_column(points: np.ndarray, values: np.ndarray, count: int) -> list[float | None]:
    """The first `count` points of a metric that is known only at some."""
    known = {at: float(value) for at, value in zip(points, values, strict=True) if np.isfinite(value)}
    return list(map(known.get, range(count)))


def _means(sums: np.ndarray) -> np.ndarray:
    """A point with nothing to count repeats the last one that had something, or is NaN before it."""
    source = np.maximum.accumulate(np.where(sums[:, -1] > 0, np.arange(len(sums)), 0))
    with np.errstate(invalid="ignore"):
        return sums[source, :-1] / sums[source, -1:]


@helper
def add_step(totals: Any, reward: float, discount: float) -> None:
    """To an episode's EPISODE_METRICS."""
    totals[0] += reward
    totals[1] += reward * discount ** int(totals[2]) if reward else 0
    totals[2] += 1


@Kernel
def _tally(news: Any, sums: Any, place: Any, steps: Any, discount: float) -> None:
    (reward, done, values, order), (before, first) = news, place
    ongoing, episodes, overshoot, losses, diverged = sums
    _tally_episodes(
        before, steps, reward, done, discount, ongoing[first:], episodes[first:], overshoot[first:]
    )
    _tally_losses(before, steps, values, order, losses[first:], diverged[first:])


@helper
def _tally_losses(before: int, steps: Any, values: Any, order: Any, losses: Any, diverged: Any) -> None:
    point = 0
    while steps[point] <= before and point < len(steps) - 1:
        point += 1
    for s in range(len(values)):
        losses[s, point, -1] += 1
        for k, column in enumerate(order):
            if np.isfinite(values[s, 0, column]):
                losses[s, point, k] += values[s, 0, column]
            elif diverged[s] < 0:
                diverged[s] = before


@helper
def _tally_episodes(
    before: int,
    steps: Any,
    reward: Any,
    done: Any,
    discount: float,
    ongoing: Any,
    episodes: Any,
    overshoot: Any,
) -> None:
    """Steps are numbered through the lanes and then through time. An episode counts at its last one."""
    seeds, length, lanes = reward.shape
    for s in range(seeds):
        point = 0
        for t in range(length):
            for i in range(lanes):
                add_step(ongoing[s, i], reward[s, t, i], discount)
                if done[s, t, i]:
                    while point < len(steps) and steps[point] <= before + t * lanes + i:
                        point += 1
                    sums = episodes[s, point] if point < len(steps) else overshoot[s, 0]
                    sums[3] += 1
                    for k in range(3):
                        sums[k] += ongoing[s, i, k]
                        ongoing[s, i, k] = 0
