"""A simulator as a Gymnasium environment, for stepping an agent by hand and for other libraries."""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from crax.envs.simulator.fields import Discrete, Real
from crax.envs.simulator.loop import RESET, STEP


class SimulatorEnv(gymnasium.Env):
    """An observation is a dict of its fields, and so is info["state"]."""

    def __init__(self, one_lane: Any) -> None:
        """Of a SimulatorEnvironment."""
        self._env, self._actions = one_lane, one_lane.simulator.action
        self.action_space = _space(self._actions.declared["action"])
        self.observation_space = spaces.Dict(
            {name: _space(field) for name, field in one_lane.simulator.observation.declared.items()}
        )
        self._playing = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._env.seed(torch.tensor([self.np_random.integers(2**63)]))
        self._env.run(RESET)
        self._playing = True
        return self._read("observation"), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._playing:
            raise gymnasium.error.ResetNeeded("no episode is under way. Call reset")
        self._actions.check({"action": action})
        if "action_mask" in (info := self._info()) and not info["action_mask"][action]:
            raise gymnasium.error.InvalidAction(f"the action {action} is not legal now")
        if self._actions.reals:
            action = np.interp(action, self._actions.reals[0][:2], [-1, 1])
        self._env.action.copy_(torch.tensor(action).view_as(self._env.action))
        self._env.run(STEP)
        out = self._env.out
        terminal, self._playing = bool(out.terminal), not out.done
        cut = not (self._playing or terminal)
        return self._read("observation"), float(out.reward), terminal, cut, self._info()

    def _info(self) -> dict[str, Any]:
        info: dict[str, Any] = {"state": self._read("state")}
        if masks := self._env.spec.n_masks:
            info["action_mask"] = self._env.out.token.value[0, 0, -masks:].numpy().astype(np.int8)
        return info

    def _read(self, part: str) -> dict[str, Any]:
        record = self._env.lanes[0, 0][part]
        values = {name: record[name].copy() for name in record.dtype.names}
        return {name: np.asarray(own) if own.dtype == float else own for name, own in values.items()}


def _space(field: Discrete | Real) -> spaces.Space:
    if isinstance(field, Real):
        return spaces.Box(field.low, field.high, field.shape, np.float64)  # type: ignore[arg-type]
    return spaces.MultiDiscrete(np.full(field.shape, field.n)) if field.shape else spaces.Discrete(field.n)
