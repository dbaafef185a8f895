"""Successive halving, and the one rule that ranks trials."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from crax.metrics.names import EPISODES, SAMPLED
from crax.storage.job import Job
from crax.storage.scores import headline, without_repeats
from crax.storage.store import FAILED
from crax.tuning.trials import advance, discard

COVERED = 0.75  # the training curve is scored only if its episodes make up this share of the steps


def halve(trials: Sequence[Job], rounds: Sequence[int], keep_one_in: int) -> tuple[int, np.ndarray]:
    """Returns the winner's place, and the scores [trials, rounds], which are NaN where a trial has none.

    A round trains the remaining trials up to its percentage of their steps. One that cannot be scored yet
    goes on, without taking another's place.
    """
    scores = np.full((len(trials), len(rounds)), np.nan)
    left = list(range(len(trials)))
    for number, percent in enumerate(rounds):
        until = trials[0].config["steps"] * percent // 100
        advance([trials[n] for n in left], until)
        scores[left, number] = [score(trials[n], until) for n in left]
        waiting = [n for n in left if np.isnan(scores[n, number])]
        if percent == rounds[-1]:
            scores[waiting, number], waiting = -math.inf, []
        ranked = sorted((n for n in left if n not in waiting), key=lambda n: -scores[n, number])
        kept = math.ceil(len(ranked) / keep_one_in)
        left, dropped = ranked[:kept] + waiting, ranked[kept:]
        # Two trials may have the same settings, and so the same runs.
        discard([trials[n] for n in dropped if trials[n].name not in {trials[k].name for k in left}])
    return int(np.nanargmax(scores[:, -1])), scores


def score(trial: Job, until: int) -> float:
    """The mean return over the later half of the steps so far. A seed that diverged loses.

    So the early rounds reward speed, and the last rewards where a trial ends. The first half would be
    swamped by the cost of exploring.
    """
    means = []
    for record in (trial.run(seed).read() for seed in trial.seeds):
        if record["status"] == FAILED and max(record["curve"]["step"], default=0) < until:
            return -math.inf
        means.append(_later_half(record["curve"], headline(trial.settings["env"]), until))
    return float(np.mean(means))


def _later_half(curve: dict[str, list[Any]], metric: str, until: int) -> float:
    """From the training curve, which is the less noisy, unless its episodes are a selection of short ones."""
    points = pd.DataFrame(curve, dtype=float)
    later = points[(points["step"] > until / 2) & (points["step"] <= until)]
    if EPISODES in later and (later[EPISODES] * later["episode_length"]).sum() < COVERED * until / 2:
        metric = f"{SAMPLED}_{metric}"
    return float(without_repeats(later).reindex(columns=[metric])[metric].mean())
