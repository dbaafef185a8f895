"""Scores a population's policies on whole episodes, apart from training.

Each lane starts episodes for a set number of steps, and then plays its last one out. Every episode that
starts is counted, so short ones are not favoured, as they are among those that happen to end in a stretch.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, product
from typing import Any, NamedTuple

import numpy as np
import torch

from crax.envs.base import Token
from crax.metrics.curves import POINTS, Curves, sparse_column
from crax.metrics.names import EPISODE_METRICS, EVALUATION_METRICS, GREEDY, OF_EVALUATION, POLICIES
from crax.ops.kernel import Kernel
from crax.population.tensors import map_tensors
from crax.representations.base import Representation
from crax.training.rollout import Head, Rollout, encode

WINDOW, EXAMPLES = 16, 8
USUAL_LENGTH = 250  # of episodes, to plan with where there is no time limit
LEAST_CUT = 1000  # there, an episode that never ends is cut after at least this many steps
MOST_STEPS = 2**13  # in which a lane starts episodes. A score gains little from more
FINAL_SHARES = (0.5, 0.12)  # of the budget, sampled and greedy. The rest is for the intervals

MakeRollout = Callable[[str, int, bool], Rollout]  # from a name for its random streams, its lanes, and greedy


class Budget(NamedTuple):
    share: float  # of training's steps
    lanes: int
    least: int  # steps in which the last evaluation starts episodes, however short the run


# Acting is a small part of training on a model's tables, but it can be nearly all of it on a simulator.
TABLES, SIMULATOR = Budget(0.04, 16, 101), Budget(0.02, 4, 101)


class Evaluations:
    """`values` is [seeds, points, policies, metrics], and NaN where nothing is known."""

    def __init__(
        self, make_rollout: MakeRollout, curves: Curves, horizon: int | None, budget: Budget
    ) -> None:
        self.make_rollout, self.curves, self.horizon, self.budget = make_rollout, curves, horizon, budget
        self.length = horizon or USUAL_LENGTH
        self.steps = budget.share * curves.steps[-1] / budget.lanes  # for each lane, over all evaluations
        spare = (1 - sum(FINAL_SHARES)) * self.steps / len(POLICIES)
        parts = next((n for n in (10, 5, 4) if spare / (n - 1) >= self.length), 2)
        self.interval_steps = max(int(spare / (parts - 1)), min(self.length, USUAL_LENGTH))
        self.points = np.arange(1, parts + 1) * POINTS // parts - 1
        self.at: list[int] = curves.steps[self.points].tolist()
        self.values = np.full((len(curves.diverged), parts, len(POLICIES), len(OF_EVALUATION)), np.nan)

    def due(self, before: int, after: int) -> list[int]:
        """The points that lie beyond `before` steps, and no further than `after`."""
        return [n for n, step in enumerate(self.at) if before < step <= after]

    def add(self, before: int, after: int) -> None:
        for n, (k, policy) in product(self.due(before, after), enumerate(POLICIES)):
            rollout = self.make_rollout(f"{policy} at {self.at[n]}: ", self.budget.lanes, policy == GREEDY)
            self.values[:, n, k] = (
                self._final(rollout, k) if n == len(self.at) - 1 else self._interim(rollout)
            )

    def curve(self, n: int, count: int) -> dict[str, list[Any]]:
        """The n-th seed's first `count` points, which are None where nothing is known."""
        columns = zip(EVALUATION_METRICS, self.values[n].reshape(len(self.points), -1).T, strict=True)
        return {name: sparse_column(self.points, values, count) for name, values in columns}

    def _final(self, rollout: Rollout, policy: int) -> np.ndarray:
        steps = max(FINAL_SHARES[policy] * self.steps - self.length, self.budget.least * (policy == 0))
        # A power of ten, so that seeds mostly share it, and far above the episodes that training saw end.
        cut = 10 ** np.ceil(np.log10((4 * self.curves.recent_lengths()).clip(min=LEAST_CUT)))
        if self.horizon and self.horizon * self.curves.ongoing.shape[1] <= self.curves.steps[-1]:
            cut[:] = self.horizon
        return score(rollout, int(np.clip(steps, 1, MOST_STEPS)), cut)

    def _interim(self, rollout: Rollout) -> np.ndarray:
        """Its time is limited. A seed with an episode that outlasts it has no value here."""
        cut = min(self.horizon or max(USUAL_LENGTH, self.interval_steps // 2), self.interval_steps)
        starts = int(np.clip(self.interval_steps - cut, 1, MOST_STEPS))
        values = score(rollout, starts, np.full(len(self.values), cut))
        return np.where(values[:, -1:] > 0, np.nan, values)


def score(rollout: Rollout, starts: int, cut: np.ndarray) -> np.ndarray:
    """OF_EVALUATION for each seed, over the episodes that begin in the first `starts` steps.

    One that reaches `cut` [seeds] steps counts as it stands then, and is its lane's last.
    """
    episodes: list[list[np.ndarray]] = [[] for _ in cut]
    playing = np.ones(rollout.window.done[:, :1].shape, bool)
    for time, done, totals in play(rollout):
        ended = done | (totals[..., -1] >= cut[:, None, None])
        last = ended & (~done | (time >= starts - 1))
        counted = ended & playing & (last.cumsum(axis=1) == last)
        rows = np.concatenate([totals, ~done[..., None]], axis=-1)
        for seed in np.flatnonzero(counted.any(axis=(1, 2))):
            episodes[seed].append(rows[seed][counted[seed]])
        playing &= ~last.any(axis=1, keepdims=True)
        if not playing.any():
            break
    return np.array([_statistics(np.concatenate(own)) for own in episodes])


def _statistics(episodes: np.ndarray) -> list[float]:
    """From a row for each episode: its EPISODE_METRICS, and whether it was cut."""
    *means, cut_share = episodes.mean(axis=0)
    errors = episodes[:, :2].std(axis=0, ddof=1) / len(episodes) ** 0.5
    return [*means, *errors, len(episodes), cut_share]


def play(rollout: Rollout) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each window: its times [time, 1], `done`, and the episodes' EPISODE_METRICS up to each step."""
    seeds, length, lanes = rollout.window.done.shape
    ongoing = np.zeros((seeds, lanes, len(EPISODE_METRICS)))
    for start in count(0, length):
        window, totals = rollout.collect(), np.empty((seeds, length, lanes, len(EPISODE_METRICS)))
        done = window.done.cpu()
        _accumulate(window.reward.cpu(), done, float(rollout.env.spec.discount), ongoing, totals)
        yield start + np.arange(length)[:, None], done.numpy(), totals


@torch.no_grad()
def examples(encoders: Sequence[Representation], actor: Head, tokens: Token) -> dict[str, torch.Tensor]:
    """A few of these tokens [seeds, time, lanes, n] as one history, and the logits along it.

    Stored with an agent, they show whether later code still computes the same policy from its weights.
    """
    tokens = map_tensors(lambda part: part[:, :EXAMPLES, :1], tokens)
    memories, logits = [encoder.blank(1) for encoder in encoders], []
    for t in range(tokens.index.shape[1]):
        before, memories = memories, [encoder.blank(1) for encoder in encoders]
        token = map_tensors(lambda part, t=t: part[:, t].contiguous(), tokens)
        first = torch.full((len(token.index), 1), t == 0, device=token.index.device)
        logits.append(actor(*encode(encoders, before, token, first, memories)))
    return tokens._asdict() | {"logits": torch.stack(logits, dim=1)}


@Kernel
def _accumulate(reward: Any, done: Any, discount: float, ongoing: Any, totals: Any) -> None:
    for s in range(len(reward)):
        for t in range(reward.shape[1]):
            for i in range(reward.shape[2]):
                ongoing[s, i, 0] += reward[s, t, i]
                ongoing[s, i, 1] += reward[s, t, i] * discount ** int(ongoing[s, i, 2])
                ongoing[s, i, 2] += 1
                for k in range(3):
                    totals[s, t, i, k] = ongoing[s, i, k]
                    ongoing[s, i, k] = 0 if done[s, t, i] else ongoing[s, i, k]
