"""For problems with no model: how well a linear probe decodes the hidden state from φ(h)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crax.distributions import distribution_for
from crax.envs.base import Environment, Spec
from crax.measures.beliefs import as_rows
from crax.measures.feature_matrix import Encoded, FeatureMatrix
from crax.measures.histories import STREAM, encode_each
from crax.measures.probe import STILL, Ridge
from crax.measures.suite import MAX_VALUES, Scores
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.population.tensors import map_tensors, unchanged
from crax.topologies import Topology
from crax.training.rollout import Rollout

SHAPE, WITH_PICTURES = (128, 64), (64, 32)  # lanes, and steps in each. A quarter of the lanes is held out

MakeEnv = Callable[[Population], Environment]


def has_state_probe(spec: Spec) -> bool:
    return spec.model is None and spec.state is not None


class StateProbe:
    """Random play, with the state at each step. It is the same for every method and at every step."""

    def __init__(self, spec: Spec, problem: Any, make_env: MakeEnv, seeds: Sequence[int]) -> None:
        assert spec.state is not None
        lanes, length = WITH_PICTURES if spec.picture else SHAPE
        # A simulator's `setup` gives each seed a problem of its own. Otherwise all seeds share the play.
        players = seeds if "setup" in getattr(problem, "functions", ()) else [STREAM]
        population = Population(players, lanes, role="probe: ")
        outputs = population.zeros(lanes, distribution_for(spec).n_outputs)
        window = Rollout(
            population, make_env(population), [], outputs.clone, length, with_state=True
        ).collect()
        self.token, self.first, self.fitted = window.token, window.first, lanes * 3 // 4 * length
        states = map_tensors(lambda x: x.transpose(1, 2), window.state)
        self.targets = [_targets(Sparse(*own), spec.state.width) for own in zip(*states, strict=True)]

    def measure(self, topology: Topology, seeds: int) -> list[Scores]:
        """For each seed. Each is measured apart, so that its bits do not depend on its neighbours."""
        distinct = seeds if topology.has_weights else len(self.targets)
        with unchanged(topology):
            encoded = [encode_each(own, self.token, self.first, distinct) for own in topology.encoders]
        targets = self.targets * (distinct // len(self.targets))
        scores = [self._score(own, y, topology.roles) for y, *own in zip(targets, *encoded, strict=True)]
        return scores * (seeds // distinct)

    def _score(self, encoded: Encoded, y: Tensor, roles: Sequence[str]) -> Scores:
        layout = FeatureMatrix(encoded, roles)
        if layout.too_wide or not y.numel():
            return {}
        x, truth = layout.matrix(encoded), y[self.fitted :]
        ridge = Ridge(x[: self.fitted], y[: self.fitted])
        spread = (ridge.prior - truth).square().sum()
        return {
            f"state_r2{suffix}": float(
                1 - (ridge.decoder(part)(x[self.fitted :]) - truth).square().sum() / spread
            )
            for suffix, part in layout.parts.items()
        }


def _targets(states: Sparse, width: int) -> Tensor:
    """[lanes, time, entries] → [lanes · time, columns that vary], or no columns if they are too many.

    Each entry is scaled to a variance of 1, over all of its classes, so that no unit outweighs another.
    """
    rows = as_rows(states, width)
    used = np.unique(rows.indices)
    used = used[: len(used) * (len(used) <= MAX_VALUES)]
    entry = torch.zeros(width, dtype=torch.long)
    entry[states.index] = torch.arange(states.index.shape[-1])
    y, entry = torch.tensor(rows[:, used].toarray()).double(), entry[used]
    y -= y.mean(0)
    variance = y.square().mean(0)
    of_entry = variance.new_zeros(states.index.shape[-1]).index_add(0, entry, variance)
    return (y / of_entry[entry].sqrt())[:, variance > STILL].float()
