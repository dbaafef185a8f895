"""SOAP against plain linear algebra, and on a problem where correlated inputs hold Adam back."""

import pytest
import torch
from helpers import SMALL, trainer
from torch import nn

from crax.networks import Lookup, Output
from crax.training.optimizers import Adam
from crax.training.soap import SOAP, Basis

SETTINGS = {"lr": 0.01, "final_lr_fraction": 1.0, "max_grad_norm": 1e9, "beta1": 0.7, "beta2": 0.999}
SETTINGS |= {"eps": 1e-8, "lookup_lr_factor": 1.0, "max_step": None, "heat_exponent": 0.0}


def step(optimizer, *gradients):
    given = dict(zip(optimizer.weights, gradients, strict=True))
    optimizer.step(given, torch.tensor(0.0).double(), torch.ones(len(gradients[0])))


@pytest.mark.parametrize("kind", [nn.Parameter, Output])
def test_a_basis_comes_to_the_eigenvectors_and_carries_the_moments_along(backend, kind):
    torch.manual_seed(0)
    by_input = torch.randn(2, 5, 40) * 2.0 ** torch.arange(5)[:, None]
    by_input = torch.linalg.qr(torch.randn(2, 5, 5)).Q @ by_input
    gradient = by_input.mT.contiguous() if kind is Output else by_input
    basis, mean, square = Basis(kind(gradient)), gradient.clone(), gradient.square()
    basis.observe(gradient)
    for _ in range(30):
        basis.renew(mean, square)
    vectors = torch.linalg.eigh(by_input @ by_input.mT).eigenvectors.flip(-1)
    torch.testing.assert_close((basis.rows @ vectors).abs(), torch.eye(5).expand(2, 5, 5), atol=1e-3, rtol=0)
    torch.testing.assert_close(mean, basis.to_basis(gradient), atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(square.sum((1, 2)), gradient.square().sum((1, 2)), atol=0, rtol=1e-3)
    basis.add_from_basis(back := torch.zeros_like(mean), mean)
    torch.testing.assert_close(back, gradient, atol=1e-3, rtol=1e-3)


def test_it_fits_correlated_inputs_far_sooner_than_adam():
    def error(make):
        torch.manual_seed(0)
        x = (torch.randn(200, 12) * 0.6 ** torch.arange(12)) @ torch.linalg.qr(torch.randn(12, 12)).Q
        weight, truth = nn.Parameter(torch.zeros(1, 12, 8)), torch.randn(1, 12, 8)
        optimizer = make([weight], **SETTINGS)
        for _ in range(300):
            step(optimizer, x.T @ x @ (weight.detach() - truth))
        return (weight - truth).square().mean().item()

    assert error(lambda weights, **keys: SOAP(weights, 10, **keys)) < error(Adam) / 4


def test_look_ups_and_biases_move_as_under_adam():
    ours, theirs = ([Lookup(torch.ones(1, 4, 3)), nn.Parameter(torch.ones(1, 3))] for _ in range(2))
    optimizers = SOAP(ours, 2, **SETTINGS), Adam(theirs, **SETTINGS)
    for _ in range(3):
        gradients = [*map(torch.randn_like, ours)]
        for optimizer in optimizers:
            step(optimizer, *gradients)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_a_seed_is_the_same_alone_and_after_resuming():
    keys = *SMALL, "aux_topology=craux", "optimizer=soap", "optimizer.basis_steps=3"
    keys += "replay.updates=1", "replay.length=7"
    together, alone, resumed = (trainer(*keys, seeds=seeds) for seeds in ([0, 1, 2], [2], [2]))
    for _ in range(4):
        together.update(), alone.update()
    resumed.load_state_dict(alone.state_dict())
    for _ in range(4):
        together.update(), resumed.update()
    expected = {name: value[2:] for name, value in together.state_dict().items()}
    torch.testing.assert_close(dict(resumed.state_dict()), expected, rtol=0, atol=0)
