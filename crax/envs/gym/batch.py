"""Steps copies of a Gymnasium environment, one after another, as one batch."""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crax.envs.base import Environment, Spec, Transition
from crax.envs.gym.lane import REWARD, TERMINAL
from crax.envs.gym.problem import GymProblem
from crax.errors import CraxError, require
from crax.ops.random import uniform
from crax.ops.sparse import Sparse
from crax.population import Population

SEEDS = 2**31  # some environments pass theirs on to generators that take no larger
_LARGEST = np.finfo(np.float32).max


class GymEnvironment(Environment):
    """Its state is each lane's reset seed and actions since. Loading it plays those episodes again."""

    def __init__(self, population: Population, problem: GymProblem) -> None:
        super().__init__()
        self.problem, self.device, self.horizon = problem, population.device, problem.horizon
        self.shape = len(population.seeds), population.lanes
        categories, count = problem.observations.categories, self.shape[0] * self.shape[1]
        n_reals = problem.observations.size - len(categories)
        self.spec = spec = Spec(problem.actions.count, tuple(categories), n_reals, None, problem.discount)
        self.lanes, self.rows = problem.lanes(count)

        self.stream = nn.Buffer(population.stream("environment").cpu())
        self.episodes = nn.Buffer(torch.zeros(*self.shape, 3, dtype=torch.long))  # seed, length, checksum
        # [seeds, steps]: the lanes' actions end to end, then −1 where other seeds have more.
        self.ragged_actions: Tensor = nn.Buffer(torch.zeros(self.shape[0], 0, dtype=torch.int16))
        self._streams = self.stream.split(1)

        # Tokens are put together in NumPy, whose small operations cost a fraction of torch's.
        places = list(accumulate(categories + [1] * n_reals, initial=spec.first_observation))[:-1]
        self._index = np.tile([0, *places], (count, 1))
        self._value = np.ones(self._index.shape, np.float32)
        self._done = np.zeros(count, bool)
        self._least = np.array(problem.observations.starts)
        self._most, self._offsets = self._least + categories - 1, places[: len(categories)] - self._least
        self._token = Sparse(self._shared(self._index), self._shared(self._value))
        self._results = [self._shared(x) for x in (self.rows[:, REWARD], self.rows[:, TERMINAL], self._done)]

    def reset(self) -> Sparse:
        self._restart(list(range(len(self.lanes))))
        return Sparse(*(part.to(self.device, copy=True) for part in self._token))

    def step(self, action: Tensor, out: Transition) -> None:
        actions = action.flatten().tolist()
        ended = [n for n, lane in enumerate(self.lanes) if lane.step(actions[n])]
        self._index[:, 0] = actions
        self._encode()
        self._done.fill(False)
        if ended:
            self._done[ended] = True
        _copy((out.reward, out.terminal, out.done, *out.outcome), (*self._results, *self._token))
        if ended:
            self._restart(ended)
        _copy(out.token, self._token)

    def export(self) -> Any:
        return self.problem.make()

    def token(self, action: int | None, observation: Any) -> Sparse:
        self.lanes[0].observe(observation)
        self._index[0, 0] = self.spec.n_actions if action is None else action
        self._encode()
        return self._token

    def decode(self, action: int) -> Any:
        return self.problem.actions.decode(action)

    def _restart(self, lanes: list[int]) -> None:
        for n in lanes:
            self.lanes[n].reset(int(uniform(self._streams[n // self.shape[1]]).item() * SEEDS))
            self._index[n, 0] = self.spec.n_actions
        self._encode()

    def _encode(self) -> None:
        """Puts every lane's latest observation in its token."""
        split = len(self.spec.categories)
        if not (usable := np.abs(self.rows) <= _LARGEST).all():
            lane, place = np.argwhere(~usable)[0]
            what = "the reward" if place == self.rows.shape[1] + REWARD else "an observation with the value"
            raise CraxError(
                f"{self.problem.name} returned {what} {self.rows[lane, place]:g}, which is unusable"
            )
        if split:
            classes = self.rows[:, :split]
            inside = (self._least <= classes) & (classes <= self._most)
            if not inside.all():  # the kernels that look up a token's entries check no bounds
                raise CraxError(
                    f"{self.problem.name} returned an observation with the value {classes[~inside][0]:g}, "
                    "which its observation space does not allow"
                )
            self._index[:, 1 : 1 + split] = classes + self._offsets
        if self.spec.n_reals:
            self._value[:, 1 + split :] = self.problem.observations.compress(self.rows[:, split:REWARD])

    def _shared(self, array: np.ndarray) -> Tensor:
        """[seeds · lanes, ...] → [seeds, lanes, ...], in the same memory."""
        return torch.from_numpy(array).unflatten(0, self.shape)

    def _save_to_state_dict(self, *arguments: Any) -> None:
        facts = [(lane.seed, len(lane.log), lane.checksum) for lane in self.lanes]
        self.episodes.copy_(torch.tensor(facts).unflatten(0, self.shape))
        lengths = self.episodes[..., 1].sum(1, keepdim=True)
        used = torch.arange(int(lengths.max())) < lengths
        self.ragged_actions = torch.full(used.shape, -1, dtype=torch.int16)
        self.ragged_actions[used] = torch.from_numpy(np.concatenate([lane.log for lane in self.lanes]))
        super()._save_to_state_dict(*arguments)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        self.ragged_actions = torch.empty_like(state[f"{prefix}ragged_actions"], device="cpu")
        super()._load_from_state_dict(state, prefix, *arguments)
        episodes = self.episodes.flatten(0, 1)
        logs = self.ragged_actions[self.ragged_actions >= 0].split(episodes[:, 1].tolist())
        for lane, log, (seed, _, checksum) in zip(self.lanes, logs, episodes.tolist(), strict=True):
            require(
                lane.play(seed, log.tolist()) == checksum,
                f"{self.problem.unrepeatable}, so this run cannot be resumed. "
                "Fix the environment, or delete the run's *.checkpoint.npz to start it again",
            )


def _copy(targets: tuple[Tensor, ...], sources: tuple[Tensor, ...]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
