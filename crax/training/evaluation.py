"""Scores a population's policies on whole episodes, apart from training.

The episodes that happen to end in a stretch of training are a selection of the short ones. Here each lane
starts afresh, and averages the episodes that it completes in a set number of steps, or else its first one,
however long that takes. The order of those episodes does not change which of them count, so each is as
typical as the first, and their mean has no bias.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, product
from typing import Any, NamedTuple

import numpy as np
import torch

from crax.envs.base import Token
from crax.metrics.curves import POINTS, Curves, add_step, sparse_column
from crax.metrics.names import EPISODE_METRICS, EVALUATION_METRICS, GREEDY, OF_EVALUATION, POLICIES
from crax.ops.kernel import Kernel
from crax.population.tensors import map_tensors
from crax.representations.base import Representation
from crax.training.rollout import Head, Rollout, encode

WINDOW, EXAMPLES = 16, 8
USUAL_LENGTH = 250  # of episodes, to plan with where there is no time limit
LEAST_CUT = 1000  # there, an episode that never ends is cut after at least this many steps
MOST_STEPS = 2**13  # that a lane is given. A score gains little from more
FINAL_SHARES = (0.5, 0.12)  # of the budget, sampled and greedy. The rest is for the intervals

MakeRollout = Callable[[str, int, bool], Rollout]  # from a name for its random streams, its lanes, and greedy


class Budget(NamedTuple):
    share: float  # of training's steps
    lanes: int
    least: int  # steps that each lane of the last evaluation is given, however short the run


# Acting is a small part of training on a model's tables, but it can be nearly all of it on a simulator.
TABLES, SIMULATOR = Budget(0.04, 16, 200), Budget(0.02, 4, 200)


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

    def add(self, due: list[int]) -> None:
        """Evaluates the policies now, for these places of `at`."""
        for n, (k, policy) in product(due, enumerate(POLICIES)):
            rollout = self.make_rollout(f"{policy} at {self.at[n]}: ", self.budget.lanes, policy == GREEDY)
            self.values[:, n, k] = (
                self._final(rollout, k) if n == len(self.at) - 1 else self._interim(rollout)
            )

    def curve(self, n: int, count: int) -> dict[str, list[Any]]:
        """The n-th seed's first `count` points, which are None where nothing is known."""
        columns = zip(EVALUATION_METRICS, self.values[n].reshape(len(self.points), -1).T, strict=True)
        return {name: sparse_column(self.points, values, count) for name, values in columns}

    def _final(self, rollout: Rollout, policy: int) -> np.ndarray:
        steps = max(FINAL_SHARES[policy] * self.steps, self.budget.least)
        # A power of ten, so that seeds mostly share it, and far above the episodes that training saw end.
        cut = 10 ** np.ceil(np.log10((4 * self.curves.recent_lengths()).clip(min=LEAST_CUT)))
        if self.horizon and self.horizon * self.curves.ongoing.shape[1] <= self.curves.steps[-1]:
            cut[:] = self.horizon
        return score(rollout, int(np.clip(steps, 1, MOST_STEPS)), cut)

    def _interim(self, rollout: Rollout) -> np.ndarray:
        """Its time is limited. A seed with an episode that outlasts it has no value here."""
        steps = min(self.interval_steps, MOST_STEPS)
        values = score(rollout, steps, np.full(len(self.values), self.interval_steps))
        return np.where(values[:, -1:] > 0, np.nan, values)


def score(rollout: Rollout, steps: int, cut: np.ndarray) -> np.ndarray:
    """OF_EVALUATION for each seed, when each lane is given so many steps.

    An episode that reaches `cut` [seeds] steps ends there, and is its lane's last.
    """
    rows: list[np.ndarray] = []  # for each episode: its seed, lane, EPISODE_METRICS, and whether it was cut
    waiting, going = np.ones((2, *rollout.window.done[:, :1].shape), bool)  # for a first episode; not yet cut
    for time, done, totals in play(rollout):
        is_cut = ~done & (totals[..., -1] >= cut[:, None, None])
        ended = going & (done | is_cut) & (is_cut.cumsum(axis=1) == is_cut)
        counted = ended & ((time < steps) | (waiting & (ended.cumsum(axis=1) == 1)))
        seed, _, lane = counted.nonzero()
        rows.append(np.column_stack([seed, lane, totals[counted], is_cut[counted]]))
        waiting &= ~ended.any(axis=1, keepdims=True)
        going &= ~is_cut.any(axis=1, keepdims=True)
        if time[-1] + 1 >= steps and not waiting.any():
            break
    episodes = np.concatenate(rows)
    return np.array([_statistics(episodes[episodes[:, 0] == seed, 1:]) for seed in range(len(cut))])


def _statistics(episodes: np.ndarray) -> list[float]:
    """Each lane counts alike, however many episodes it has."""
    lane, values = episodes[:, 0].astype(int), episodes[:, 1:]
    weight = 1 / np.bincount(lane)[lane] / (lane.max() + 1)
    *means, cut_share = np.average(values, axis=0, weights=weight)
    errors = values[:, :2].std(axis=0, ddof=1) * np.square(weight).sum() ** 0.5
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
                add_step(ongoing[s, i], reward[s, t, i], discount)
                for k in range(3):
                    totals[s, t, i, k] = ongoing[s, i, k]
                    ongoing[s, i, k] = 0 if done[s, t, i] else ongoing[s, i, k]
