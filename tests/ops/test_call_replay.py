"""A replayed update gives the bits of a plain one, and no Python that matters is ever left out."""

import cProfile
import itertools
import pstats
import random
import threading
from contextvars import Context
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import torch
from checked_code import REPLAYED
from helpers import SMALL, job, trainer
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import crax
from crax.config.build import build
from crax.ops.call_replay import CallReplay
from crax.ops.call_replay.operators import as_steps
from crax.ops.call_replay.recorder import Recorder
from crax.ops.call_replay.watching import unwatched, watched_by
from crax.ops.native import NativeCall
from crax.ops.sums import window_sum
from crax.training.rollout import Rollout

CPU = torch.device("cpu")
SEEN = []
aten = torch.ops.aten


@pytest.mark.parametrize("name", REPLAYED)
def test_a_replayed_update_has_the_bits_of_a_plain_one(name):
    replayed, plain = (trainer(*SMALL, *REPLAYED[name]) for _ in range(2))
    plain._update_quickly, plain.rollout._act_quickly = plain._update, plain.rollout._act_quickly.function
    for _ in range(5):
        torch.testing.assert_close(replayed.update(), plain.update(), rtol=0, atol=0, equal_nan=True)
    assert replayed._update_quickly.calls, replayed._update_quickly.refusal
    torch.testing.assert_close(replayed.state_dict(), plain.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["GRU-CRAux", "LSTM", "LRU", "attention", "pictures"])
def test_acting_alone_is_replayed_with_the_latest_weights(name, eager_replay):
    replayed, plain = (trainer(*SMALL, *REPLAYED[name]) for _ in range(2))
    plain.rollout._act_quickly = plain.rollout._act_quickly.function
    for built in (replayed, plain):
        built._update_quickly = built._update
    for _ in range(5):
        torch.testing.assert_close(replayed.update(), plain.update(), rtol=0, atol=0, equal_nan=True)
    recordings = []
    for built in (replayed, plain):
        built.eval()  # as in an evaluation
        for _ in range(12):
            for weight in built.weights:
                weight.data.mul_(0.9)
            built.rollout.collect()
            recordings.append(getattr(built.rollout._act_quickly, "calls", None))
    assert recordings[11] and recordings[11] is recordings[9]
    torch.testing.assert_close(replayed.state_dict(), plain.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["GRU", "LSTM", "LRU", "attention"])
def test_two_rollouts_of_one_agent_keep_their_recordings(name, eager_replay):
    built = trainer(*SMALL, *REPLAYED[name]).eval()
    parts = built.learner.population, built.rollout.env, built.topology.encoders, built.learner.actor
    rollouts, recordings = [Rollout(*parts, 3, greedy) for greedy in (False, True)], []
    for rollout in rollouts * 2:
        for _ in range(3):
            rollout.collect()
        recordings.append(rollout._act_quickly.calls)
    assert all(recordings) and recordings[0] is recordings[2] and recordings[1] is recordings[3]


class Pair(NamedTuple):
    one: torch.Tensor
    other: int


@dataclass(frozen=True)
class Frozen:
    value: object


class Tally:
    seen = SEEN


