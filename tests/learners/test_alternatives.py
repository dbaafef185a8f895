"""The options beyond the paper's, against references and values worked by hand."""

import math
from functools import partial

import pytest
import torch
from helpers import QUIET, SMALL, job, trainer
from studies import home, numbers, train  # noqa: F401
from torch import nn

import crax
from crax.envs.base import Spec
from crax.learners.ppo import PPO
from crax.learners.single_seed import Batch
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.population.tensors import map_tensors
from crax.representations.attention import Attention
from crax.representations.lru import LRU
from crax.representations.lstm import LSTM

SPEC = Spec(n_actions=2, categories=(3,), n_reals=0, rewards=None, discount=0.9)
TIME, RESTART = 7, 4
RING = {"min_radius": 0.5, "max_radius": 0.9, "max_phase": 3}
QUICK = ["env.size=1", "lanes=32", "window=8", "steps=80000", "optimizer.lr=0.003", "optimizer.aux_lr=0.014"]
QUICK += [
    "learner.entropy_weight=0.05",
    "learner.final_entropy_weight=0.005",
    "learner.entropy_decay_share=1",
]


def lstm(module, tokens):
    reference = nn.LSTM(6, 5)
    own = module.input.weight.T, module.hidden.T, module.input.bias, torch.zeros(20)
    weights = dict(zip(reference.state_dict(), own, strict=True))
    return torch.func.functional_call(reference, weights, tokens)[0]


def lru(module, tokens, normalised=False):
    """As a sum over powers of λ, in complex numbers."""
    eigenvalue = torch.complex(-module.log_decay.exp(), module.log_phase.exp()).exp()
    real, imaginary, direct, *gate = module.input(tokens).split(5, -1)
    u = (1 - eigenvalue.abs() ** 2).sqrt() * torch.complex(real, imaginary)
    u = u / (1 + (-gate[0]).exp()) if gate else u
    s = torch.stack([sum(eigenvalue ** (t - k) * u[k] for k in range(t + 1)) for t in range(len(u))])
    y = torch.cat([s.real, s.imag], -1) @ module.output + direct
    if normalised:
        y = (y - y.mean(-1, keepdim=True)) / (y.var(-1, correction=0, keepdim=True) + 1e-5).sqrt()
    return y.tanh()


def attention(module, tokens):
    vectors, queries, direct = module.input(tokens).split([4, 8, 5], -1)
    reads = []
    for t in range(len(tokens)):
        keys = torch.stack([vectors[t - age] + module.age[age] for age in range(min(3, t + 1))], 1)
        reads.append(nn.functional.scaled_dot_product_attention(queries[t].view(-1, 2, 4), keys, keys))
    return (torch.stack(reads).flatten(2) @ module.output + direct).tanh()


@pytest.mark.parametrize(
    ("kind", "keys", "reference"),
    [
        (LSTM, {"keep_bias": 2}, lstm),
        (LRU, RING | {"layer_norm": False, "input_gate": False}, lru),
        (LRU, RING | {"layer_norm": True}, partial(lru, normalised=True)),
        (Attention, {"memory": 3, "heads": 2, "head_width": 4}, attention),
    ],
)
def test_a_batched_encoder_and_its_gradients_equal_a_reference(kind, keys, reference):
    torch.manual_seed(0)
    encoder = kind.for_population(Population([5, 6], lanes=3), SPEC, width=5, **keys)
    index = torch.stack([torch.randint(3, (2, TIME, 3)), 3 + torch.randint(3, (2, TIME, 3))], -1)
    tokens, first = Sparse(index, torch.ones(index.shape)), torch.zeros(2, TIME, 3, dtype=torch.bool)
    first[:, RESTART] = True
    features = encoder.unroll(encoder.blank(3), tokens, first)
    gradients = torch.autograd.grad(features[1].square().sum(), list(encoder.parameters()))

    alone = kind(SPEC, 5, **keys)
    alone.load_state_dict({key: value[1] for key, value in encoder.stack.module.state_dict().items()})
    expected = torch.cat([reference(alone, episode) for episode in tokens.dense(6)[1].split(RESTART)])
    torch.testing.assert_close(features[1], expected)
    wanted = torch.autograd.grad(expected.square().sum(), list(alone.parameters()))
    torch.testing.assert_close([own[1] for own in gradients], list(wanted), atol=1e-4, rtol=1e-4)
    assert not any(own[0].any() for own in gradients)

    memory = encoder.blank(3)
    for t in range(TIME):
        before, memory = memory, encoder.blank(3)
        with torch.no_grad():
            encoder.step(before, *map_tensors(lambda x, t=t: x[:, t], (tokens, first)), memory)
        torch.testing.assert_close(encoder.features(memory), features[:, t])


