"""The one set of histories on which every method is measured. It depends on the model alone."""

import math

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from crax.envs.base import Token
from crax.envs.finite import FiniteEnvironment
from crax.envs.partition import groups
from crax.envs.pomdp import POMDP, Ints
from crax.measures.beliefs import as_rows, marginals, variables
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.population.tensors import map_tensors
from crax.representations.base import Representation
from crax.representations.belief import Belief
from crax.representations.reactive import Reactive
from crax.training.rollout import Rollout

LENGTH, LANES, HELD_OUT = 32, 192, 48  # steps in a lane; lanes that are kept, and those never fitted
POOL, POOL_ENTRIES = (512, 8192), 2**16  # lanes that are played: as many as hold so many beliefs' entries
STREAM = 2**63  # beyond every run's seed
DIGITS = 4  # beliefs that agree to this many are equal
WEAK = 1e-2  # the squared length of a direction that is hardly seen
STRAY = 1e-3  # and the share of a belief's that may lie in such directions


class Histories:
    """Every prefix of the episodes in LANES lanes, numbered through time and then through the lanes.

    The player ignores what it sees, and repeats its last action half of the time, which takes it down
    corridors. Half of the lanes are those with the rarest beliefs, and the rest are the luck of the draw.
    """

    def __init__(self, model: POMDP, horizon: int) -> None:
        self.model, self.variables = model, variables(model)
        token, first, beliefs = _play(model, min(horizon, LENGTH))
        kind = _kinds(beliefs)
        rarity = (1 / np.bincount(kind)[kind]).reshape(-1, LENGTH).sum(1)
        order, random = np.argsort(-rarity, kind="stable"), np.random.RandomState(0)
        lanes = np.append(order[: LANES // 2], random.permutation(order[LANES // 2 :])[: LANES // 2])
        unfitted = np.arange(LANES) % (LANES // HELD_OUT) == 1  # so both sides get their share of the rarest
        lanes = np.append(lanes[~unfitted], lanes[unfitted])
        rows = (lanes[:, None] * LENGTH + np.arange(LENGTH)).ravel()

        self.token, self.first = map_tensors(lambda x: x[lanes], (token, first))  # [LANES, LENGTH, ...]
        self.beliefs: csr_array = beliefs[rows]  # [histories, states]
        self.kind: Ints = kind[rows]  # equal where beliefs are
        self.episode: Ints = self.first.flatten().numpy().cumsum() - 1
        self.age: Ints = np.arange(len(rows)) - np.flatnonzero(self.first.flatten())[self.episode]
        self.past: Ints = _pasts(self.token, self.age)  # equal where the histories themselves are

        parts = marginals(self.beliefs, self.variables)
        doubted = [bool((part.amax(1) < 1 - 10**-DIGITS).any()) for part in parts]
        self.marginals = torch.cat(parts, dim=1)  # [histories, values of all variables]
        self.hidden = torch.cat([torch.full(p.shape[1:], d) for p, d in zip(parts, doubted, strict=True)])
        # Equal where the variables that are never in doubt are, such as the agent's cell.
        self.situation: Ints = _kinds(csr_array(self.marginals[:, ~self.hidden].numpy()))

        self.fitted = (LANES - HELD_OUT) * LENGTH  # the first so many
        rows = np.sort(np.concatenate([*map(self._knowable, np.unique(self.situation))]))
        # Short histories recur from one episode to another.
        self.held_out: Ints = rows[~np.isin(self.past[rows], self.past[: self.fitted])]

    def _knowable(self, situation: int) -> Ints:
        """Its unfitted histories whose beliefs the fitted ones span. On others even TrueBelief must guess."""
        rows = np.flatnonzero(self.situation == situation)
        beliefs = self.beliefs[rows]
        beliefs = beliefs[:, np.unique(beliefs.indices)].toarray().astype(float)
        fitted, rest = beliefs[rows < self.fitted], beliefs[rows >= self.fitted]
        strength, directions = np.linalg.eigh(fitted.T @ fitted)
        beyond = np.square(rest @ directions[:, strength < WEAK]).sum(1)
        return rows[rows >= self.fitted][beyond < STRAY * np.square(rest).sum(1)]


def encode_all(encoder: Representation, token: Sparse, first: Tensor, seeds: int) -> list[Tensor | csr_array]:
    """Tokens [lanes, time, ...] → φ(h) [lanes · time, width] on the CPU, for each of the first seeds."""
    return encode_each(encoder, *map_tensors(lambda x: x.transpose(0, 1)[None], (token, first)), seeds)


@torch.no_grad()
def encode_each(encoder: Representation, token: Token, first: Tensor, seeds: int) -> list[Tensor | csr_array]:
    """The same for tokens [seeds or 1, time, lanes, ...], as a window holds them."""
    _, length, lanes = first.shape
    before, after = encoder.blank(lanes), encoder.blank(lanes)
    shape, device = (len(before[0]), lanes), before[0].device
    like = encoder.features(before)
    kept = map_tensors(lambda x: torch.empty(seeds, lanes, length, x.shape[-1], dtype=x.dtype), like)
    for t in range(length):
        now = map_tensors(
            lambda x, t=t: x[:, t].to(device).expand(*shape, *x.shape[3:]).contiguous(), (token, first)
        )
        encoder.step(before, *now, after)
        map_tensors(lambda all_, x, t=t: all_[:, :, t].copy_(x[:seeds]), kept, encoder.features(after))
        before, after = after, before
    if isinstance(kept, Sparse):
        return [as_rows(Sparse(*own), encoder.size.width) for own in zip(*kept, strict=True)]
    return list(kept.flatten(1, 2))


def _play(model: POMDP, horizon: int) -> tuple[Sparse, Tensor, csr_array]:
    """Tokens and episodes' starts [lanes, LENGTH, ...], and beliefs [lanes · LENGTH, states]."""
    lanes = np.clip(POOL_ENTRIES // np.bincount(groups(model)).max(), *POOL)
    population = Population([STREAM], int(lanes))
    env = FiniteEnvironment(population, model, horizon)
    belief, habit = Belief(population, env.spec), math.log(max(model.n_actions - 1, 1))

    def logits(_: Sparse, last: Sparse) -> Tensor:
        return habit * (last.index[..., :1] == torch.arange(model.n_actions))

    rollout = Rollout(population, env, [belief, Reactive(population, env.spec, 1)], logits, LENGTH)
    window = rollout.collect()
    played = window.token, window.first, Sparse(*rollout.stepped[0])
    token, first, beliefs = map_tensors(lambda x: x[0].transpose(0, 1), played)
    return token, first, as_rows(beliefs, model.n_states)


def _pasts(token: Sparse, ages: Ints) -> Ints:
    seen, numbers = dict[tuple[int, ...], int](), [-1]
    for entries, age in zip(token.index.flatten(0, 1).tolist(), ages, strict=True):
        numbers.append(seen.setdefault((numbers[-1] if age else -1, *entries), len(seen)))
    return np.array(numbers[1:])


def _kinds(rows: csr_array) -> Ints:
    """Numbers the rows, so that equal ones share a number."""
    key = np.random.RandomState(0).randint(2**62, size=rows.shape[1])  # a hash, which wraps round
    return np.unique((rows * 10**DIGITS).rint().astype(np.int64) @ key, return_inverse=True)[1]