class Part(nn.Module):
    def __init__(self):
        super().__init__()
        self.x, self.gain, self.count, self.log = nn.Buffer(torch.ones(3)), 2.0, 0, []
        self.layer, self.layers = nn.LeakyReLU(0.5), nn.ModuleList()
        self.generator, self.numbers = np.random.default_rng(0), itertools.count()
        self.settings, self.tools = Frozen((1, 2)), Frozen(self.generator)

    def pure(self):
        self.x.mul_(self.gain).add_(torch.tensor([1.0, 2, 3]).mul_(2) + torch.rand(3)).add_(
            self.layer(-self.x)
        ).clamp_(max=1e3)

    def pure_with_checks(self):
        if not hasattr(self, "layer") or next(self.buffers()).ndim != 1:
            raise ValueError("never")
        self.x += Pair(self.x, self.settings.value[0]).other

    def pure_with_a_moving_end(self):
        self.x.add_(torch.linspace(0, self.x[0], 3) + 1)

    def pure_with_losses(self):
        p = self.x.sigmoid()
        self.x.add_(torch.arange(3) * nn.functional.binary_cross_entropy(p, p.flip(0)))
        self.x.sub_(nn.functional.huber_loss(p, self.x) + nn.functional.soft_margin_loss(p, self.x))

    def builds_from_numbers(self):
        self.x.add_(torch.tensor([self.x[0], 1, 2]))

    def builds_from_whole_numbers(self):
        self.x.add_(self.x.new_tensor([self.x[0].long()], dtype=torch.long))

    def splits(self):
        self.x.add_(self.x.tensor_split(self.x[:1].long() % 3)[0].sum() + 1)

    def counts(self):
        self.count += 1
        self.x.add_(self.count > 5)

    def appends(self):
        self.log.append(1)
        self.x.add_(len(self.log))

    def adds_a_layer(self):
        self.layers.append(self.layer)
        self.x.add_(len(self.layers))

    def builds_a_module(self):
        self.x = self.x + Part().x

    def appends_to_a_global(self):
        SEEN.append(1)
        self.x.add_(len(SEEN))

    def appends_to_a_class(self):
        Tally.seen.append(1)

    def moves(self):
        self.x.set_(self.x + 1)

    def writes_to_its_namespace(self):
        self.__dict__["count"] += 1
        self.x.add_(self.count)

    def appends_to_a_default(self, *, seen=SEEN):
        seen.append(1)
        self.x.add_(len(seen))

    def iterates(self):
        for number in self.numbers:
            self.x.add_(number)
            break

    def prints(self):
        print("step")

    def draws_with_numpy(self):
        self.x.add_(np.random.rand() < 0.3)

    def draws_with_a_generator(self):
        self.x.add_(self.generator.random())

    def draws_through_a_dataclass(self):
        self.x.add_(self.tools.value.random())

    def draws_with_python(self):
        self.x.add_(random.random())

    def branches(self):
        self.x.add_(1 if self.x[0] < 5 else -3)

    def lists(self):
        self.x.add_(self.x.tolist()[0])

    def selects(self):
        self.x.add_(self.x[self.x > 3].sum() + 1)

    def rebinds(self):
        self.x = self.x + 1


@pytest.mark.parametrize("name", [name for name in vars(Part) if not name.startswith("_")])
def test_only_python_that_cannot_matter_is_left_out(name, capsys):
    def run(wrap):
        part = Part()
        torch.manual_seed(0), np.random.seed(0), random.seed(0), SEEN.clear()
        function = wrap(getattr(part, name))
        for _ in range(9):
            function()
        return function, part.x.tolist(), capsys.readouterr().out

    replay, *ours = run(partial(CallReplay, device=CPU))
    assert ours == [*run(lambda function: function)[1:]]
    assert bool(replay.calls) == name.startswith("pure"), replay.refusal
    assert replay.calls or replay.refusal.startswith(f"Part.{name} in test_call_replay.py ")
    assert "__float__" not in vars(torch.Tensor)


@pytest.mark.parametrize(
    "change",
    [
        lambda part: setattr(part, "gain", -1.0),
        lambda part: setattr(part.layer, "negative_slope", 0.1),
        lambda part: part.layer.register_forward_hook(lambda _, __, out: 3 * out),
        lambda part: setattr(part, "x", part.x.clone()),
        lambda part: setattr(part.x, "data", -part.x),
    ],
)
def test_a_replay_follows_what_is_replaced(change):
    def run(wrap):
        part = Part()
        torch.manual_seed(0)
        function = wrap(part.pure)
        for n in range(8):
            function()
            if n == 3:
                change(part)
        return function, part.x.tolist()

    replay, ours = run(partial(CallReplay, device=CPU))
    assert replay.calls and ours == run(lambda function: function)[1]


def test_a_profiler_is_left_in_place():
    replay = CallReplay(Part().pure, CPU)
    with cProfile.Profile() as profile:
        for _ in range(4):
            replay()
    assert pstats.Stats(profile).get_stats_profile().func_profiles["pure"].ncalls == "4"


def test_a_watcher_sees_its_own_thread_alone_and_outlasts_the_watcher_of_another():
    def ours():
        yield
        yield

    def theirs():
        pass

    def elsewhere():
        with watched_by(lambda frame: other.append(frame.f_code)):
            theirs()
        theirs()

    seen, other, begun = [], [], ours()
    next(begun)
    for _ in range(2):  # what ran unwatched the first time is still seen the second
        with watched_by(lambda frame: seen.append(frame.f_code)):
            thread = threading.Thread(target=elsewhere, context=Context())
            thread.start(), thread.join()
            next(begun, None)
            with unwatched():
                theirs()
    assert seen == [ours.__code__] * 2 and other == [theirs.__code__] * 2


