"""Ordinary torch code for one seed does what it would do alone, or is refused with its cause."""

import random
from copy import deepcopy
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import SMALL, job
from torch import nn

import crax
from crax.config.build import build
from crax.errors import CraxError
from crax.population import Population
from crax.population.stack import Stack
from crax.population.tensors import map_tensors, unchanged


class Part(nn.Module):
    def __init__(self, set_up):
        super().__init__()
        self.layer, self.mean = nn.Linear(2, 2), nn.Buffer(torch.zeros(2))
        set_up(self)


class Hooking(Part):
    def forward(self, x):
        if x.requires_grad:
            x.register_hook(torch.sign)


def stack(set_up, seeds=(3, 4), kind=Part):
    return Stack(Population(seeds, 1), partial(kind, set_up))


def closing_over(layer):
    return lambda x: layer(x).tanh()


def keeps(value):
    return lambda part: setattr(part, "kept", value(part))


@pytest.mark.parametrize(
    ("set_up", "cause"),
    [
        (keeps(lambda _: [nn.Linear(2, 2)]), "keeps weights in `kept`"),
        (keeps(lambda part: [*zip(part.parameters(), part.parameters(), strict=True)]), "keeps weights in"),
        (keeps(lambda part: {"mean": part.mean}), "keeps weights in"),
        (keeps(lambda part: part.layer.weight.T), "keeps weights in"),
        (keeps(lambda _: closing_over(nn.Linear(2, 2))), "keeps weights in"),
        (keeps(lambda _: SimpleNamespace(noise=torch.randn(2))), "a different `kept`"),
        (keeps(lambda _: torch.randn(2)), "a different `kept` for each seed"),
        (keeps(lambda _: (1, np.random.rand(2))), "a different `kept`"),
        (keeps(lambda _: random.random()), "a different `kept`"),
        (lambda part: part.layer.weight.register_hook(torch.sign), "hook for gradients"),
        (lambda part: part.layer.register_full_backward_hook(print), "hook for gradients"),
        (lambda part: part.layer.register_full_backward_pre_hook(print), "hook for gradients"),
    ],
)
def test_what_stacking_would_lose_is_refused(set_up, cause):
    with pytest.raises(CraxError, match=cause):
        stack(set_up)


def test_a_hook_that_forward_would_add_is_refused():
    with pytest.raises(CraxError, match="hook for gradients"):
        stack(id, kind=Hooking)


def test_constants_and_second_names_for_layers_are_kept():
    constants = torch.tensor([1, torch.nan]), np.arange(2), 0.5, "text"
    built = stack(keeps(lambda part: [part.layer, closing_over(part), nn.Tanh(), deepcopy(constants)]))
    x = torch.randn(2, 2)
    assert torch.equal(*(built.run(f, x) for f in (lambda m, x: m.kept[0](x), lambda m, x: m.layer(x))))
    assert [*built.state_dict()] == ["module.mean", "module.layer.weight", "module.layer.bias"]


def test_a_seeds_first_weights_may_come_from_numpy_or_python():
    set_up = keeps(lambda _: nn.Parameter(torch.tensor([np.random.rand(), random.random()])))
    before = np.random.get_state(), random.getstate()
    both, alone = stack(set_up).module.kept, stack(set_up, [4]).module.kept
    assert torch.equal(both[1], alone[0]) and (both[0] != both[1]).all()
    np.testing.assert_equal((np.random.get_state(), random.getstate()), before)


def test_assigning_to_a_buffer_is_refused():
    with pytest.raises(CraxError, match="assigns a new tensor to `mean`"):
        stack(id).run(lambda part, x: setattr(part, "mean", part.mean + x) or x, torch.ones(2, 2))


def test_plain_attributes_are_saved_once_they_change_and_evaluations_leave_them():
    def set_up(part):
        part.calls, part.rate, part.total, part.fixed, part.table = 0, 1.0, torch.zeros(2), 7, None

    def step(part, x):
        part.calls, part.rate, part.table, part.latest = part.calls + 1, part.rate / 3, torch.eye(2), x
        return x + part.total.add_(part.calls)

    trained, resumed, x = stack(set_up), stack(set_up), torch.zeros(2, 2)
    trained.run(step, x)
    with unchanged(trained):
        trained.run(step, x)
    state = trained.state_dict()
    assert len(state) == 3 + 4 and {len(value) for value in state.values()} == {2}
    resumed.load_state_dict(state)
    for own in (trained, resumed):
        assert own.run(step, x).tolist() == [[3, 3]] * 2
        assert (own.module.calls, type(own.module.calls), own.module.rate) == (2, int, 1 / 3 / 3)


@pytest.mark.filterwarnings("error")  # vmap warns when it takes one seed at a time
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(
    "cell", [nn.GRUCell, nn.LSTMCell, nn.RNNCell, partial(nn.RNNCell, nonlinearity="relu")]
)
def test_cells_give_torchs_values_and_gradients(cell, bias):
    def two_steps(module, x):
        state = module(x[1], module(x[0]))
        return torch.cat(state) if isinstance(state, tuple) else state

    built, x = Stack(Population([0, 1], 1), partial(cell, 3, 5, bias)), torch.randn(2, 2, 4, 3)
    ours = built.recurrent(two_steps)(x)
    gradients = torch.autograd.grad(ours.square().sum(), [*built.parameters()])
    for n in range(2):
        own = cell(3, 5, bias)
        own.load_state_dict({key: value[n] for key, value in built.module.state_dict().items()})
        theirs = two_steps(own, x[n])
        expected = theirs, torch.autograd.grad(theirs.square().sum(), [*own.parameters()])
        torch.testing.assert_close(map_tensors(lambda all, n=n: all[n], (ours, gradients)), expected)


class Tempered(crax.Learner):
    def __init__(self, shape):
        super().__init__()
        self.temperature = nn.Parameter(torch.ones(shape))

    def forward(self, logits, value, batch):
        return (value * self.temperature - batch.target).square().mean()


@pytest.mark.parametrize("optimizer", ["adam", "soap"])
def test_a_weight_with_no_axes_trains_as_one_of_length_1(optimizer):
    def trained(shape):
        config = job(*SMALL, f"optimizer={optimizer}", "learner=ppo").config
        shared = {key: value for key, value in config["learner"].items() if key not in ("epochs", "clip")}
        built = build(config | {"learner": shared | {"_target_": Tempered, "shape": shape}}, [0, 1])
        for _ in range(4):
            built.update()
        return built.learner.stack.module.temperature.flatten()

    assert torch.equal(trained([]), expected := trained([1])) and (expected != 1).all()