@pytest.mark.parametrize("name", ["lstm", "lru", "attention"])
def test_what_acting_leaves_equals_a_second_pass(name, backend):
    built = trainer(*SMALL, "env=shopping", "env.horizon=5", f"representation={name}", "optimizer.lr=0.05")
    built.update()  # so that a step which held on to the first weights would show
    built.rollout.collect()
    weights, calls = list(built.topology.parameters()), []
    (reused,), (second,) = (built.rollout.features(weights_changed) for weights_changed in (False, True))
    built.topology.encoders[0].stack.module.register_forward_hook(lambda *_: calls.append(1))
    (plain,) = built.rollout.features(weights_changed=True)
    assert len(calls) == 7  # a hook turns the kernels off
    true = torch.autograd.grad(plain.square().sum(), weights)
    for own in (reused, second):
        torch.testing.assert_close(own, plain)
        torch.testing.assert_close(
            torch.autograd.grad(own.square().sum(), weights), true, atol=1e-4, rtol=1e-4
        )


def test_an_encoder_plays_the_same_episodes_in_any_number_of_lanes_in_either_mode():
    train(job(*SMALL, *QUIET, "env.size=1", "representation=lru", "steps=210", "output_dir=study"))
    agent = crax.load_agent("study")
    plain = [agent.evaluate(episodes) for episodes in (2, 5)]
    agent.topology.train()
    assert all(agent.evaluate(len(own)).equals(own) for own in plain)


def test_ppo_by_hand():
    """ρ = 1.6 and 0.4, each with A = 1 and −1. The clip binds where it would flatter the policy."""
    logits = torch.tensor([0.8, 0.2]).log().expand(4, 1, 2).clone().requires_grad_()
    action, advantage = torch.tensor([0, 0, 1, 1]).view(4, 1, 1), torch.tensor([1.0, -1, 1, -1]).view(4, 1)
    policy = torch.distributions.Categorical(logits=logits)
    then = action, torch.zeros(4, 1, 2), torch.full((4, 1), 0.5).log(), advantage, torch.ones(4, 1)
    batch = Batch(
        *then, torch.tensor(0.1), torch.tensor(0.5), policy.log_prob(action[..., 0]), policy.entropy()
    )
    losses = PPO(epochs=2, clip=0.2)(logits, torch.full((4, 1), 3.0), batch)
    policy, entropy = -(1.2 - 1.6 + 0.4 - 0.8) / 4, -0.8 * math.log(0.8) - 0.2 * math.log(0.2)
    assert losses["rl_loss"].item() == pytest.approx(policy - 0.1 * entropy + 0.5 * 4)
    (gradient,) = torch.autograd.grad(losses["policy_loss"], logits)
    assert gradient[:, 0, 0].tolist() == pytest.approx([0, 0.08, 0.08, 0])


def test_ppo_with_one_epoch_is_a2c_and_with_more_takes_more_steps():
    common = [*SMALL, "env=shopping", "aux_topology=aux_only", "optimizer.eps=1e-3"]
    a2c, once, thrice = (
        trainer(*common, *more) for more in ([], ["learner=ppo", "learner.epochs=1"], ["learner=ppo"])
    )
    for built in (a2c, once, thrice) * 3:
        built.update()
    torch.testing.assert_close(once.weights, a2c.weights, atol=1e-4, rtol=1e-4)
    assert [optimizer.counts.unique().tolist() for optimizer in thrice.optimizers] == [[9], [9]]


