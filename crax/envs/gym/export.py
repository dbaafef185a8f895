"""A finite POMDP as a Gymnasium environment, for other libraries' agents."""

from pkgutil import resolve_name
from typing import Any

import gymnasium
from gymnasium.spaces import Discrete

from crax.envs.pomdp import POMDP, Floats
from crax.errors import require


class POMDPEnv(gymnasium.Env):
    """A POMDP has no first observation, so `reset` returns an extra class, `model.n_observations`."""

    def __init__(self, model: POMDP, horizon: int) -> None:
        require(horizon >= 1, f"horizon must be at least 1, not {horizon}")
        self.model, self.horizon = model, horizon
        self.action_space = Discrete(model.n_actions)
        self.observation_space = Discrete(model.n_observations + 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self.age = self._draw(self.model.start), 0
        return self.model.n_observations, {"state": self.state}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        model = self.model
        if not 0 <= action < model.n_actions:
            raise gymnasium.error.InvalidAction(f"{action} is not in {self.action_space}")
        row = self.state * model.n_actions + int(action)
        first, last = model.offsets[row : row + 2].tolist()
        drawn = first + self._draw(model.probability[first:last])
        self.state, self.age = model.successor.item(drawn), self.age + 1
        terminated = model.terminal.item(row)
        truncated = self.age >= self.horizon and not terminated
        info = {"state": self.state}
        return model.observation.item(drawn), model.reward.item(drawn), terminated, truncated, info

    def _draw(self, probability: Floats) -> int:
        if len(probability) == 1:
            return 0
        edges = probability.cumsum()
        return int(edges.searchsorted(self.np_random.random() * edges[-1], side="right"))


def make(domain: str, horizon: int, render_mode: str | None = None, **settings: Any) -> POMDPEnv:
    """The entry point of the registered ids. Many libraries pass `render_mode` to every environment."""
    if render_mode is not None:  # at a TypeError, Stable-Baselines3 tries again without it
        raise TypeError("a finite POMDP cannot be rendered, so render_mode must be None")
    return POMDPEnv(resolve_name(f"crax.envs.{domain}:{domain}")(**settings), horizon)
