"""A user's linear layers, on kernels, against the same module run for each seed by torch alone."""

import pytest
import torch
from torch import nn
from torch.func import functional_call

from crax.errors import CraxError
from crax.ops import checked, linear
from crax.population import Population
from crax.population.stack import Stack


class Layers(nn.Module):
    def __init__(self, width, step):
        super().__init__()
        self.first, self.second = nn.Linear(width, 2 * width + 1), nn.Linear(2 * width + 1, width, bias=False)
        self.square, self.vector = (
            nn.Parameter(torch.randn(width, width) / width),
            nn.Parameter(torch.ones(width)),
        )
        self.bias, self.step = nn.Parameter(torch.randn(width)), step

    def forward(self, x):
        for _ in range(3):
            x = self.step(self, x).tanh()
        return x


def halved(own, x):
    before = x @ own.square.detach()
    with torch.no_grad():
        unused = x @ own.square
    return before + unused / 2 + x @ own.square


# With how many layers each gives to the kernels.
STEPS = {
    "modules": (lambda own, x: own.second(own.first(x).relu_()), 2),
    "both ways": (lambda own, x: nn.functional.linear(torch.matmul(x, own.square), own.square, own.bias), 2),
    "a constant": (lambda own, x: x + torch.ones(x.shape) @ own.square, 1),
    "one row": (lambda own, x: x + x[0] @ own.square, 1),
    "more axes": (lambda own, x: (torch.stack([x, x * x], -1).movedim(-1, 0) @ own.square).sum(0), 1),
    "without gradients": (halved, 1),
    "computed weights": (lambda own, x: nn.functional.linear(x @ own.square.exp(), own.square, -own.bias), 0),
    "keywords": (lambda own, x: nn.functional.linear(x, own.square, bias=own.bias), 0),
    "a vector": (lambda own, x: x * (x @ own.vector)[:, None], 0),
    "its own vmap": (lambda own, x: torch.vmap(lambda row: row @ own.square)(x), 0),
    "no rows": (lambda own, x: x + (x[:0] @ own.square).sum() + own.first(x[:0]).sum(), 0),
}


def made(step, width=5):
    torch.manual_seed(0)
    return Stack(Population([0, 1, 2], 1), lambda: Layers(width, step))


def apart(stack, x):
    weights = dict(stack.module.named_parameters())
    each = ({name: own[s] for name, own in weights.items()} for s in range(len(x)))
    return torch.stack([functional_call(stack.module, own, x[s]) for s, own in enumerate(each)])


def gradients(loss, inputs):
    return torch.autograd.grad(loss, inputs, retain_graph=True, materialize_grads=True)


@pytest.fixture
def layers(monkeypatch):
    found = []
    monkeypatch.setattr(
        "crax.population.layers.Linear", lambda *own: found.append(linear.Linear(*own)) or found[-1]
    )
    return found


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize(("lanes", "width"), [(1, 1), (3, 17), (9, 64)])
def test_values_and_gradients_are_torchs(name, lanes, width, layers):
    stack = made(STEPS[name][0], width)
    x, call = torch.randn(3, lanes, width, requires_grad=True), stack.recurrent(Layers.__call__)
    ours, theirs, inputs = call(call(x)), apart(stack, apart(stack, x)), [x, *stack.parameters()]
    assert len(layers) == STEPS[name][1]
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4)
    for own, true in zip(*(gradients(y.sin().sum(), inputs) for y in (ours, theirs)), strict=True):
        torch.testing.assert_close(own, true, rtol=1e-3, atol=1e-4 * max(1, true.abs().max().item()))


def test_one_backward_pass_leaves_nothing_to_the_next():
    stack = made(STEPS["modules"][0])
    x, call = torch.randn(3, 4, 5, requires_grad=True), stack.recurrent(Layers.__call__)
    early, weights = call(x), [*stack.parameters()]
    gradients(call(early).sum(), [x])  # which reaches every use, and no weight
    for _ in range(2):
        torch.testing.assert_close(gradients(early.sum(), weights), gradients(apart(stack, x).sum(), weights))


def test_a_weight_that_changes_between_steps_is_read_again():
    stack = made(STEPS["modules"][0])
    x, call = torch.randn(3, 4, 5), stack.recurrent(Layers.__call__)
    stale = call(x)
    with torch.no_grad():
        stack.module.first.weight.mul_(2)
    torch.testing.assert_close(call(x), apart(stack, x))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.sum().backward()


def test_a_second_derivative_needs_the_plain_code():
    stack, x = made(STEPS["modules"][0]), torch.randn(3, 4, 5, requires_grad=True)
    with pytest.raises(CraxError, match="fast_paths=false"):
        torch.autograd.grad(stack.recurrent(Layers.__call__)(x).sum(), x, create_graph=True)
    with checked.fast_paths(False):
        y = stack.recurrent(Layers.__call__)(x)
        assert torch.autograd.grad(y.sum(), x, create_graph=True)[0].requires_grad
