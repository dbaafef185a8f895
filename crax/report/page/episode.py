"""An agent's episode, with the exact belief and prediction beside its own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from crax.aux_tasks.base import AuxTask
from crax.envs.window import Window
from crax.measures.prediction import likelihoods, window_of
from crax.measures.suite import Suite
from crax.report.page.display import Display, name_of
from crax.report.page.numbers import short

BARS, CANDIDATES, DRAWS = 10, 128, 32
FAINT = 0.005
ENDS = -1  # in place of an observation

Data = dict[str, Any]
Predict = Callable[[np.ndarray], np.ndarray | None]  # columns of `Outcomes` → their probabilities


def steps(
    window: Window,  # [steps, ...]
    beliefs: csr_array,  # [steps, states]
    decoded: list[list[np.ndarray] | None],  # for each step that can be decoded, each variable's [values]
    predictors: list[Predict],
    suite: Suite,
    display: Display,
) -> list[Data]:
    """Each has what holds before the action, and what followed."""
    exact, legend, found = display.exact(beliefs), display.legend, []
    for t, (action, seen) in enumerate(window.outcome.index.tolist()):
        # What a model draws as an episode ends belongs to the next one, and no agent reads it.
        observation = ENDS if window.terminal[t] else seen - suite.spec.first_observation
        happened = observation, float(window.reward[t])
        own = decoded[t]
        found.append(
            {
                "action": name_of(legend.actions, action),
                "observation": None if observation == ENDS else name_of(legend.observations, observation),
                "reward": f"{happened[1]:g}",
                "end": "terminal" if window.terminal[t] else "cut" if window.done[t] else "",
                "beliefs": [
                    _belief(part[t], own[n] if own else None, display) for n, part in enumerate(exact)
                ],
                "next": _outcome_bars(
                    outcomes(suite, beliefs[[t]], action, predictors[t], happened), happened, display
                ),
            }
        )
    return found


def outcomes(
    suite: Suite, belief: csr_array, action: int, predict: Predict, happened: tuple[int, float]
) -> pd.DataFrame:
    """By observation and reward, the `exact` probability and the predictor's `own`, if there is one."""
    table, actions = suite.predictions.outcomes, np.array([action])
    columns, ends = np.flatnonzero(table.action == action), suite.histories.model.terminal[:, action]

    def chances(weights: np.ndarray) -> np.ndarray:
        return table.given(csr_array(weights), actions).toarray()[0, columns]

    exact, rewards = chances(belief.toarray()), table.reward[columns].astype(np.float32).astype(float)
    # The states that the belief rules out decide for the outcomes that it rules out.
    weights = belief.toarray().astype(float) + 1e-12
    ending = chances(weights * ends) / chances(weights)
    observed = np.stack([table.observation[columns], np.full(len(columns), ENDS)])
    shares, found = np.stack([1 - ending, ending]), {"exact": exact}

    met = ((observed == happened[0]) & (shares > 0)).any(0) & (rewards == happened[1])
    asked = np.argsort(-(exact + met), kind="stable")[:CANDIDATES]
    if (predicted := predict(columns[asked])) is not None:
        found["own"] = np.bincount(asked, predicted, len(columns))
    split = pd.DataFrame({name: (own * shares).ravel() for name, own in found.items()})
    return split.groupby([observed.ravel(), np.tile(rewards, 2)]).sum()


def predictor(task: AuxTask | None, x: Any, t: int, suite: Suite) -> Predict:
    """For step t, given the φ(h) that the task reads: [steps, width]."""

    def predict(columns: np.ndarray) -> np.ndarray | None:
        if task:
            window = window_of(suite.predictions.outcomes, columns, suite.spec.first_observation)
            for draws in likelihoods(task, x[t].expand(1, len(columns), -1), window):
                if draws.shape[1] >= DRAWS:
                    return np.exp(draws[0]).mean(0).clip(max=1)
        return None

    return predict


def _outcome_bars(chances: pd.DataFrame, happened: tuple[int, float], display: Display) -> Data:
    def label(n: int) -> str:
        observation, reward = chances.index[n]
        names = display.legend.observations
        seen = "the episode ends" if observation == ENDS else name_of(names, observation, "observation ")
        return f"{seen}, reward {reward:g}"

    own = chances["own"].to_numpy() if "own" in chances else None
    return bars(chances["exact"].to_numpy(), own, label, chances.index.get_loc(happened))


def _belief(exact: np.ndarray, own: np.ndarray | None, display: Display) -> Data:
    if not display.legend.variables:
        return bars(exact, own, lambda state: name_of(display.legend.states, state, "state "))
    at = _likely(exact, own)
    return {"at": at, "exact": short(exact[at], ".2f"), "own": None if own is None else short(own[at], ".2f")}


def bars(
    exact: np.ndarray, own: np.ndarray | None, label: Callable[[int], str], happened: int | None = None
) -> Data:
    """The likeliest entries and the one that happened. A last bar holds all that is left."""
    at = _likely(exact, own)[:BARS]
    if happened is not None and happened not in at:
        at = [*at[: BARS - 1], happened]
    labels, others = [*map(label, at)], np.count_nonzero(np.delete(exact, at))
    heights = [None if x is None else [*x[at], max(0, 1 - x[at].sum())] for x in (exact, own)]
    if others or (heights[1] and heights[1][-1] >= FAINT):
        labels.append(f"{others:,} more" if others else "all others")
    shown = (x and short(x[: len(labels)], ".3f") for x in heights)
    return dict(zip(("exact", "own"), shown, strict=True)) | {
        "labels": labels,
        "happened": None if happened is None else at.index(happened),
    }


def _likely(exact: np.ndarray, own: np.ndarray | None) -> list[int]:
    """The entries that either distribution makes likely, the likeliest first."""
    height = exact if own is None else np.maximum(exact, own)
    return np.argsort(-height, kind="stable")[: max(1, (height >= FAINT).sum())].tolist()
