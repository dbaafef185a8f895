"""The seeds that did not learn, each with the likeliest cause among those that were measured."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crax.metrics.names import UNTRAINED
from crax.report import symptoms
from crax.report.optima import EXACT, Optimum
from crax.storage.results import CONDITION
from crax.storage.scores import RUN, without_repeats
from crax.storage.settings import Settings

COLUMNS = [*CONDITION, "problem", "seed", "symptom", "cause", "evidence", "sign", "other_signs"]
RETURNS = ("return", "discounted_return")
UNIFORM = 0.9  # of the most entropy
GIVEN_UP = 0.005  # an action's mean probability
BLIND = {"hidden_r2": 0.7, "state_r2": 0.7, "apart": 0.7}  # below any of these, φ lacks the hidden state
ASTRAY = -0.5  # the critic's explained variance
_FIXED = ("belief", "reactive")  # representations that learn no memory
_WEIGHTS = ("entropy_weight", "barrier_weight", "bonus_weight")

CAUSES = {
    "no reward": "It never saw a reward, so it had nothing to learn from.",
    "one return": "Every episode earned the same return, so it had nothing to learn from.",
    "uniform policy": "Its policy is close to uniform, so the run may be too short, "
    "the learning rate too low, or its exploration too strong.",
    "long episodes": "Its episodes are longer than gradients reach, so it may need a larger window "
    "to learn what to remember.",
    "action given up": "It has given up an action, so it can no longer find out what that action is worth.",
    "no hidden state": "Its representation φ does not hold the hidden state, so the policy cannot act on it.",
    "critic astray": "Its critic predicts returns worse than a constant would, so the policy is misled.",
    "": "Nothing that was measured shows why.",
}


class Sign(NamedTuple):
    name: str  # a key of CAUSES
    evidence: str


def diagnose(
    runs: pd.DataFrame, points: pd.DataFrame, finals: pd.DataFrame, optima: Mapping[str, Optimum]
) -> pd.DataFrame:
    """A row for each finished seed that is stuck or has collapsed."""
    curves = without_repeats(points).groupby(RUN)
    runs = (
        runs[runs["metric"].isin(RETURNS)].dropna(subset="final").join(curves.size().rename("points"), on=RUN)
    )
    rows = []
    for problem, own in runs[runs["points"] >= symptoms.FEWEST_POINTS].groupby("problem", sort=False):
        seeds = [
            _Seed(run, curves.get_group(key), finals.loc[key])
            for run, key in zip(own.itertuples(), own[RUN].itertuples(index=False, name=None), strict=True)
        ]
        peers = symptoms.peers_score(own, pd.Series([seed.course for seed in seeds], own.index))
        found = {seed: seed.symptom(optima.get(problem), peers) for seed in seeds}
        # An optimal policy also gives up actions, so a sign that most healthy seeds share says little.
        healthy = [seed for seed in seeds if not found[seed]]
        counts = Counter(sign.name for seed in healthy for sign in seed.signs)
        for seed in filter(found.get, seeds):
            first, *others = [*sorted(seed.signs, key=lambda sign: 2 * counts[sign.name] > len(healthy))] or [
                Sign("", "")
            ]
            run, evidence = (
                seed.run,
                [seed.scores(found[seed]), *(sign.evidence for sign in (first, *others))],
            )
            diagnosis = found[seed], CAUSES[first.name], "; ".join(filter(None, evidence))
            names = first.name, ", ".join(sign.name for sign in others)
            rows.append((run.env, run.method, run.variant, problem, run.seed, *diagnosis, *names))
    return pd.DataFrame(rows, columns=COLUMNS)


class _Seed:
    def __init__(self, run: Any, points: pd.DataFrame, final: pd.Series) -> None:
        self.run, self.points, self.final = run, points, final.dropna()
        self.curve = points[run.metric].dropna().to_numpy()
        self.course = symptoms.course(self.curve, run.final, run.se)
        self.signs = [*self._starved(), *self._signs(run.settings)]

    def symptom(self, optimum: Optimum | None, peers: float) -> str:
        if optimum and optimum.scale:
            return symptoms.against_optimum(self.course, optimum)
        if optimum and optimum.within(EXACT):  # every blind policy is optimal
            return ""
        if any(sign.name == "no reward" for sign in self.signs):
            return symptoms.STUCK
        began_blind = "relative_entropy" in self.final and self.points["relative_entropy"].iloc[0] > UNIFORM
        return symptoms.against_peers(self.course, peers, began_blind)

    def scores(self, symptom: str) -> str:
        peak = f" after a peak of {self.course.peak:.4g}" * (symptom == symptoms.COLLAPSED)
        return f"final score {self.course.final:.4g}{peak}"

    def _starved(self) -> Iterator[Sign]:
        if "reward_rate" in self.final and not self.points["reward_rate"].any():
            yield Sign("no reward", "no step was rewarded")
        elif len(self.curve) >= symptoms.FEWEST_POINTS and np.ptp(self.curve) <= 1e-9 * abs(self.curve[0]):
            yield Sign("one return", f"the return was always {self.curve[0]:.4g}")

    def _signs(self, settings: Settings) -> list[Sign]:
        """At the end of training, the likeliest cause first. What was not logged is no sign."""
        final = self.final

        def sign(name: str, holds: bool, *metrics: str, more: str = "") -> list[Sign]:
            values = [f"{metric} {final[metric]:.3g}" for metric in metrics if metric in final]
            return [Sign(name, ", ".join(values) + more)] if holds else []

        low = [name for name, least in BLIND.items() if final.get(name, 1) < least]
        # Even the belief cannot decode a state that is in doubt, so there only a lack of progress tells.
        low = [
            name for name in low if name != "state_r2" or final[name] < final.get(name + UNTRAINED, 0) + 0.05
        ]
        blind = sign("no hidden state", bool(low), *(name + end for name in low for end in ("", UNTRAINED)))
        uniform = sign(
            "uniform policy", final.get("relative_entropy", 0) > UNIFORM, "relative_entropy", *_WEIGHTS
        )
        narrow = sign("action given up", final.get("rarest_action", 1) < GIVEN_UP, "rarest_action")
        astray = sign("critic astray", final.get("explained_variance", 0) < ASTRAY, "explained_variance")
        if settings.get("representation", {}).get("name") in _FIXED:
            return [*blind, *uniform, *narrow, *astray]
        reach = _reach(settings)
        long = sign(
            "long episodes",
            final.get("episode_length", 0) > reach,
            "episode_length",
            more=f" against {reach} steps of gradient",
        )
        if blind:
            return [*uniform, *long, *narrow, *blind, *astray]
        # Where φ was measured and lacks nothing, the window has been long enough.
        measured = any(name in final for name in (*BLIND, "belief_r2"))
        return [*uniform, *narrow, *([] if measured else long), *astray]


def _reach(settings: Settings) -> float:
    """How many steps a gradient goes back."""
    replay = settings.get("replay") or {}
    return max(settings.get("window", np.inf), replay["length"] if replay.get("updates") else 0)