def test_direct_by_hand():
    """With its weights at 0, it is uniform over HeavenHell-1's 7 observations and 3 rewards."""
    built = trainer(*SMALL, "env.size=1", "aux_topology=raux", "aux_task=direct")
    task, window = built.topology.task, built.rollout.collect()
    task.network.output.data.zero_()
    assert task(*built.rollout.features(), window)["aux_loss"].tolist() == pytest.approx([math.log(21)] * 2)
    task.network.output_bias.data[:, 8] = math.log(4)  # a reward of 0 becomes 2/3 likely
    expected = torch.where(window.reward == 0, 2 / 3, 1 / 6) / 7
    torch.testing.assert_close(task.log_likelihood(*built.rollout.features(), window, None).exp(), expected)


def test_latent_by_hand():
    built = trainer(*SMALL, "env=shopping", "env.horizon=5", "aux_topology=raux", "aux_task=latent")
    task, encoder, rollout = built.topology.task, built.topology.encoders[0], built.rollout
    windows = [map_tensors(torch.clone, rollout.collect()) for _ in range(3)]
    tokens, first = map_tensors(lambda *x: torch.cat(x, 1), *((own.token, own.first) for own in windows))
    whole = encoder.unroll(encoder.blank(3), tokens, first)
    task.network.output.data.zero_()
    middle = windows[1]._replace(memory=(whole[:, 6].detach().contiguous(), None))
    losses = task(whole[:, 7:14].contiguous(), middle)
    torch.testing.assert_close(
        losses["next_phi_loss"], (whole[:, 8:15].square().mean(-1) * ~middle.done).mean((1, 2))
    )
    scaled = middle.reward / middle.reward.abs().amax((1, 2), keepdim=True)
    torch.testing.assert_close(
        losses["aux_loss"], losses["next_phi_loss"] + 10 * scaled.square().mean((1, 2))
    )

    before = task.target.hidden.clone()
    encoder.hidden.data += 1
    task(whole[:, 7:14].contiguous(), middle)
    torch.testing.assert_close(task.target.hidden, before + 0.01)
    assert not set(task.target.parameters()) & set(built.weights)


@pytest.mark.parametrize("task", ["vae", "direct", "latent"])
@pytest.mark.parametrize(("topology", "reached"), [("raux", [True]), ("craux", [False, True])])
def test_each_task_trains_the_last_encoder_and_no_other(task, topology, reached):
    built = trainer(*SMALL, "env=shopping", f"aux_topology={topology}", f"aux_task={task}")
    window = built.rollout.collect()._replace(memory=built.rollout.before[-1])
    loss, _ = built.topology.aux_loss(built.rollout.features()[-1], window)
    weights = [encoder.hidden for encoder in built.topology.encoders]
    gradients = torch.autograd.grad(loss.sum(), weights, materialize_grads=True)
    assert [bool(own.any()) for own in gradients] == reached


@pytest.mark.parametrize(
    "overrides",
    [
        "representation=lstm aux_topology=raux aux_task=direct",
        "representation=lru aux_topology=raux",
        "representation=attention aux_topology=raux",
        "aux_topology=aux_only aux_task=direct",
        "aux_topology=aux_only aux_task=latent steps=300000",
        "aux_topology=raux learner=ppo",
    ],
)
def test_it_learns_to_remember_the_priest(overrides):
    built = trainer(*QUICK, *overrides.split())
    rewards = torch.cat(
        [built.update()[0].reward.flatten(1).clone() for _ in range(built.total_updates)][-20:], 1
    )
    heaven, hell = (rewards > 0).sum(1), (rewards < 0).sum(1)
    assert heaven.min() > 40 and (heaven / (heaven + hell)).min() > 0.85
