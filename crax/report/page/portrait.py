"""One trained agent for the page: a map of its φ, and an episode."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from crax.agents.loading import load_agent
from crax.errors import require
from crax.measures.feature_matrix import MAX_FEATURES, FeatureMatrix
from crax.measures.probe import Probe
from crax.measures.suite import Suite
from crax.report.page.episode import Display, episode
from crax.report.page.numbers import short
from crax.storage.store import Run

DOTS = 768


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
        suite = self.suites[problem]
        histories, display = suite.histories, Display(suite.histories)
        encoded = [own[0] for own in suite.encode(agent.topology, 1)]
        layout = FeatureMatrix(encoded, agent.topology.roles)
        require(not layout.too_wide, f"φ uses over {MAX_FEATURES:,} entries, too many to probe")
        features = layout.matrix(encoded)
        require(bool(features.isfinite().all()), "Its φ is not finite.")
        decode = Probe(histories, features).decoder()

        rows = np.random.RandomState(0).permutation(len(features))[:DOTS]
        situation = torch.from_numpy(histories.situation)
        means = torch.zeros(int(situation.max()) + 1, features.shape[1]).index_add_(0, situation, features)
        within = features[rows] - (means / situation.bincount()[:, None])[situation[rows]]
        maps = [
            [suffix.lstrip("_"), _flat(within[:, part]), _flat(features[rows, part])]
            for suffix, part in layout.parts.items()
        ]
        return {
            "variables": display.describe(),
            "maps": maps,
            "dots": [_likeliest(own) for own in display.exact(histories.beliefs[rows])],
            "episode": episode(agent, suite, display, lambda own: decode(layout.matrix(own))),
        }


def _flat(features: Tensor) -> dict[str, Any]:
    """The first two principal components of [n, width], and the share of the variance that they hold."""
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
        "share": short([strength[:2].sum() / strength.sum()])[0],
    }


def _likeliest(chances: np.ndarray) -> list[list[Any]]:
    """[n, values] → the likeliest values, and their probabilities."""
    return [chances.argmax(1).tolist(), short(chances.max(1), ".2f")]