class Own(crax.Encoder):
    """With layers of torch's that keep statistics, draw noise, and return several tensors."""

    def __init__(self, spec):
        super().__init__(6)
        self.cell, self.norm, self.drop = nn.GRUCell(spec.token_width, 6), nn.BatchNorm1d(6), nn.Dropout(0.2)

    def forward(self, token, state):
        state = self.cell(token, state)
        return self.drop(self.norm(state)).sort(-1).values, state


class OwnTask(crax.Task):
    """The older `weight_norm` leaves a tensor of vmap's in an attribute."""

    def __init__(self, spec, x_width):
        super().__init__()
        self.head, self.calls = nn.utils.weight_norm(nn.Linear(x_width, 1)), nn.Buffer(torch.zeros(()))

    def forward(self, x, steps):
        self.calls += 1
        return self.calls * (self.head(x)[..., 0] - steps.reward).square().mean()


@pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore:.*weight_norm.* is deprecated")
def test_a_users_encoder_and_task_are_replayed_to_the_bit():
    own = {"representation": {"_target_": Own}, "aux_task": {"_target_": OwnTask}}

    def states(replay):
        torch.manual_seed(0)
        built = build(job(*SMALL, "aux_topology=raux").config | own, [0, 1])
        if not replay:
            built._update_quickly = built._update
        for _ in range(4):
            built.update()
        assert not replay or built._update_quickly.calls, built._update_quickly.refusal
        return built.state_dict()

    torch.testing.assert_close(states(True), states(False), rtol=0, atol=0)


def test_a_tensor_that_has_died_gives_its_memory_to_the_next():
    x = torch.ones(1000)
    with Recorder(CPU) as recorder:
        for _ in range(20):
            x.copy_((x * 2).sqrt())
    assert len(recorder._blocks) == 2


