"""A trained agent, to step by hand or to evaluate."""

import os
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from crax.agents.instances import fitted, overridden
from crax.agents.recording import record, rendering
from crax.config.build import build_env, build_networks
from crax.config.components import load_problem
from crax.envs.base import Spec
from crax.envs.gym.lane import RememberInfo, mask_reader
from crax.errors import CraxError, require
from crax.learners.base import ActorCritic
from crax.measures.series import measurer
from crax.measures.suite import Suite, as_untrained, why_unmeasurable
from crax.metrics.names import EPISODE_METRICS
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.topologies import Topology
from crax.training.evaluation import play
from crax.training.rollout import Rollout, encode

MAX_LANES, PICTURE_LANES, WINDOW = 256, 16, 32
LONGEST = 10_000  # steps of an episode in `evaluate`, where the problem has no time limit


class Agent:
    """One seed's encoders and actor, on the CPU. `topology` and `learner` hold its weights."""

    def __init__(
        self, config: dict[str, Any], problem: Any, seed: int, steps: int, trained_on: Spec | None = None
    ) -> None:
        """`steps` is how long it was trained, and `trained_on` the instance, if that was another."""
        if hasattr(problem, "of_run"):  # a simulator's setup depends on the seed
            problem = problem.of_run(seed)
        self._config, self._problem, self._seed, self.steps = config, problem, seed, steps
        self._make_env = partial(build_env, config, problem)
        self._env = self._make_env(Population([0], lanes=1))
        self._spec = self._env.spec if trained_on is None else fitted(trained_on, self._env.spec)
        self.topology, self.learner = self._untrained()
        self._encoders = self.topology.encoders
        self._playing: RememberInfo | None = None
        self.reset(seed=0)

    def load(self, weights: dict[str, Any], complaint: str) -> None:
        try:
            self._networks().load_state_dict(weights)
        except RuntimeError as error:
            raise CraxError(complaint) from error
        self._networks().eval()

    def on(self, *overrides: str) -> Agent:
        """This agent on another instance of its problem, such as `on("env.kwargs.length=100")`."""
        config = self._config | {"env": overridden(self._config["env"], overrides)}
        problem = load_problem(config["env"])
        if hasattr(self._problem, "calibration"):
            problem.calibration = self._problem.calibration
        other = Agent(config, problem, self._seed, self.steps, self._spec)
        other.load(self._networks().state_dict(), f"its networks do not fit the states of {problem.name}")
        return other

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

    @torch.no_grad()
    def features(self, role: str | None = None) -> np.ndarray:
        """φ(h) for the history that it last acted on: all that the actor reads, or one encoder's: [width]."""
        roles = self.topology.roles
        require(self._action is not None, "there is no history yet. Call act first")
        require(role in (None, *roles), f"no encoder is called {role!r}. Choose from: {[*roles, None]}")
        parts = []
        for encoder, memory in zip(self._encoders, self._memories, strict=True):
            own = encoder.features(memory)
            parts.append((own.dense(encoder.size.width) if isinstance(own, Sparse) else own)[0, 0].numpy())
        return np.concatenate(parts if role is None else [parts[roles.index(role)]])

    def evaluate(
        self, episodes: int = 1000, greedy: bool = False, seed: int = 0, max_steps: int | None = None
    ) -> pd.DataFrame:
        """A row for each episode: its return, discounted_return and episode_length.

        One that reaches `max_steps` counts as it stands then. By default that is the problem's time limit.
        """
        limit = (self._env.horizon or LONGEST) if max_steps is None else max_steps
        require(min(episodes, limit) >= 1, "episodes and max_steps must be at least 1")
        rows, cut = np.full((episodes, len(EPISODE_METRICS)), np.nan), 0
        while len(left := np.flatnonzero(np.isnan(rows[:, -1]))):
            lanes = min(len(left), PICTURE_LANES if self._spec.picture else MAX_LANES)
            rollout = self.rollout(lanes, WINDOW, greedy, seed, f"after {cut}: " if cut else "")
            rows[left], more = _episodes(rollout, len(left), limit)
            cut += more
        if cut and max_steps is None:
            warnings.warn(
                f"{cut:,} episodes were cut at {limit:,} steps. Pass max_steps to choose", stacklevel=2
            )
        return pd.DataFrame(rows, columns=list(EPISODE_METRICS)).astype({"episode_length": int})

    def record(
        self, path: str | os.PathLike[str], greedy: bool = False, seed: int = 0, max_steps: int = 1000
    ) -> float:
        """Plays an episode, saves it as a GIF, and returns its return."""
        with rendering(self._problem) as env:
            self._playing = RememberInfo(env)
            self.reset(seed)
            try:
                return record(self._playing, partial(self.act, greedy=greedy), Path(path), seed, max_steps)
            finally:
                self._playing = None
                self.reset()

    def measure(self) -> pd.Series:
        """The measures of its φ that training logs, under the same names."""
        require(
            self._spec.rewards == self._env.spec.rewards or not self.topology.task,
            "its predictor knows only the rewards of the instance that it was trained on. Measure it there",
        )
        suite = measurer(self._env, self._problem, self._make_env, [self._seed]) or self.suite()
        (scores,) = suite.measure(self.topology, 1)
        if self.topology.has_weights:
            scores |= as_untrained(*suite.measure(self._untrained()[0], 1))
        return pd.Series(scores, dtype=float)

    def suite(self) -> Suite:
        reason = why_unmeasurable(self._env.spec)
        hint = (
            "" if self._env.spec.state else ". To probe for its state, put that in info, under env.state_key"
        )
        require(not reason, f"beliefs cannot be measured on this problem, as {reason}{hint}")
        return Suite(self._env.spec, self._env.horizon)  # type: ignore[arg-type]

    def rollout(
        self, lanes: int, length: int, greedy: bool = False, seed: int = 0, role: str = ""
    ) -> Rollout:
        population = Population([seed], lanes, role=role)
        return Rollout(
            population, self._make_env(population), self._encoders, self.learner.actor, length, greedy
        )

    def _untrained(self) -> tuple[Topology, ActorCritic]:
        return build_networks(self._config, Population([self._seed], lanes=1), self._spec)

    def _networks(self) -> torch.nn.Module:
        return torch.nn.ModuleDict({"topology": self.topology, "learner": self.learner})


def _episodes(rollout: Rollout, count: int, limit: int) -> tuple[np.ndarray, int]:
    """Their EPISODE_METRICS, and how many were cut. A cut ends its lane, whose later rows stay NaN.

    Each lane plays a fixed number of episodes. Taking the first to end would favour short ones.
    """
    lanes = rollout.window.done.shape[-1]
    rows, cuts = np.full((count, len(EPISODE_METRICS)), np.nan), 0
    playing = np.arange(lanes)  # the episode in each lane
    for _, done, totals in play(rollout):
        for ended, own in zip(done[0], totals[0], strict=True):
            cut = ~ended & (own[:, -1] >= limit) & (playing < count)
            wanted = cut | (ended & (playing < count))
            rows[playing[wanted]] = own[wanted]
            playing += lanes * ended + count * cut
            cuts += int(cut.sum())
        if (playing >= count).all():
            break
    return rows, cuts
