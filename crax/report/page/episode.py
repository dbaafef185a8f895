"""An agent's episode, with the exact belief and prediction beside its own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from crax.agents.agent import Agent
from crax.measures.beliefs import marginals
from crax.measures.feature_matrix import Encoded
from crax.measures.histories import Histories, encode_all
from crax.measures.prediction import likelihoods, window_of
from crax.measures.suite import Suite
from crax.population import Population
from crax.population.tensors import map_tensors
from crax.report.page.numbers import short
from crax.representations.belief import Belief

LONGEST, BARS, CANDIDATES, DRAWS = 100, 10, 128, 32
FAINT = 0.005

Decode = Callable[[Encoded], Tensor]


class Display:
    """How beliefs are shown: by the model's own variables, or else state by state."""

    def __init__(self, histories: Histories) -> None:
        self.variables, self.legend = histories.variables, histories.model.legend()
        self.n_states = histories.model.n_states

    def describe(self) -> list[dict[str, Any]]:
        states = [_name(self.legend.states, n) for n in range(self.n_states)]
        own = [{"name": v.name, "labels": v.labels, "cells": v.cells} for v in self.legend.variables]
        return own or [{"name": "State", "labels": states, "cells": []}]

    def exact(self, beliefs: csr_array) -> list[np.ndarray]:
        """For each variable that is shown: [n, values]."""
        if self.legend.variables:
            return [part.numpy() for part in marginals(beliefs, self.variables)]
        return [beliefs.toarray()]

    def decoded(self, outputs: Tensor) -> list[np.ndarray]:
        """The same from a probe's outputs, cut off at 0 and scaled to sum to 1."""
        parts = [p.clamp(min=1e-9).numpy() for p in outputs.split([len(v.labels) for v in self.variables], 1)]
        if not self.legend.variables:
            parts = [np.prod([p[:, v.of_state] for p, v in zip(parts, self.variables, strict=True)], axis=0)]
        return [part / part.sum(1, keepdims=True) for part in parts]


def episode(agent: Agent, suite: Suite, display: Display, decode: Decode) -> list[dict[str, Any]]:
    """Its first from a fixed stream. Each step has what holds before the action, and what followed."""
    spec = suite.spec
    window = map_tensors(lambda x: x[0, :, 0], agent.rollout(lanes=1, length=LONGEST).collect())
    length = 1 + int(window.done.int().argmax()) if window.done.any() else LONGEST
    played = map_tensors(lambda x: x[None, :length], (window.token, window.first))
    encoders = [Belief(Population([0], 1), spec), *agent.topology.encoders]
    beliefs, *encoded = (encode_all(encoder, *played, seeds=1)[0] for encoder in encoders)
    exact, decoded = display.exact(beliefs), display.decoded(decode(encoded))
    actions, observations = (
        window.outcome.index[:length] - torch.tensor([0, spec.first_observation])
    ).T.numpy()
    outcomes = suite.predictions.outcomes
    chances, most = outcomes.given(beliefs, actions), None if display.legend.variables else BARS

    steps = []
    for t, action in enumerate(actions):
        chance, columns = chances[[t]].toarray()[0], np.flatnonzero(outcomes.action == action)
        columns = columns[np.argsort(-chance[columns], kind="stable")[:CANDIDATES]]
        following = _pair(chance[columns], _predict(agent, suite, encoded[-1], t, columns), BARS)
        following["labels"] = [
            f"{_name(display.legend.observations, outcomes.observation[n])}, reward {outcomes.reward[n]:g}"
            for n in columns[following["at"]]
        ]
        steps.append(
            {
                "action": _name(display.legend.actions, action),
                "observation": _name(display.legend.observations, observations[t]),
                "reward": float(f"{window.reward[t]:g}"),
                "end": "terminal" if window.terminal[t] else "cut" if window.done[t] else "",
                "beliefs": [_pair(true[t], own[t], most) for true, own in zip(exact, decoded, strict=True)],
                "next": following,
            }
        )
    return steps


def _predict(agent: Agent, suite: Suite, x: Any, t: int, columns: np.ndarray) -> np.ndarray | None:
    """The predictor's probability of each outcome, if the agent has one."""
    if task := agent.topology.task:
        window = window_of(suite.predictions.outcomes, columns, suite.spec.first_observation)
        for draws in likelihoods(task, x[t].expand(1, len(columns), -1), window):
            if draws.shape[1] >= DRAWS:
                return np.exp(draws[0]).mean(0).clip(max=1)
    return None


def _pair(exact: np.ndarray, own: np.ndarray | None, most: int | None) -> dict[str, Any]:
    """The entries that either distribution makes likely, the likeliest first."""
    height = exact if own is None else np.maximum(exact, own)
    at = np.argsort(-height, kind="stable")[: max(1, (height >= FAINT).sum())][:most]
    return {
        "at": at.tolist(),
        "exact": short(exact[at], ".3f"),
        "own": None if own is None else short(own[at], ".3f"),
    }


def _name(names: Sequence[str], number: int) -> str:
    return names[number] if names else str(number)
