"""A trained agent, to step by hand or to evaluate."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch

from crax.envs.base import Environment
from crax.envs.gym.lane import RememberInfo, mask_reader
from crax.errors import require
from crax.learners.base import ActorCritic
from crax.measures.suite import Suite, as_untrained, why_unmeasurable
from crax.metrics.names import EPISODE_METRICS
from crax.population import Population
from crax.topologies import Topology
from crax.training.evaluation import play
from crax.training.rollout import Rollout, encode

MAX_LANES, WINDOW = 256, 32


class Agent:
    """One seed's encoders and actor, on the CPU.

    `env` has one lane, `make_env` builds others, and `topology` and `learner` hold its weights.
    `make_untrained` builds the topology as it was before training.
    """

    def __init__(
        self,
        env: Environment,
        make_env: Callable[[Population], Environment],
        topology: Topology,
        learner: ActorCritic,
        make_untrained: Callable[[], Topology],
    ) -> None:
        self.topology, self.learner = topology, learner
        self._playing: RememberInfo | None = None
        self._make_env, self._env = make_env, env
        self._encoders, self._make_untrained = topology.encoders, make_untrained
        self.reset(seed=0)

    def make_env(self) -> Any:
        """The problem that it was trained on, as a Gymnasium environment, whose masks `act` then reads."""
        env = self._env.export()
        self._playing = RememberInfo(env) if self._env.spec.masked else None
        return self._playing or env

    def reset(self, seed: int | None = None) -> None:
        """Forgets the history. A seed also restarts the stream that actions are sampled from."""
        self._memories = [encoder.blank(1) for encoder in self._encoders]
        self._action: Any = None
        if seed is not None:
            self._population = Population([seed], lanes=1)
            self._stream = self._population.stream("actions")

    @torch.no_grad()
    def act(self, observation: Any, greedy: bool = False, *, mask: Any = None, info: Any = None) -> Any:
        """The next action, given the observation that followed the last one, or that began the episode.

        Where actions are masked, the mask is `mask`, or that in `info`, or that of the last `make_env`.
        """
        if mask is None and info:
            mask = info.get("action_mask")
        if mask is None and self._playing:
            mask = mask_reader(self._playing)(self._playing.info)
        token, first = (
            self._env.token(self._action, observation, mask),
            torch.tensor([[self._action is None]]),
        )
        before, self._memories = self._memories, [encoder.blank(1) for encoder in self._encoders]
        distribution = self.learner.distribution
        action = distribution.blank(self._population)
        outputs = self.learner.actor(*encode(self._encoders, before, token, first, self._memories))
        if greedy:
            distribution.mode(distribution.restrict(outputs, token), action)
        else:
            distribution.sample(distribution.restrict(outputs, token), self._stream, action)
        self._action = action[0, 0].tolist()
        return self._env.decode(self._action)

    def evaluate(self, episodes: int = 1000, greedy: bool = False, seed: int = 0) -> pd.DataFrame:
        """A row for each episode: its return, discounted_return and episode_length.

        Each lane plays a fixed number of episodes. Taking the first to end would favour short ones.
        """
        require(episodes >= 1, f"episodes must be at least 1, not {episodes}")
        lanes = min(episodes, MAX_LANES)
        rows = np.zeros((episodes, len(EPISODE_METRICS)))
        playing = np.arange(lanes)  # the episode in each lane
        for _, done, totals in play(self.rollout(lanes, WINDOW, greedy, seed)):
            for ended, own in zip(done[0], totals[0], strict=True):
                wanted = ended & (playing < episodes)
                rows[playing[wanted]] = own[wanted]
                playing += lanes * ended
            if (playing >= episodes).all():
                break
        return pd.DataFrame(rows, columns=list(EPISODE_METRICS)).astype({"episode_length": int})

    def measure(self) -> pd.Series:
        """How far its φ behaves like the belief: what training logs of that, under the same names."""
        suite = self.suite()
        (scores,) = suite.measure(self.topology, 1)
        if self.topology.has_weights:
            scores |= as_untrained(*suite.measure(self._make_untrained(), 1))
        return pd.Series(scores, dtype=float)

    def suite(self) -> Suite:
        reason = why_unmeasurable(self._env.spec)
        require(not reason, f"beliefs cannot be measured on this problem, as {reason}")
        return Suite(self._env.spec, self._env.horizon)  # type: ignore[arg-type]

    def rollout(self, lanes: int, length: int, greedy: bool = False, seed: int = 0) -> Rollout:
        population = Population([seed], lanes)
        return Rollout(
            population, self._make_env(population), self._encoders, self.learner.actor, length, greedy
        )
