"""Steps copies of a Gymnasium environment as one batch."""

from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crax.envs.base import THUMBNAIL, Environment, PictureToken, Spec, Token, Transition
from crax.envs.gym.lane import REWARD, TERMINAL, Lane
from crax.envs.gym.problem import GymProblem
from crax.envs.gym.remote import Remote
from crax.envs.gym.tokens import STARTED, STEPPED, Tokens
from crax.errors import require
from crax.networks import Size
from crax.ops.kernel import Callback, Kernel
from crax.ops.random import draw
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.population.tensors import map_tensors

SEEDS = 2**31  # some environments pass theirs on to generators that take no larger


class GymEnvironment(Environment):
    """Its state is each lane's reset seed and actions since. Loading it plays those episodes again."""

    def __init__(self, population: Population, problem: GymProblem) -> None:
        super().__init__()
        self.problem, self.device, self.horizon = problem, population.device, problem.horizon
        self.shape, self.spec = (len(population.seeds), population.lanes), _spec(problem)
        count = self.shape[0] * self.shape[1]
        _, *shares = np.array_split(np.arange(count), min(count, population.env_workers))
        self._remotes = [(Remote(problem.make, len(share)), share.tolist()) for share in shares]
        self.lanes, rows, pictures = problem.lanes(
            count, [env for own, _ in self._remotes for env in own.envs]
        )
        self.infos: list[tuple[int, dict[str, float]]] = []

        self.stream = nn.Buffer(population.stream("environment").cpu())
        self.episodes = nn.Buffer(torch.zeros(*self.shape, 3, dtype=torch.long))  # seed, length, checksum
        # [seeds, steps]: the lanes' actions end to end, then −1 where other seeds have more. A continuous
        # action is kept as its bits.
        self.ragged_actions: Tensor = nn.Buffer(torch.zeros(self.shape[0], 0, dtype=torch.int16))
        self._stream = self.stream.numpy()

        self._tokens, self._done = Tokens(problem, self.spec, rows, pictures), np.zeros(count, bool)
        self._ended: list[int] = []
        entries = count, self.spec.state.active if self.spec.state else 0
        self._states: list[tuple[np.ndarray, ...]] = [
            (np.zeros(entries, np.int64), np.zeros(entries, np.float32)) for _ in range(2)
        ]

        # Tensors on the same memory, so that call replay does the copying.
        arrays: list[np.ndarray] = [
            self._tokens.index,
            self._tokens.value,
            *[pictures] * bool(problem.picture),
        ]
        self._token: Token = (PictureToken if problem.picture else Sparse)(*map(self._shared, arrays))
        self._results = *map(self._shared, (rows[:, REWARD], rows[:, TERMINAL], self._done)), self._token
        self._told = tuple(Sparse(*map(self._shared, own)) for own in self._states)
        self._action = self._shared(self._tokens.actions)
        self._step_lanes, self._restart_ended = Callback(self._step), Callback(self._go_on)

    def reset(self) -> Token:
        self._restart(list(range(len(self.lanes))))
        return map_tensors(lambda part: part.to(self.device, copy=True), self._token)

    def step(self, action: Tensor, out: Transition) -> None:
        self._action.copy_(action.view_as(self._action))
        self._step_lanes(bool(out.state))
        map_tensors(Tensor.copy_, out[:4], self._results)
        if out.state:
            map_tensors(Tensor.copy_, (out.state, out.next_state), self._told)
        self._restart_ended()
        map_tensors(Tensor.copy_, out.token, self._token)

    def _step(self, tell: bool) -> None:
        """With `tell`, it also notes the hidden states."""
        spec, action = self.spec, self._tokens.actions
        if spec.continuous or spec.masked:
            self._tokens.make_legal()
        actions = (action if spec.continuous or spec.action_parts else action.ravel()).tolist()
        decoded = self.problem.actions.decode_all(action)
        if tell:
            self._note_state(*self._states[0])
        try:
            for remote, share in self._remotes:
                remote.begin(decoded[n] for n in share)
            self._ended = [n for n, lane in enumerate(self.lanes) if lane.step(actions[n], decoded[n])]
        except Exception:
            with self.problem.blamed():
                raise
        if tell:
            self._note_state(*self._states[1])
        self._tokens.renew(STEPPED)
        for n in self._ended:
            self._done[n] = True

    def _go_on(self) -> None:
        if ended := self._ended:
            self.infos += [
                (n // self.shape[1], self._numbers(self.lanes[n])) for n in ended if self.lanes[n].info
            ]
            self._restart(ended)
            self._done.fill(False)

    def export(self) -> Any:
        return self.problem.make()

    def token(self, action: Any, observation: Any, mask: Any = None) -> Token:
        self.lanes[0].observe(observation)
        if self.spec.masked:
            require(mask is not None, f"{self.problem.name} has action masks. Pass `mask` or `info` to act")
            self.lanes[0].allow(mask)
        if action is not None:
            self._tokens.actions[0] = np.ravel(action)
        self._tokens.renew(STARTED if action is None else STEPPED)
        return self._token

    def decode(self, action: Any) -> Any:
        return self.problem.actions.decode(action)

    def _restart(self, lanes: list[int]) -> None:
        seeds = np.array(lanes) // self.shape[1]
        _draw_seeds(self._stream, seeds, SEEDS)
        with self.problem.blamed():
            for n, seed in zip(lanes, seeds.tolist(), strict=True):
                self.lanes[n].reset(seed)
        self._tokens.renew(STARTED, lanes)

    def _note_state(self, index: np.ndarray, value: np.ndarray) -> None:
        state: Any = self.problem.state
        index[:], value[:] = state.encode(state.read([lane.info for lane in self.lanes]))

    def _numbers(self, lane: Lane) -> dict[str, float]:
        hidden = self.problem.state and self.problem.state.key
        return {
            str(k): float(v) for k, v in lane.info.items() if isinstance(v, Real | np.bool_) and k != hidden
        }

    def _shared(self, array: np.ndarray) -> Tensor:
        """[seeds · lanes, ...] → [seeds, lanes, ...], in the same memory."""
        return torch.from_numpy(array).unflatten(0, self.shape)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        facts = [(lane.seed, len(lane.log), lane.checksum) for lane in self.lanes]
        self.episodes.copy_(torch.tensor(facts).unflatten(0, self.shape))
        lengths = self.episodes[..., 1].sum(1, keepdim=True)
        used = torch.arange(int(lengths.max())) < lengths
        logs = np.concatenate([lane.log for lane in self.lanes])
        actions = torch.from_numpy(logs.view(np.uint32).astype(np.int64) if self.spec.continuous else logs)
        self.ragged_actions = torch.full(used.shape, -1, dtype=actions.dtype)
        self.ragged_actions[used] = actions
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:  # type: ignore[override]
        self.ragged_actions = torch.empty_like(state[f"{prefix}ragged_actions"], device="cpu")
        super()._load_from_state_dict(state, prefix, *rest)
        episodes = self.episodes.flatten(0, 1)
        logs = self.ragged_actions[self.ragged_actions >= 0].split(episodes[:, 1].tolist())
        for lane, log, (seed, _, checksum) in zip(self.lanes, logs, episodes.tolist(), strict=True):
            actions = log.numpy().astype(np.uint32).view(np.float32) if self.spec.continuous else log.numpy()
            if self.spec.continuous or self.spec.action_parts:
                actions = actions.reshape(-1, self.spec.action_entries)
            require(
                lane.play(seed, actions.tolist()) == checksum,
                f"{self.problem.unrepeatable}, so this run cannot be resumed. "
                "Fix the environment, or delete the run's *.checkpoint.npz to start it again",
            )


def _spec(problem: GymProblem) -> Spec:
    actions, own, state = problem.actions, problem.observations, problem.state
    n_reals = own.size - len(own.least) + (THUMBNAIL**2 * own.picture[2] if own.picture else 0)
    return Spec(
        actions.count,
        tuple(own.categories),
        n_reals,
        None,
        problem.discount,
        action_parts=actions.parts,
        continuous=actions.continuous,
        masked=problem.masked,
        picture=own.picture,
        state=Size(state.width, state.entries) if state else None,
    )


@Kernel
def _draw_seeds(stream: Any, seeds: Any, count: int) -> None:
    """Replaces each place in the population with an episode's seed, drawn from that place's stream."""
    for n in range(len(seeds)):
        seeds[n] = int(draw(stream, seeds[n]) * count)
