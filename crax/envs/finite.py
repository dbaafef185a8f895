"""Steps a finite POMDP in batches."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crax.envs.base import Environment, Spec, Transition
from crax.envs.pomdp import POMDP
from crax.errors import require
from crax.networks import Size
from crax.ops.random import uniform
from crax.ops.sparse import Sparse
from crax.ops.transition import Dynamics, draw_start, transition
from crax.population import Population


class FiniteEnvironment(Environment):
    horizon: int
    cuts_at_horizon = True

    def __init__(self, population: Population, model: POMDP, horizon: int) -> None:
        super().__init__()
        rewards = tuple(np.unique(model.reward.astype(np.float32)).tolist())
        self.spec = Spec(
            model.n_actions,
            (model.n_observations,),
            0,
            rewards,
            model.discount,
            model,
            state=Size(model.n_states, 1),
        )
        self.model, self.horizon = model, horizon
        self.dynamics = _dynamics(model, self.spec.first_observation, population.device)
        self.stream = nn.Buffer(population.stream("environment"))
        self.state = nn.Buffer(population.zeros(population.lanes, dtype=torch.long))
        self.age = nn.Buffer(population.zeros(population.lanes, dtype=torch.long))

    def reset(self) -> Sparse:
        self.state.copy_(draw_start(self.dynamics, uniform(self.stream, self.state.shape[1])))
        self.age.zero_()
        start = self.token(None, None)
        return Sparse(*(part.expand(*self.state.shape, -1) for part in start))

    def step(self, action: Tensor, out: Transition) -> None:
        transition(
            self.dynamics, self.spec.n_actions, self.horizon, self.stream, self.state, self.age, action, out
        )

    def export(self) -> Any:
        from crax.envs.gym.export import POMDPEnv  # training need not import Gymnasium

        return POMDPEnv(self.model, self.horizon)

    def token(self, action: int | None, observation: Any, mask: None = None) -> Sparse:
        if action is None:
            index, value = [self.spec.n_actions] * 2, [1.0, 0.0]
        else:
            require(
                observation in range(self.model.n_observations),
                f"{observation} cannot follow an action. For a new episode, call the agent's reset",
            )
            index, value = [action, self.spec.first_observation + int(observation)], [1.0, 1.0]
        return Sparse(*(torch.tensor([[part]], device=self.state.device) for part in (index, value)))


@lru_cache(maxsize=1)  # evaluations share the tables of training
def _dynamics(model: POMDP, first_observation: int, device: torch.device) -> Dynamics:
    tensor = partial(torch.tensor, device=device)
    starts = np.flatnonzero(model.start)
    offsets = np.append(model.offsets, model.offsets[-1] + len(starts))
    row = np.append(model.row, np.full(len(starts), model.terminal.size))
    cumulative = np.append(0, np.cumsum(np.append(model.probability, model.start[starts])))
    before, after = cumulative[offsets[row]], cumulative[offsets[row + 1]]
    return Dynamics(
        offsets=tensor(offsets),
        edges=tensor(row + (cumulative[1:] - before) / (after - before)),
        successor=tensor(np.append(model.successor, starts)),
        observed=tensor(model.observation + first_observation),
        reward=tensor(model.reward, dtype=torch.float32),
        terminal=tensor(np.append(model.terminal, False)),
    )
