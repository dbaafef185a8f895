"""One trained agent for the page: a map of its φ, and an episode."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor

from crax.agents.loading import load_agent
from crax.envs.partition import groups
from crax.errors import CraxError, require
from crax.measures.beliefs import marginals
from crax.measures.feature_matrix import MAX_FEATURES
from crax.measures.histories import WEAK, Histories, encode_all
from crax.measures.suite import Suite
from crax.population import Population
from crax.population.tensors import map_tensors
from crax.report.page import episode
from crax.report.page.display import Display
from crax.report.page.numbers import short
from crax.representations.belief import Belief
from crax.storage.store import Run

DOTS = 768
LANES, LONGEST = 33, 100  # that the agent plays. The first lane is shown, and the probe is fitted on the rest
TOLERANCE = 0.02  # in a probability


class Gallery:
    """Agents on one problem are shown the same histories."""

    def __init__(self, trust_code: bool) -> None:
        self.trust_code = trust_code
        self.suites: dict[str, Suite] = {}

    @torch.no_grad()
    def portrait(self, run: Run, problem: str) -> dict[str, Any]:
        agent = load_agent(run.path, trust_code=self.trust_code)
        if problem not in self.suites:
            self.suites = {problem: agent.suite()}
        suite, topology = self.suites[problem], agent.topology
        histories, display = suite.histories, Display(suite.histories)

        window = map_tensors(lambda x: x[0].transpose(0, 1), agent.rollout(LANES, LONGEST).collect())
        encoders = [Belief(Population([0], 1), suite.spec), *topology.encoders]
        beliefs, *played = (encode_all(own, window.token, window.first, seeds=1)[0] for own in encoders)
        length = 1 + int(window.done[0].int().argmax()) if window.done[0].any() else LONGEST
        shown, further = slice(length), slice(LONGEST, None)

        # The fixed histories are not the ones that a trained agent meets, so its own are fitted too.
        fixed = suite.encode(topology, 1)
        encoded = [_joined(first, own[further]) for (first,), own in zip(fixed, played, strict=True)]
        truth = torch.cat(marginals(beliefs[further], histories.variables), 1)
        if not (probed := suite.probe(encoded, topology.roles, truth)):
            raise CraxError(f"φ uses over {MAX_FEATURES:,} entries, too many to probe")
        layout, features, probe = probed
        require(bool(features.isfinite().all()), "its φ is not finite")

        parts = display.decoded(probe.decoder()(layout.matrix([own[shown] for own in played])))
        fitted = _joined(histories.beliefs[: histories.fitted], beliefs[further])
        fair = decodable(beliefs[shown], fitted, histories)
        steps = episode.steps(
            map_tensors(lambda x: x[0, shown], window),
            beliefs[shown],
            [[part[t] for part in parts] if fair[t] else None for t in range(length)],
            [episode.predictor(topology.task, played[-1], t, suite) for t in range(length)],
            suite,
            display,
        )
        rows = np.random.RandomState(0).permutation(len(histories.kind))[:DOTS]
        return {
            "variables": display.describe(),
            "landmarks": display.legend.landmarks,
            "maps": _maps(features[: len(histories.kind)], layout.parts, histories, rows),
            "dots": [_likeliest(own) for own in display.exact(histories.beliefs[rows])],
            "episode": steps,
        }


def decodable(beliefs: csr_array, fitted: csr_array, histories: Histories) -> np.ndarray:
    """Whether a linear probe that was fitted on some beliefs can recover others: [beliefs].

    Where it fails with the true belief as its input, its errors say nothing of an agent's φ.
    """
    group, lost = groups(histories.model), np.zeros(beliefs.shape)
    for states in (np.flatnonzero(group == own) for own in np.unique(group[beliefs.indices])):
        seen = fitted[:, states].astype(float)
        system = (seen.T @ seen).toarray() + WEAK * np.eye(len(states))
        lost[:, states] = WEAK * np.linalg.solve(system, beliefs[:, states].toarray().T).T
    return torch.cat(marginals(csr_array(lost), histories.variables), 1).abs().amax(1).numpy() < TOLERANCE


def _joined(first: Any, second: Any) -> Any:
    return torch.cat([first, second]) if isinstance(first, Tensor) else vstack([first, second], format="csr")


def _maps(features: Tensor, parts: dict[str, slice], histories: Histories, rows: np.ndarray) -> list[Any]:
    """For each part of φ: its role, its map without what is always known, and its whole map."""
    situation = torch.from_numpy(histories.situation)
    means = torch.zeros(int(situation.max()) + 1, features.shape[1]).index_add_(0, situation, features)
    within = features[rows] - (means / situation.bincount()[:, None])[situation[rows]]
    return [
        [suffix.lstrip("_"), _flat(within[:, part]), _flat(features[rows, part])]
        for suffix, part in parts.items()
    ]


def _flat(features: Tensor) -> dict[str, Any]:
    """The first two principal components of [n, width], and the percentage of the variance that they hold."""
    centred = (features - features.mean(0)).double()
    strength, directions = torch.linalg.eigh(
        centred @ centred.T if centred.shape[1] > DOTS else centred.T @ centred
    )
    strength, directions = strength.flip(0).clamp(min=0), directions.flip(1)[:, :2]
    places = directions * strength[:2].sqrt() if centred.shape[1] > DOTS else centred @ directions
    x, y = torch.nn.functional.pad(places, (0, 2 - places.shape[1])).T
    return {
        "x": short(x, ".3f"),
        "y": short(y, ".3f"),
        "share": short([100 * strength[:2].sum() / strength.sum()], ".0f")[0],
    }


def _likeliest(chances: np.ndarray) -> list[list[Any]]:
    """[n, values] → the likeliest values, and their probabilities."""
    return [chances.argmax(1).tolist(), short(chances.max(1), ".2f")]
