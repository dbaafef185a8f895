"""The measures of a population along its training."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from crax.envs.base import Environment
from crax.measures.state import MakeEnv, StateProbe, has_state_probe
from crax.measures.suite import Scores, Suite, as_untrained, why_unmeasurable
from crax.metrics.curves import POINTS, point_steps, sparse_column
from crax.metrics.names import OF_BELIEF, OF_STATE, measure_names
from crax.topologies import Topology

PERCENTS = (1, 2, 4, 6, 8, 10, 14, 20, 30, 50, 100)  # most is learned early
_POINTS = np.array(PERCENTS) * POINTS // 100 - 1


def measured_steps(steps: int) -> np.ndarray:
    return np.append(0, point_steps(steps)[_POINTS])


def measurer(
    env: Environment, problem: Any, make_env: MakeEnv, seeds: Sequence[int]
) -> Suite | StateProbe | None:
    """What measures φ on the problem that `env` is a copy of, if anything can."""
    if has_state_probe(env.spec):
        return StateProbe(env.spec, problem, make_env, seeds)
    return None if why_unmeasurable(env.spec) else Suite(env.spec, env.horizon)  # type: ignore[arg-type]


class Series:
    """`values` [seeds, 1 + PERCENTS, names] begins with the untrained encoders. NaN is not measured."""

    def __init__(
        self,
        topology: Topology,
        env: Environment,
        problem: Any,
        make_env: MakeEnv,
        seeds: Sequence[int],
        steps: np.ndarray,
    ) -> None:
        self.topology, self._make_suite = topology, partial(measurer, env, problem, make_env, seeds)
        self.names = measure_names(topology.roles, OF_STATE if has_state_probe(env.spec) else OF_BELIEF)
        self.points, self.at = _POINTS, measured_steps(steps[-1]).tolist()
        self.values = np.full((len(seeds), len(self.at), len(self.names)), np.nan)
        self._fixed: list[Scores] = []

    @cached_property
    def suite(self) -> Suite | StateProbe | None:
        return self._make_suite()

    def add(self, due: list[int]) -> None:
        """Measures φ now, for these places of `at`."""
        if self.suite:
            scores = self._fixed or self.suite.measure(self.topology, len(self.values))
            self._fixed = [] if self.topology.has_weights else scores
            self.values[:, due] = [[[own.get(name, np.nan) for name in self.names]] for own in scores]

    def curve(self, n: int, count: int) -> dict[str, list[Any]]:
        """The n-th seed's first `count` points, which are None where nothing is measured."""
        untrained, *trained = self.values[n]
        columns = dict(zip(self.names, np.transpose(trained), strict=True))
        if self.topology.has_weights:
            before = as_untrained(dict(zip(self.names, untrained, strict=True)))
            columns |= {name: np.full(len(trained), value) for name, value in before.items()}
        return {
            name: sparse_column(self.points, values, count)
            for name, values in columns.items()
            if np.isfinite(values).any()
        }
