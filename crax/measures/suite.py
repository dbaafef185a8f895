"""Applies every measure to a population's encoders."""

from collections.abc import Sequence

import torch
from scipy.sparse import csr_array
from torch import Tensor

from crax.envs.base import Spec
from crax.measures.beliefs import variables
from crax.measures.feature_matrix import Encoded, FeatureMatrix
from crax.measures.geometry import Geometry
from crax.measures.histories import Histories, encode_all
from crax.measures.prediction import PredictionSet
from crax.measures.probe import Probe
from crax.metrics.names import OF_ENCODERS, UNTRAINED
from crax.population.tensors import unchanged
from crax.topologies import Topology

MAX_STATES, MAX_OUTCOMES, MAX_VALUES = 20_000, 2_000_000, 1024

Scores = dict[str, float]


def why_unmeasurable(spec: Spec) -> str | None:
    """Why a problem cannot be measured, if it cannot."""
    model = spec.model
    if model is None:
        return "it is not a finite POMDP"
    if model.n_states > MAX_STATES or len(model.successor) > MAX_OUTCOMES:
        return f"it has over {MAX_STATES:,} states or {MAX_OUTCOMES:,} outcomes"
    if sum(len(variable.labels) for variable in variables(model)) > MAX_VALUES:
        return f"its state's variables have over {MAX_VALUES:,} values"
    return None


def as_untrained(scores: Scores) -> Scores:
    """The encoders' scores among these, under the names that they have beside a trained encoder's."""
    return {name + UNTRAINED: value for name, value in scores.items() if name.startswith(OF_ENCODERS)}


class Suite:
    """The histories and the predictions of one problem."""

    def __init__(self, spec: Spec, horizon: int) -> None:
        assert spec.model is not None
        self.spec, self.histories = spec, Histories(spec.model, horizon)
        self.geometry = Geometry(self.histories)
        self.predictions = PredictionSet(self.histories, spec.first_observation)

    def measure(self, topology: Topology, seeds: int) -> list[Scores]:
        """For each seed. Each is measured apart, so that its bits do not depend on its neighbours."""
        distinct = seeds if topology.has_weights else 1
        with unchanged(topology):
            encoded = self.encode(topology, distinct)
            scores = [self._score(own, topology.roles) for own in zip(*encoded, strict=True)]
            if topology.task:
                x = torch.stack([own[self.predictions.history] for own in encoded[-1]])
                predicted = self.predictions.kl(topology.task, x.to(next(topology.parameters()).device))
                scores = [own | more for own, more in zip(scores, predicted, strict=True)]
        return scores * (seeds // distinct)

    def encode(self, topology: Topology, seeds: int) -> list[list[Tensor | csr_array]]:
        """φ(h) [histories, width], for each encoder and seed."""
        return [
            encode_all(own, self.histories.token, self.histories.first, seeds) for own in topology.encoders
        ]

    def probe(
        self, encoded: Encoded, roles: Sequence[str], further: Tensor | None = None
    ) -> tuple[FeatureMatrix, Tensor, Probe] | None:
        """The layout of φ, φ(h) [histories, width] and the probe fitted to it. None if φ is too wide."""
        layout = FeatureMatrix(encoded, roles)
        if layout.too_wide:
            return None
        features = layout.matrix(encoded)
        return layout, features, Probe(self.histories, features, further)

    def _score(self, encoded: Encoded, roles: Sequence[str]) -> Scores:
        if not (probed := self.probe(encoded, roles)):
            return {}
        layout, features, probe = probed
        squares, held_out = self.geometry.squares(features), features[self.histories.held_out]
        return {
            name + suffix: value
            for suffix, part in layout.parts.items()
            for name, value in (
                probe.scores(held_out, part) | self.geometry.scores(squares[..., part])
            ).items()
        }
