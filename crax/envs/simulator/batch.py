"""Steps a simulator in every lane of every seed. It runs on the CPU, wherever the agents are."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crax.envs.base import Environment, Spec, Transition
from crax.envs.simulator.kernel import SimulatorKernel
from crax.envs.simulator.loop import RESET, SETUP, STATE, STEP, TELL, lane_type
from crax.envs.simulator.problem import Simulator
from crax.errors import require
from crax.networks import Size
from crax.ops.kernel import fits
from crax.ops.random import uniform
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.population.tensors import map_tensors

_kernel_of = lru_cache(maxsize=4)(SimulatorKernel)  # evaluations share that of training


class SimulatorEnvironment(Environment):
    """`words` is [seeds, lanes, n], and `lanes` is the same memory as records [seeds, lanes]."""

    horizon: int
    cuts_at_horizon = True

    def __init__(self, population: Population, simulator: Simulator) -> None:
        super().__init__()
        self.simulator, self.device, self.horizon = simulator, population.device, int(simulator.max_steps)
        self.spec, self._kernel, kind = _spec(simulator), _kernel_of(simulator), lane_type(simulator)
        on_cpu = Population(population.seeds, population.lanes, role=population.role)
        self.words = nn.Buffer(on_cpu.zeros(population.lanes, kind.itemsize // 8, dtype=torch.long))
        self.lanes = self.words.numpy().view(kind)[..., 0]
        self.action, self.out = _blank(on_cpu, simulator, self.spec)

        # With no role, so that an evaluation meets what training met.
        self.run_seeds = [seed if simulator.run_seed is None else simulator.run_seed for seed in on_cpu.seeds]
        self.words[:, 0, 0] = Population(self.run_seeds, 1).stream("setup")
        self._starts = np.zeros((len(on_cpu.seeds), simulator.state.size), int)
        self.run(SETUP)
        self._starts[:] = self.words[:, 0, STATE : STATE + simulator.state.size].numpy()
        self.seed(on_cpu.stream("environment"))

    def seed(self, stream: Tensor) -> None:
        """Gives each lane a random stream of its own, from its seed's."""
        self.words[..., 0] = uniform(stream, self.words.shape[1]) * 2**53

    def run(self, phases: int) -> None:
        """From `action`, into `out`."""
        self._kernel(phases, self.horizon, self.lanes, self._starts, self.action, self.out)

    def reset(self) -> Sparse:
        self.run(RESET)
        return map_tensors(lambda part: part.to(self.device, copy=True), self.out.token)

    def step(self, action: Tensor, out: Transition) -> None:
        phases = STEP | RESET | (TELL if out.state else 0)
        if not out.state:
            out = out._replace(state=self.out.state, next_state=self.out.next_state)
        if _alike((action, out), (self.action, self.out)):
            self._kernel(phases, self.horizon, self.lanes, self._starts, action, out)
        else:
            self.action.copy_(action)
            self.run(phases)
            map_tensors(Tensor.copy_, out, self.out)

    def export(self) -> Any:
        from crax.envs.simulator.export import SimulatorEnv  # training need not import Gymnasium

        return SimulatorEnv(type(self)(Population(self.run_seeds[:1], lanes=1), self.simulator))

    def token(self, action: Any, observation: Any, mask: Any = None) -> Sparse:
        spec, seen = self.spec, self.simulator.observation
        places, entries = self.simulator.action.places(), np.arange(spec.action_entries)
        if action is None:
            parts = [(np.full_like(places, spec.n_actions), entries == 0)]
        else:
            parts = [(places, action) if spec.continuous else (places + action, np.ones_like(places))]
        index, value = seen.encode(observation)
        parts.append((spec.first_observation + index, value))
        if spec.masked:
            require(
                np.shape(mask) == (spec.n_actions,) and bool(np.any(mask)),
                f"{self.simulator.name} needs a mask of its {spec.n_actions} actions, with one that is legal",
            )
            parts.append((np.arange(spec.token_width)[-spec.n_masks :], np.not_equal(mask, 0)))
        index, value = (np.concatenate(own)[None, None] for own in zip(*parts, strict=True))
        return Sparse(torch.tensor(index), torch.tensor(value, dtype=torch.float32))

    def decode(self, action: Any) -> Any:
        if self.simulator.is_one_choice:
            return action
        own = self.simulator.action.declared["action"]
        numbers = np.reshape(action, own.shape)
        return np.asarray(np.interp(numbers, [-1, 1], own[:2])) if self.spec.continuous else numbers


def _spec(simulator: Simulator) -> Spec:
    action, seen, state = simulator.action, simulator.observation, simulator.state
    return Spec(
        action.width,
        seen.categories,
        len(seen.reals),
        simulator.rewards,
        simulator.discount,
        action_parts=() if simulator.is_one_choice else action.categories,
        continuous=bool(action.reals),
        masked="legal" in simulator.functions,
        state=Size(state.width, state.size),
        shows_mask=simulator.shows_mask,
    )


def _blank(population: Population, simulator: Simulator, spec: Spec) -> tuple[Tensor, Transition]:
    """An action, and what follows it."""
    zeros = partial(population.zeros, population.lanes)
    sizes = [spec.token_entries] * 2 + [simulator.state.size] * 2
    vectors = [Sparse(zeros(size, dtype=torch.long), zeros(size)) for size in sizes]
    parts = () if simulator.is_one_choice else (spec.action_entries,)
    action = zeros(*parts, dtype=torch.float32 if spec.continuous else torch.long)
    return action, Transition(zeros(), zeros(dtype=torch.bool), zeros(dtype=torch.bool), *vectors)


def _alike(given: Any, own: Any) -> bool:
    """Whether the kernel, which does not check their bounds, can take these tensors in place of our own."""
    if isinstance(own, Tensor):
        return fits(own.dtype, own.shape, given)
    return all(map(_alike, given, own, strict=False))