ELEMENTWISE = {
    "arithmetic": lambda a, b: (a + b, a - b, a * b, a / b, 0.1 - a, a * 0.3, a / 7, 3 / a, -a, a**2),
    "order": lambda a, b: (a > b, a >= b, a < 0.1, a <= b, a == b, a != 0, a.abs(), a.sign(), a.relu()),
    "bounds": lambda a, b: (
        a.maximum(b),
        a.minimum(b),
        a.fmax(b),
        a.fmin(b),
        a.clamp(-1, 0.7),
        a.clamp(min=b),
    ),
    "choice": lambda a, b: (a.where(b > 0, b), a.masked_fill(~(a > b) & (a > 0), 2), a * (b > 0)),
    "copies": lambda a, b: (a.double(), a.float(), a.bool(), torch.cat([a, a * b], -1), torch.ones_like(a)),
    "whole numbers": lambda a, b: (
        a.floor(),
        *([] if a.is_floating_point() else [(a * 2**58 + 3) >> 52, a >> 70, a & 2**62 - 3]),
    ),
    "in place": lambda a, b: (a.clone().mul_(3).sub_(a), a.clone().copy_(b > 0), a.clone().zero_()),
    "gradients": lambda a, b: (
        aten.sigmoid_backward(a.float(), b.float()),
        aten.threshold_backward(a.double(), b.double(), 0),
        aten.slice_backward(a * a.new_ones(1, *a.shape), [4, *a.shape], 0, 2, 9, 2),
        aten.select_backward(a, [*a.shape, 3], -1, -2),
    ),
    "finite": lambda a, b: (a.float().nan_to_num(), a.double().nan_to_num(nan=0.3)),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_steps_have_torchs_bits(name):
    torch.manual_seed(0)
    special = torch.tensor([0, 1, -1, torch.inf, -torch.inf, torch.nan, 1e30, 1e-30])

    def draw(x):
        values = torch.randn(x.shape, dtype=torch.float64) * 10
        if x.is_floating_point():
            values = values.where(torch.rand(x.shape) < 0.8, special[torch.randint(8, x.shape)])
        x.copy_(values)

    kinds = torch.float32, torch.float64, torch.long
    shapes = [
        ((5, 1, 600), (600,)),
        ((3, 4), ()),
        ((2, 3, 4, 5, 6), (3, 1, 5, 1)),
        ((), ()),
        ((7, 3), (7, 1)),
    ]
    for kind, other, (shape, smaller) in itertools.product(
        kinds, kinds, shapes[: 3 if name == "copies" else 5]
    ):
        a, b = (
            torch.zeros(shape[::-1], dtype=kind).permute([*range(len(shape))][::-1]),
            torch.zeros(smaller, dtype=other),
        )
        with Recorder(CPU) as recorder:
            results = ELEMENTWISE[name](a, b)
        draw(a), draw(b)
        for call in recorder.calls:
            call()
        torch.testing.assert_close(results, ELEMENTWISE[name](a, b), rtol=0, atol=0, equal_nan=True)


def indexed(x, index, axis):
    values = x.gather(axis, index)
    line = index.flatten()[:5]
    whole = x.nan_to_num().clamp(-99, 99).long()
    return (
        values,
        x.index_select(axis, line),
        x.scatter(axis, index, values),
        x.scatter_add(axis, index, values * 3),
        x.clone().scatter_add_(axis, index, values),
        x.scatter_add(
            0,
            index[(slice(None), *[slice(1)] * (x.ndim - 1))].clamp(max=len(x) - 1).expand_as(x[: len(index)]),
            x[: len(index)] * 3,
        ),
        x.amax(axis),
        x.amin((0, -1), keepdim=True),
        whole.sum(axis),
        whole.cumsum(axis),
        (x > 0).cumsum(axis),
    )


@pytest.mark.parametrize("kind", [torch.float32, torch.float64, torch.long])
@pytest.mark.parametrize(("shape", "part"), [((3, 5, 4), (2, 5, 3)), ((2, 700), (2, 600)), ((1, 1), (1, 1))])
def test_indices_and_reductions_have_torchs_bits(kind, shape, part):
    torch.manual_seed(0)
    for axis, is_turned in itertools.product(range(-1, len(shape)), (False, True)):
        x, index = torch.zeros(shape, dtype=kind), torch.zeros(part, dtype=torch.long)
        x = x.mT.contiguous().mT if is_turned else x
        with Recorder(CPU) as recorder:
            results = indexed(x, index, axis)
        assert [*map(type, recorder.calls)] == [NativeCall] or kind == torch.long
        x.copy_(torch.randn(shape) * 10), index.random_(shape[axis])
        if x.is_floating_point():
            x.masked_fill_(torch.rand(shape) < 0.02, torch.nan)
        for call in recorder.calls:
            call()
        torch.testing.assert_close(results, indexed(x, index, axis), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("wrong", [-1, 3])
def test_a_replay_stops_at_an_index_that_is_out_of_range(wrong):
    x, index, count = torch.ones(1, 1, 3), torch.zeros(1, 1, 1, dtype=torch.long), torch.zeros(1)
    replay = CallReplay(lambda: count.add_(window_sum(x.gather(2, index))), CPU)
    for _ in range(3):
        replay()
    assert len(replay.calls) == 1
    index.fill_(wrong)
    with pytest.raises(IndexError, match="out of range"):
        replay()
    assert count == 3


def test_those_operations_do_run_as_elementwise_steps():
    class Count(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keys=None):
            result = operator(*arguments, **(keys or {}))
            assert as_steps(operator, arguments, keys or {}, result), operator
            return result

    (a, b), whole = torch.randn(2, 3), torch.arange(3)
    with Count():
        for function in ELEMENTWISE.values():
            function(a, b)
        ELEMENTWISE["whole numbers"](whole, whole)


LAYERS = [
    *(nn.ELU(), nn.GELU(), nn.GLU(), nn.Hardsigmoid(), nn.Hardtanh(), nn.LeakyReLU(), nn.LogSigmoid()),
    *(nn.LogSoftmax(-1), nn.ReLU(), nn.Sigmoid(), nn.SiLU(), nn.Softplus(), nn.Softshrink(), nn.Tanh()),
    *(nn.AdaptiveAvgPool2d(3), nn.AdaptiveMaxPool2d(3), nn.AvgPool2d(2), nn.MaxPool2d(2), nn.LayerNorm(6)),
    *(nn.ReflectionPad2d(1), nn.ReplicationPad2d(1), nn.Upsample(9), nn.Upsample(9, mode="bilinear")),
]


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: type(layer).__name__)
def test_the_gradients_of_torchs_layers_are_replayed_to_the_bit(layer):
    def gradient():
        return torch.autograd.grad(nn.functional.smooth_l1_loss(layer(x).sin(), layer(x * x)), x)

    x = torch.zeros(2, 3, 7, 6, requires_grad=True)
    with Recorder(CPU) as recorder:
        results = gradient()
    for seed in range(2):
        with torch.no_grad():
            x.normal_(generator=torch.Generator().manual_seed(seed))
            for call in recorder.calls:
                call()
        torch.testing.assert_close(results, gradient(), rtol=0, atol=0)
