"""Successive halving, and the one rule that ranks trials."""

import math
from collections.abc import Sequence

import numpy as np

from crax.runs.job import Job
from crax.runs.store import FAILED
from crax.tuning.trials import advance, discard

METRIC = "discounted_return"
TIE = 0.005  # of the best score


def halve(trials: Sequence[Job], rounds: Sequence[int], keep_one_in: int) -> tuple[int, np.ndarray]:
    """Returns the winner's place, and the scores [trials, rounds], which are NaN once a trial is dropped.

    A round trains the remaining trials up to its percentage of their steps.
    """
    scores = np.full((len(trials), len(rounds)), np.nan)
    left = list(range(len(trials)))
    for number, percent in enumerate(rounds):
        until = trials[0].config["steps"] * percent // 100
        advance([trials[n] for n in left], until)
        scores[left, number] = [score(trials[n], until) for n in left]
        left.sort(key=lambda n: -scores[n, number])
        kept = math.ceil(len(left) / keep_one_in)
        left, dropped = left[:kept], left[kept:]
        # Two trials may have the same settings, and so the same runs.
        discard([trials[n] for n in dropped if trials[n].name not in {trials[k].name for k in left}])
    return winner(trials, scores[:, -1]), scores


def winner(trials: Sequence[Job], last: np.ndarray) -> int:
    """Of the finalists that tie with the best, the one that explores most.

    Too little entropy traps a seed in ten or twenty, which a trial's few seeds can easily miss.
    """
    best = np.nanmax(last)
    tied = np.flatnonzero(last >= best - TIE * abs(best)).tolist()
    return max(tied, key=lambda n: (trials[n].config["learner"].get("entropy_weight", 0), last[n]))


def score(trial: Job, until: int) -> float:
    """The mean return over the later half of the steps so far. A seed that diverged, or has none, loses.

    So the early rounds reward speed, and the last rewards where a trial ends. The first half would be
    swamped by the cost of exploring.
    """
    means = []
    for record in (trial.run(seed).read() for seed in trial.seeds):
        steps, values = (np.array(record["curve"].get(name, []), float) for name in ("step", METRIC))
        later = values[(steps > until / 2) & (steps <= until) & np.isfinite(values)]
        diverged = record["status"] == FAILED and steps.max(initial=0) < until
        means.append(later.mean() if len(later) and not diverged else -math.inf)
    return float(np.mean(means))
