"""A user's own parts, as the manual shows them, and the built-in ones that are written the same way."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path

import hydra
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import QUIET, REPLAY, SMALL, job, trainer
from studies import home, numbers, train  # noqa: F401
from torch import nn

import crax
from crax.config.compose import compose, use_own_folder
from crax.envs.base import Spec
from crax.errors import CraxError
from crax.learners.plain import Batch
from crax.learners.ppo import PPO
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.report import analyse
from crax.report.page import page_data
from crax.representations.attention import Attention
from crax.representations.lru import LRU
from crax.representations.lstm import LSTM
from crax.stack import Stack
from crax.study.cohort import Cohort
from crax.tensors import map_tensors

DOCS = Path(__file__).parents[1] / "docs"
SPEC = Spec(n_actions=2, categories=(3,), n_reals=0, rewards=None, discount=0.9)
TIME, RESTART = 7, 4
QUICK = ["env.size=1", "lanes=32", "window=8", "steps=80000", "optimizer.lr=0.003", "optimizer.aux_lr=0.014"]
QUICK += [
    "learner.entropy_weight=0.05",
    "learner.final_entropy_weight=0.005",
    "learner.entropy_decay_share=1",
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def lstm(module, tokens):
    reference = nn.LSTM(6, 5)
    own = module.input.weight.T, module.hidden.T, module.input.bias, torch.zeros(20)
    return torch.func.functional_call(reference, dict(zip(reference.state_dict(), own, strict=True)), tokens)[
        0
    ]


def lru(module, tokens):
    """As a sum over powers of λ, in complex numbers."""
    eigenvalue = torch.complex(-module.log_decay.exp(), module.log_phase.exp()).exp()
    real, imaginary, direct = module.input(tokens).chunk(3, -1)
    u = (1 - eigenvalue.abs() ** 2).sqrt() * torch.complex(real, imaginary)
    s = torch.stack([sum(eigenvalue ** (t - k) * u[k] for k in range(t + 1)) for t in range(len(u))])
    return (torch.cat([s.real, s.imag], -1) @ module.output + direct).tanh()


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
        (LRU, {"min_radius": 0.5, "max_radius": 0.9, "max_phase": 3}, lru),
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


@pytest.mark.parametrize("pure", [True, False])
@pytest.mark.parametrize(("name", "kind"), [("lstm", LSTM), ("lru", LRU), ("attention", Attention)])
def test_what_acting_leaves_equals_a_second_pass(name, kind, pure, monkeypatch):
    monkeypatch.setattr(kind, "pure", pure)
    built = trainer(*SMALL, "env=shopping", "env.horizon=5", f"representation={name}", "optimizer.lr=0.05")
    built.update()  # so that a trace which held on to the first weights would show
    built.rollout.collect()
    weights, calls = list(built.topology.parameters()), []
    built.topology.encoders[0].stack.module.register_forward_hook(lambda *_: calls.append(1))
    (taped,) = built.rollout.features()
    assert not calls
    (second,) = built.rollout.features(moved=True)
    torch.testing.assert_close(taped, second)
    gradients = (torch.autograd.grad(own.square().sum(), weights) for own in (taped, second))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    calls.clear()
    built.rollout.collect()
    assert len(calls) == (0 if pure else 7)


@pytest.mark.parametrize("effect", [lambda own: own.total.add_(1), lambda own: torch.rand(())])
def test_only_an_encoder_without_effects_may_call_itself_pure(effect):
    class Restless(crax.Encoder):
        pure = True

        def __init__(self, spec):
            super().__init__(6)
            self.total = nn.Buffer(torch.zeros(()))

        def forward(self, token, state):
            return token + effect(self), state

    class Heir(Restless):
        pass

    heir, encoder = (kind.for_population(Population([0], 3), SPEC) for kind in (Heir, Restless))
    refused = pytest.raises(CraxError, match="Restless is not `pure`")
    with heir.acting(heir.blank(3)), refused, encoder.acting(encoder.blank(3)):
        pass


def test_a_traced_encoder_plays_the_same_episodes_in_any_number_of_lanes_with_or_without_its_trace():
    train(job(*SMALL, *QUIET, "env.size=1", "representation=lru", "steps=210", "output_dir=study"))
    agent = crax.load_agent("study")
    plain = [agent.evaluate(episodes) for episodes in (2, 5)]
    agent.topology.train()
    assert all(agent.evaluate(len(own)).equals(own) for own in plain)


def test_a_trace_does_not_carry_a_change_in_place_from_one_step_to_the_next():
    class Adder(nn.Module):
        def __init__(self):
            super().__init__()
            self.bias = nn.Parameter(torch.ones(2))

        def forward(self, x):
            return [(self.bias * torch.tensor([1.0, 3])).add_(x)]

    step = Stack(Population([0], 1), Adder).trace(Adder.forward, torch.zeros(1, 2)).bind()
    assert [step(torch.full((1, 2), x))[0].tolist() for x in (10.0, 20.0)] == [[[11, 13]], [[21, 23]]]


def test_a_seed_starts_from_its_own_weights_and_keeps_its_own_buffers():
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.one, self.other, self.total = nn.Linear(2, 2), nn.Linear(2, 2), nn.Buffer(torch.zeros(()))
            self.other.weight = self.one.weight

    state, population = torch.get_rng_state(), Population([3, 4], 1)
    both, second, alone = Stack(population, Tied), Stack(population, Tied), Stack(Population([4], 1), Tied)
    assert torch.equal(state, torch.get_rng_state())
    weight = both.module.one.weight
    assert torch.equal(weight[1], alone.module.one.weight[0]) and weight is both.module.other.weight
    assert not torch.equal(weight[0], weight[1]) and not torch.equal(weight, second.module.one.weight)
    both.run(lambda module, x: module.total.add_(x), torch.tensor([1.0, 2]))
    assert both.module.total.tolist() == [1, 2]


def test_ppo_by_hand():
    """ρ = 1.6 and 0.4, each with A = 1 and −1. The clip binds where it would flatter the policy."""
    logits = torch.tensor([0.8, 0.2]).log().expand(4, 1, 2).clone().requires_grad_()
    action, advantage = torch.tensor([0, 0, 1, 1]).view(4, 1, 1), torch.tensor([1.0, -1, 1, -1]).view(4, 1)
    batch = Batch(
        action, torch.zeros(4, 1, 2), advantage, torch.ones(4, 1), torch.tensor(0.1), torch.tensor(0.5)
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


def test_every_example_of_the_manual_at_once_trains_resumes_and_is_measured(monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    write("my_file.py", "\n".join([*blocks("extending.md", "python"), blocks("tutorial.md", "python")[0]]))
    write("conf/learner/mine.yaml", blocks("extending.md", "yaml")[1])
    write("conf/representation/mine.yaml", "_target_: my_file.Leaky\nwidth: 6")
    write("conf/aux_task/mine.yaml", "_target_: my_file.RewardTask\nlabel: Reward\nwidth: 5")
    write("conf/aux_topology/mine.yaml", "_target_: my_file.LeakyCRAux")
    write("conf/env/mine.yaml", "_target_: my_file.doors\naccuracy: 0.8\nhorizon: 9")
    use_own_folder()
    own = [f"{group}=mine" for group in ("env", "representation", "aux_topology", "aux_task", "learner")]
    common = [*own, *QUIET, *REPLAY, "lanes=3", "window=7", "steps=210", "seed=[0,1]", "measures=true"]
    whole, resumed = job(*common, "output_dir=whole"), job(*common, "output_dir=resumed")
    assert (whole.env, whole.method) == ("Doors", "Leaky-LeakyCRAux-Reward-Praise")
    cohort = Cohort(resumed, [0, 1], "cpu")
    for _ in range(4):
        cohort.update()
    resumed.folder.mkdir(parents=True)
    cohort.save_checkpoints()
    train(whole), train(resumed)
    np.testing.assert_equal(numbers(whole.run(1)), numbers(resumed.run(1)))
    assert crax.load_results("whole").iloc[-1][["aux_loss", "rl_loss", "hidden_r2_aux"]].notna().all()
    assert len(crax.load_agent("whole", seed=0, trust_code=True).evaluate(5)) == 5


def test_the_tutorial():
    for name, text in re.findall(
        r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL
    ):
        write(name, text.replace("600000", "512").replace("range(8)", "range(1)"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for script in blocks("tutorial.md", "sh"):
        command = ["sh", "-ec", script.replace("600000", "512").replace("range(8)", "range(1)")]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
        assert done.returncode == 0, done.stderr
        assert list(pd.read_csv("study/report/summary.csv")["method"]) == ["GRU-CRAux", "GRU-CRAux-Reward"]
        assert Path("study/report/index.html").read_text().count('"episode":') == 2
    assert done.stderr.count("1 of 1 runs have already ended") == 2

    write("reward_task.py", Path("reward_task.py").read_text() + "# edited")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.path", [*sys.path])
        edited = page_data(analyse([Path("study")]), trust_code=True)["conditions"][1]
    assert edited["agent"] == {"absent": "Its aux_task has been edited since."}


def test_own_files_beat_tuned_values_and_are_never_passed_over():
    write("conf/optimizer/slow.yaml", "defaults: [adam]\nlr: 1.0e-5")
    assert job("env=shopping", "optimizer=slow").config["optimizer"]["lr"] == 1e-5
    write("conf/search/mine.yaml", "space: {optimizer: {lr: [0.1, 0.2]}}")
    assert list(compose(["env=shopping", "search=mine"], "tune").search.space) == ["optimizer"]
    write("conf/representation/lstm.yaml", "_target_: mine.LSTM")
    with pytest.raises(CraxError, match=r"lstm\.yaml has the name of one of crax's own options"):
        crax.train(representation="lstm")


def test_train_works_inside_a_hydra_program():
    with hydra.initialize_config_dir(str(Path.cwd()), version_base="1.3"):
        with pytest.raises(CraxError, match="one job, not a sweep"):
            crax.train("+experiment=paper")
        assert hydra.compose(overrides=["+mine=1"]) == {"mine": 1}


def test_common_mistakes_are_named():
    class Cudnn(crax.Encoder):
        def __init__(self, spec):
            super().__init__(4)
            self.gru = nn.GRU(6, 4)

    class Forgetful(crax.Encoder):
        def __init__(self, spec):
            super().__init__(4)

        def forward(self, token, state):
            return state

    population, window = Population([0], 3), trainer(*SMALL, seeds=[0]).rollout.collect()
    with pytest.raises(CraxError, match=r"Cudnn uses nn\.GRU"):
        Cudnn.for_population(population, SPEC)
    encoder = Forgetful.for_population(population, Spec(4, (15,), 0, None, 0.9))
    with pytest.raises(CraxError, match=r"Forgetful\.forward must return φ"):
        encoder.unroll(encoder.blank(3), window.token, window.first)
    with pytest.raises(CraxError, match="Did you mean 'steps'"):
        crax.train(stpes=100)
    write("conf/aux_task/mine.yaml", "_target_: mine.Task\n\twidth: 3")
    with pytest.raises(CraxError, match=r'^not valid YAML: .*mine\.yaml", line 2, column 1$'):
        crax.train(aux_task="mine")
