"""Acts in the environment, a window at a time."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import torch
from torch import Tensor, nn

from crax.distributions import distribution_for
from crax.envs.base import Environment, PictureToken, Token, Transition
from crax.envs.window import Window
from crax.ops.call_replay import CallReplay
from crax.ops.checked import Checked, Entry
from crax.ops.clock import DIGITS, count_steps
from crax.ops.kernel import Callback
from crax.ops.passes import Passes
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.population.tensors import map_tensors, register
from crax.representations.base import Features, Memory, Representation

Head = Callable[..., Tensor]  # each encoder's φ(h) → logits or values
PLAIN_WINDOWS = 16  # before acting is recorded, as many an evaluation has no more


class Rollout(nn.Module):
    """Fills the same buffers again and again. Episodes and memories run on from one window to the next."""

    def __init__(
        self,
        population: Population,
        env: Environment,
        encoders: Sequence[Representation],
        actor: Head,
        length: int,
        greedy: bool = False,
        with_state: bool = False,
        with_traces: bool = False,
        with_clock: bool = False,
        with_passes: bool = False,
    ) -> None:
        super().__init__()
        self.env, self.encoders = env, list(encoders)
        self.stream = nn.Buffer(population.stream("actions"))
        self.greedy, self.distribution = greedy, distribution_for(env.spec)
        spec, lanes = env.spec, population.lanes

        def flags(time: int) -> Tensor:
            return population.zeros(time, lanes, dtype=torch.bool)

        def sparse(time: int, entries: int) -> Sparse:
            shape = (time, lanes, entries)
            return Sparse(population.zeros(*shape, dtype=torch.long), population.zeros(*shape))

        def tokens(time: int) -> Token:
            own = sparse(time, spec.token_entries)
            if spec.picture:
                return PictureToken(*own, population.zeros(time, lanes, *spec.picture, dtype=torch.uint8))
            return own

        states = (
            [sparse(length, spec.state.active) for _ in range(2)] if with_state and spec.state else [(), ()]
        )
        # One step longer than the window: the last is the first of the next.
        token, first = tokens(length + 1), flags(length + 1)
        after = Transition(
            population.zeros(length, lanes),
            flags(length),
            first[:, 1:],
            tokens(length),
            _at(token, slice(1, None)),
            *states,
        )
        self.window = Window(
            *_at((token, first), slice(length)), after.outcome, after.reward, after.terminal, after.done
        )._replace(state=after.state, next_state=after.next_state)
        if spec.continuous or spec.action_parts:
            entries = Sparse(*(part[..., : spec.action_entries] for part in after.outcome[:2]))
            self.window = self.window._replace(action_entries=entries)
        self.age = nn.Buffer(population.zeros(lanes, dtype=torch.long)) if with_clock else None
        if with_clock:
            clock, next_clock = (sparse(length, DIGITS) for _ in range(2))
            ones = clock.value.fill_(1)
            self.window = self.window._replace(clock=clock, next_clock=Sparse(next_clock.index, ones))
        self.before = [encoder.blank(lanes) for encoder in encoders]
        self.stepped = [encoder.blank(length, lanes) for encoder in encoders]
        self.traces = [encoder.blank_trace() if with_traces else () for encoder in encoders]
        register(self, "trace", self.traces)
        self._parts = tuple(zip(self.encoders, self.traces, self.before, self.stepped, strict=True))
        self.passes = Passes(
            [part for memory in self.stepped for part in memory if with_passes and part.is_cpu]
        )
        self._action = self.distribution.blank(population)
        self._steps = [_at((token, first, self.stepped, after), t) for t in range(length)]
        self._act_quickly = CallReplay(lambda: self._prepare_and_act(actor), population.device, PLAIN_WINDOWS)
        self._own_code = Checked(self._loop_code)
        self._times = torch.arange(length, device=first.device)[:, None]
        self._rows = torch.arange(after.reward.numel(), device=first.device)

        before, stepped = (
            [own[: encoder.carried] for encoder, own in zip(encoders, memories, strict=True)]
            for memories in (self.before, self.stepped)
        )
        self._opening = *_at((token, first), 0), before
        self._closing = _at((token, first, stepped), -1)
        register(self, "carried", self._closing)
        map_tensors(Tensor.copy_, self._closing[:2], (env.reset(), ~first[:, -1]))

    @torch.no_grad()
    def collect(self) -> Window:
        map_tensors(Tensor.copy_, self._opening, self._closing)
        self._act_quickly()
        self.passes.acted()
        if self.age is not None and self.window.clock and self.window.next_clock:
            count_steps(self.age, self.window.done, self.window.clock.index, self.window.next_clock.index)
        return self.window

    def _prepare_and_act(self, actor: Head) -> None:
        """Recorded together, as a recording is dropped once what the encoders prepared is replaced."""
        with ExitStack() as stack:
            for encoder, memory in zip(self.encoders, self.before, strict=True):
                stack.enter_context(encoder.acting(memory))
            self._act(actor)

    def _act(self, actor: Head) -> None:
        memories = self.before
        self.passes.forget()
        for token, first, stepped, transition in self._steps:
            features = encode(self.encoders, memories, token, first, stepped)
            with self.passes.offered():
                outputs = actor(*features)
            outputs = self.distribution.restrict(outputs, token)
            if self.greedy:
                self.distribution.mode(outputs, self._action)
            else:
                self.distribution.sample(outputs, self.stream, self._action)
            self.env.step(self._action, transition)
            memories = stepped

    def _loop_code(self) -> list[Entry]:
        return [(self, "_act")]

    def features(self, weights_changed: bool = False) -> list[Features]:
        """Each encoder's φ(h) over the window, with gradients. New weights need a second forward pass."""
        # Another loop may alter what the steps wrote.
        reuse, window = not weights_changed and self._own_code.is_listed(), self.window
        return [
            encoder.unroll(
                encoder.connect(before, trace) if trace else before,
                window.token,
                window.first,
                stepped if reuse else None,
            )
            for encoder, trace, before, stepped in self._parts
        ]

    @torch.no_grad()
    def advance_traces(self) -> None:
        """Once the window has been learned from."""
        for encoder, trace, before, stepped in self._parts:
            if trace:
                encoder.advance(trace, before, self.window.token, self.window.first, stepped)

    @torch.no_grad()
    def next_values(self, value: Tensor, critic: Head) -> Tensor:
        """V(h_{t+1}) for V(h_t) [seeds, time, lanes], where h_{t+1} is h_t with its true outcome.

        No step acted on that history after a time limit or the window's last step, so it is encoded here.
        """
        unseen = self.window.done & ~self.window.terminal
        unseen[:, -1] = True
        length, values = unseen.shape[1], torch.cat([value[:, 1:], value[:, :1]], dim=1)
        if self.env.cuts_at_horizon:
            self._evaluate(unseen, min(length, 1 - (1 - length) // self.env.horizon), critic, values)  # type: ignore[operator]
        else:
            self._evaluate(torch.zeros_like(unseen), 1, critic, values)  # most windows need no more
            Callback(self._count_and_evaluate)(unseen, critic, values)
        return values

    def _count_and_evaluate(self, unseen: Tensor, critic: Head, out: Tensor) -> None:
        if (most := int(unseen.sum(1).max())) > 1:
            self._evaluate(unseen, most, critic, out)

    def _evaluate(self, unseen: Tensor, most: int, critic: Head, out: Tensor) -> None:
        """Writes V(h_{t+1}) where `unseen` is set, which it is at most so many times in a lane."""
        n_seeds, length, lanes = unseen.shape
        # Each lane's unseen steps. Lanes with fewer of them repeat their last step.
        places = unseen.cumsum(1) * unseen  # from 1, and the other steps go to a spare place
        times = places.new_full((n_seeds, 1 + most, lanes), length - 1)
        times = times.scatter_(1, places, self._times.expand_as(places))[:, 1:]
        rows = self._rows.view_as(unseen).gather(1, times).flatten()
        memories, outcome, *more = map_tensors(
            lambda x: x.flatten(0, 2).index_select(0, rows).view(n_seeds, most * lanes, *x.shape[3:]),
            (self.stepped, self.window.outcome, self.window.next_clock, self.window.next_state),
        )
        first = unseen.new_zeros(n_seeds, most * lanes)
        features = encode(self.encoders, memories, outcome, first, map_tensors(torch.empty_like, memories))
        following = critic(
            *map_tensors(lambda x: x.unflatten(1, (most, lanes)), [*features, *filter(None, more)])
        )
        out.scatter_(1, times, following)


def encode(
    encoders: Sequence[Representation],
    memories: Sequence[Memory],
    token: Token,
    first: Tensor,
    out: Sequence[Memory],
) -> list[Features]:
    """Steps each encoder, and returns its φ(h)."""
    features = []
    for encoder, memory, result in zip(encoders, memories, out, strict=True):
        encoder.step(memory, token, first, result)
        features.append(encoder.features(result))
    return features


def _at[Nested](tensors: Nested, time: int | slice) -> Nested:
    return map_tensors(lambda x: x[:, time], tensors)
