"""Learning reuses the actor's pass from acting, but only where that pass is what it would compute."""

import pytest
import torch
from helpers import METHODS, SMALL, trainer
from torch import nn

from crax.ops.checked import fast_paths
from crax.ops.passes import Passes


class Around(nn.Module):
    def __init__(self, network, function):
        super().__init__()
        self.network, self.function = network, function

    def forward(self, *features):
        return self.function(self.network, *features)


def learned(monkeypatch, keys, actor=None, before_loss=None):
    """The weights after three updates, and how many passes were reused in them."""
    if actor:
        monkeypatch.setattr("crax.aux_tasks.base.AuxTask.inform", lambda _, network: Around(network, actor))
    torch.manual_seed(0)
    built, reused, kept = trainer(*SMALL, *keys), [], Passes.kept
    monkeypatch.setattr(Passes, "kept", lambda *given: reused.append(own := kept(*given)) or own)
    if before_loss:
        rescale = built.learner.rescale
        built.learner.rescale = lambda window: (before_loss(built), rescale(window))
    for _ in range(3):
        built.update()
    monkeypatch.setattr(Passes, "kept", kept)
    return [weight.detach() for weight in built.weights], sum(map(bool, reused))


@torch.no_grad()
def shrink(built):
    built.learner.actor.hidden.mul_(0.5)


def sometimes(network, x):
    return network(x) if x.ndim > 3 or torch.rand(()) < 0.5 else network(x + 0)


RAUX = METHODS["GRU-RAux"]
CASES = {
    "dense": (3, METHODS["GRU-CRAux"]),
    "sparse": (3, METHODS["React-2"]),
    "only the first epoch": (3, [*METHODS["React-2"], "learner=ppo"]),
    "predictions too": (6, [*RAUX[:2], "aux_task=per_action"]),
    "outputs written to": (3, RAUX, lambda network, x: network(x).mul_(30)),
    "other inputs": (0, RAUX, lambda network, x: network(x + torch.rand(x.shape))),
    "steps left out": (0, RAUX, sometimes),
    "weights written to": (0, RAUX, None, shrink),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("error:.*the torch code was changed")
@pytest.mark.usefixtures("eager_replay")
def test_a_kept_pass_changes_no_weight(monkeypatch, name):
    times, *case = CASES[name]
    weights, reused = learned(monkeypatch, *case)
    monkeypatch.setattr(Passes, "room", lambda *_: ())
    assert reused == times
    torch.testing.assert_close((weights, 0), learned(monkeypatch, *case), rtol=0, atol=0)


@pytest.mark.usefixtures("eager_replay")
def test_a_spell_without_fast_paths_leaves_no_stale_pass(monkeypatch):
    def weights():
        built, calls = trainer(*SMALL, *METHODS["GRU"]), []
        built.learner.critic.register_forward_hook(lambda *_: calls.append(1))  # so only acting is replayed
        for n in range(16):
            with fast_paths(n not in (3, 4)):
                built.update()
        assert built.rollout._act_quickly.calls and not built._update_quickly.calls
        return [weight.detach() for weight in built.weights]

    with_passes = weights()
    monkeypatch.setattr(Passes, "room", lambda *_: ())
    torch.testing.assert_close(with_passes, weights(), rtol=0, atol=0)
