"""Masks, continuous actions, pictures, codes, text, wrappers and `info`, with every part of a method."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from helpers import QUIET, REPLAY, SMALL, job, trainer
from studies import home, numbers, train  # noqa: F401

import crax
from crax.embeddings.cnn import CNN
from crax.envs.base import Spec
from crax.envs.gym.actions import actions_of
from crax.envs.gym.batch import GymEnvironment
from crax.envs.gym.observations import rarities
from crax.envs.gym.problem import GymProblem
from crax.errors import CraxError
from crax.execution.announce import announce
from crax.execution.cohort import Cohort
from crax.population import Population

ACTIONS = {
    "choice": Discrete(5, start=2),
    "parts": MultiDiscrete([[2, 3]], start=[[1, -1]]),
    "switches": MultiBinary(3),
    "reals": Box(np.float32([-3, 5]), np.float32([-1, 9])),
}


class Strict(gym.Env):
    """Raises at any action outside its space or its mask. It shows a picture if asked to."""

    def __init__(self, actions="choice", mask="", side=0):
        self.action_space, self.mask, self.side = ACTIONS[actions], mask, side
        picture = {"picture": Box(0, 255, (side, side + 3, 3), np.uint8)} if side else {}
        self.observation_space = Dict(number=Box(-np.inf, np.inf, (2,)), **picture)
        self.sizes = {"choice": [5], "parts": [2, 3], "switches": [2] * 3}.get(actions, [])
        if mask == "method":
            self.action_masks = lambda: np.concatenate(self.legal)

    def show(self):
        self.legal = tuple(
            self.np_random.permutation(n) < self.np_random.integers(1, n + 1) for n in self.sizes
        )
        seen = {"number": self.np_random.normal(size=2)}
        if self.side:
            seen["picture"] = self.np_random.integers(256, size=(self.side, self.side + 3, 3), dtype=np.uint8)
        return seen, {"state": [self.t, 7]} | ({"action_mask": self.legal} if self.mask == "info" else {})

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.show()

    def step(self, action):
        assert action in self.action_space
        if self.mask:
            chosen = np.ravel(action - getattr(self.action_space, "start", 0))
            assert all(legal[n] for legal, n in zip(self.legal, chosen, strict=True)), "illegal"
        self.t += 1
        (seen, info), luck = self.show(), self.np_random.random()
        info |= {"is_success": True, "return": self.t, "note": "text"} if luck < 0.1 else {}
        return seen, float(np.sum(action)), luck < 0.1, luck > 0.9, info


class Shows(gym.Env):
    """Shows one of the given observations at random."""

    action_space = Discrete(2)

    def __init__(self, space, options):
        self.observation_space, self.options = space, options

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.options[0], {}

    def step(self, action):
        return self.options[self.np_random.integers(len(self.options))], 0, False, False, {}


gym.register("Strict-v0", Strict)
gym.register("Shows-v0", Shows)


def strict(**keys):
    own = (f"+env.kwargs.{key}={value}" for key, value in keys.items())
    return ["env=gymnasium", "env.id=Strict-v0", *own, *SMALL, *QUIET, "steps=168", "embedding.channels=2"]


def showing(space, options):
    env = GymEnvironment(
        Population([0], 1), GymProblem("Shows-v0", 0.9, {"space": space, "options": options})
    )
    return env.spec, [[part[0, 0].clone() for part in env.token(0, own)] for own in options]


@pytest.mark.parametrize(
    ("keys", "method", "exact"),
    [
        ({"mask": "method"}, ["aux_topology=craux", *REPLAY, "critic=history_state"], True),
        ({"actions": "parts", "mask": "info"}, ["aux_topology=raux", "aux_task=direct"], True),
        ({"actions": "switches", "mask": "method"}, ["representation=reactive", "learner=ppo"], False),
        ({"actions": "reals"}, ["aux_topology=craux", *REPLAY], True),
        ({"actions": "reals", "side": 17}, ["aux_topology=raux", "aux_task=latent", "learner=ppo"], False),
        ({"mask": "info", "side": 16}, ["representation=lstm", "aux_topology=craux", *REPLAY], False),
        ({"side": 33}, ["representation=reactive", "representation.memory=2", "critic=history_state"], False),
    ],
)
def test_it_trains_resumes_and_loads(keys, method, exact, short_evaluations):
    """With `exact`, a seed's bits do not depend on its neighbours either."""
    whole = job(*strict(**keys), *method, f"seed={[1] if exact else [0, 1]}", "output_dir=whole")
    halves = job(*strict(**keys), *method, "seed=[0,1]", "output_dir=halves")
    announce(halves)
    cohort = Cohort(halves, [0, 1], "cpu")
    before = {
        name: weight.clone() for name, weight in cohort.trainer.named_parameters() if weight.requires_grad
    }
    for _ in range(4):
        cohort.update()
    assert [name for name in before if cohort.trainer.get_parameter(name).equal(before[name])] == []
    cohort.save_checkpoints()
    train(whole), train(halves)
    np.testing.assert_equal(numbers(whole.run(1)), numbers(halves.run(1)))

    agent = crax.load_agent("whole", seed=1, trust_code=True)
    assert len(agent.evaluate(3)) == 3
    env = agent.make_env()
    observation, _ = env.reset(seed=0)
    for step in range(20):
        observation, *_ = env.step(agent.act(observation, greedy=step % 2))


def test_a_mask_is_observed_and_shapes_the_loss():
    built = trainer(*strict(mask="info"), seeds=[0])
    window, logs = built.update()
    legal = window.token.value[..., -5:]
    assert legal.gather(-1, window.action).all() and 0.3 < legal.mean() < 0.9
    assert logs["entropy"].item() == pytest.approx(legal.sum(-1).log().mean().item(), abs=1e-3)
    assert logs["relative_entropy"].item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "keys", [{"mask": "info"}, {"mask": "method", "actions": "parts"}, {"actions": "reals"}]
)
def test_a_diverged_seed_takes_no_illegal_action_and_stops_no_other(keys):
    built = trainer(*strict(**keys))
    built.learner.actor.output_bias.data[0] = torch.nan
    assert built.update()[1]["entropy"].isfinite().tolist() == [False, True]


def test_numbers_in_info_become_curves():
    train(study := job(*strict(), "representation=reactive", "output_dir=study"))
    curve = study.run(0).read()["curve"]
    assert set(curve["is_success"]) == {None, 1} and min(filter(None, curve["info_return"])) >= 1
    assert not {"note", "state"} & curve.keys()


@pytest.mark.parametrize("overrides", [strict(), [*SMALL, "env.horizon=3", "representation=belief"]])
def test_the_state_reaches_the_critic_and_not_the_actor(overrides, backend):
    built = trainer(*overrides, "critic=history_state")
    built.learner.critic.network.output.data.normal_()
    window = built.rollout.collect()
    goes_on, state, following = ~window.done[:, :-1], window.state.index, window.next_state.index
    assert following[:, :-1][goes_on].equal(state[:, 1:][goes_on]) and not following[:, :-1].equal(
        state[:, 1:]
    )

    def outputs(state):
        features, changed = built.rollout.features(weights_changed=True), window._replace(state=state)
        return built.learner.policy(features, changed).outputs, built.learner.value(features, changed)

    (logits, value), (other_logits, other_value) = outputs(window.state), outputs(window.next_state)
    assert logits.equal(other_logits) and not value.equal(other_value)
    state = window.state._replace(value=window.state.value.clone().requires_grad_())
    logits, value = outputs(state)
    assert torch.autograd.grad(logits.sum(), state.value, allow_unused=True) == (None,)
    assert set(torch.autograd.grad(value.sum(), [*built.learner.actor.parameters()], allow_unused=True)) == {
        None
    }


def test_a_cut_episode_bootstraps_from_the_state_that_it_reached():
    rollout = trainer(*SMALL, "env.horizon=3", "critic=history_state").rollout
    window = rollout.collect()

    def state_number(*inputs):
        return inputs[-1].index[..., 0].float()

    following = rollout.next_values(state_number(None, window.state), state_number)
    assert following[~window.terminal].equal(state_number(None, window.next_state)[~window.terminal])


def test_continuous_actions_span_their_bounds():
    space = Box(np.float32([-3, -np.inf, 4, -np.inf]), np.float32([5, 2, np.inf, np.inf]))
    low, middle, high = (actions_of(space, False).decode([x] * 4) for x in (-1, 0, 1))
    assert (low[0], middle[0], high[0], middle[3]) == (-3, 1, 5, 0)
    assert all(own in space and np.isfinite(own).all() for own in (low, middle, high))
    assert (low < middle).all() and (middle < high).all()


@pytest.mark.parametrize(("base", "gap"), [(3e7, 1), (-5e-9, 1e-12), (0, 4e20)])
def test_real_numbers_of_any_size_are_told_apart(base, gap):
    _, tokens = showing(Box(-np.inf, np.inf, (1,), float), [np.array([base + gap * n]) for n in range(3)])
    assert [value[1].item() for _, value in tokens] == pytest.approx(np.arcsinh([-2 / 3, 0, 2 / 3]), abs=1e-3)


def test_every_code_has_its_own_token_in_few_classes():
    spec, tokens = showing(Box(-128, 127, (1,), np.int8), [np.int8([n]) for n in range(-128, 128)])
    assert (
        spec.categories == (16, 16)
        and len({tuple((index * value).tolist()) for index, value in tokens}) == 256
    )


@pytest.mark.parametrize(("shape", "patch"), [((16, 16, 1), (1, 1)), ((40, 19, 3), (3, 2))])
def test_the_cnn_is_three_convolutions(shape, patch):
    cnn, picture = (
        CNN(Spec(2, (), 36 * shape[2], None, 1.0, picture=shape), 3, 5),
        torch.rand(2, shape[2], *shape[:2]),
    )
    rows, columns = (-side % (4 * size) for side, size in zip(shape[:2], patch, strict=True))
    x = torch.nn.functional.pad(picture, (0, columns, 0, rows), "replicate")
    x = x - (0.9 * picture.mean((1, 2, 3), keepdim=True) + 0.05)
    for layer, size in zip(cnn.layers, [patch, (2, 2), (2, 2)], strict=True):
        kernel = layer.gain * layer.weight.unflatten(0, (*size, -1)).permute(3, 2, 0, 1)
        x = torch.nn.functional.conv2d(x, kernel, layer.bias, stride=size).relu()
    seen = []
    cnn.layers[-1].register_forward_hook(lambda _, __, out: seen.append(out))
    cnn(torch.zeros(2, 0), picture)
    torch.testing.assert_close(seen[0], x.movedim(1, -1).flatten(0, 2), rtol=1e-4, atol=1e-5)


def test_a_class_of_a_code_weighs_as_much_as_it_surprises():
    classes = np.array([[0, 0]] * 96 + [[0, 1]] * 3)  # the first digit never changes
    expected = [0, 4, np.log(100 / 97), np.log(100 / 4), 4]
    assert rarities(classes, [2, 3]) == pytest.approx(expected)
    assert rarities(np.arange(160)[:, None] % 16, [16]) == pytest.approx([1] * 16)  # and no more than 1


def test_a_grid_of_codes_is_not_taken_for_a_picture():
    space = Box(0, 255, (19, 19, 3), np.uint8)
    assert showing(space, [np.full(space.shape, 10, np.uint8)])[0].picture is None
    assert showing(space, [np.full(space.shape, 200, np.uint8)])[0].picture == (19, 19, 3)


def test_a_picture_is_held_as_bytes_beside_its_thumbnail():
    picture = np.zeros((2, 48, 60), np.float32)  # stacked frames
    picture[1, :8, 10:15] = 1
    spec, ((_, value, held),) = showing(Box(0, 1, picture.shape), [picture])
    assert spec.picture == (48, 60, 2) and held.equal(torch.tensor(255 * picture).movedim(0, -1).byte())
    assert value[1:].view(6, 6, 2).nonzero().tolist() == [[0, 1, 1]] and value[1:].max() == 1


def test_minigrid_works_as_typed_and_says_once_what_becomes_of_its_mission(capsys):
    overrides = ["env=gymnasium", "env.id=minigrid:MiniGrid-MemoryS7-v0", *SMALL, *QUIET]
    trainer(*overrides, seeds=[0]).update()
    wrapped = job(*overrides, "env.wrappers=[{_target_:gymnasium.wrappers.TimeLimit,max_episode_steps:4}]")
    assert capsys.readouterr().err.count("the text in observation['mission']") == 1
    assert wrapped.key != job(*overrides).key
    assert Cohort(wrapped, [0], "cpu").trainer.update()[0].done[0, 3].all()


def test_an_agent_imports_no_wrapper_unless_it_is_trusted():
    wrappers = "env.wrappers=[{_target_:gymnasium.wrappers.ClipReward,max_reward:0.5}]"
    train(job("env=gymnasium", "env.id=CartPole-v1", wrappers, "steps=100", "output_dir=study", *QUIET))
    with pytest.raises(CraxError, match=r"needs to import gymnasium\.wrappers\.ClipReward"):
        crax.load_agent("study")
    episode = crax.load_agent("study", trust_code=True).evaluate(1).iloc[0]
    assert episode["return"] == episode["episode_length"] / 2


def test_an_embedding_of_your_own_reads_any_observation():
    Path("own_embedding.py").write_text(
        "import crax, torch\n"
        "class Mine(crax.ObservationEmbedding):\n"
        "    def __init__(self, spec):\n"
        "        super().__init__(3)\n"
        "        self.layer = torch.nn.Linear(spec.vector_width, 3)\n"
        "    def forward(self, vector, picture):\n"
        "        return self.layer(vector)\n"
    )
    Path("conf/embedding").mkdir()
    Path("conf/embedding/mine.yaml").write_text("_target_: own_embedding.Mine\nlabel: Mine")
    built = trainer(*SMALL, "embedding=mine", "aux_topology=raux")
    before = (weight := built.topology.encoders[0].stack.module.layer.weight).clone()
    built.update()
    assert not weight.equal(before) and job("embedding=mine").method == "GRU-Mine"
    with pytest.raises(CraxError, match="belief reads the observation itself"):
        job("embedding=mine", "representation=belief")


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ({"reset": lambda self: 0}, "Gym's old interface"),
        ({"reset": lambda self, **_: {"number": np.zeros(2)}}, "Gym's old interface"),
        ({"step": lambda self, _: ({"number": np.zeros(2)}, 0, False, {})}, "Gym's old interface"),
        ({"action_masks": lambda self: [1, 1]}, "its action mask has 2 entries, not 5"),
        ({"action_masks": lambda self: [0] * 5}, "its action mask allows no action"),
    ],
)
def test_a_broken_environment_gets_one_line(patch, message, monkeypatch):
    for name, function in patch.items():
        monkeypatch.setattr(Strict, name, function, raising=False)
    with pytest.raises(CraxError, match=f"^cannot use env.id=Strict-v0: .*{message}.*$"):
        job(*strict())


def test_what_cannot_work_says_what_to_do():
    with pytest.raises(CraxError, match=r"needs the hidden state, .* env\.state_key"):
        job("env=gymnasium", "env.id=CartPole-v1", "critic=history_state")
    spec = GymEnvironment(Population([0], 1), GymProblem("Strict-v0", 0.9, {"actions": "reals"})).spec
    with pytest.raises(CraxError, match="any_actions = True"):
        crax.Learner.for_population(Population([0], 1), spec, [])


@pytest.mark.parametrize("keys", [{"mask": "info"}, {"actions": "parts"}])
def test_replayed_calls_act_as_the_plain_loop_does(keys):
    replayed, plain = (trainer(*strict(**keys), "critic=history_state").rollout for _ in range(2))
    plain._act_quickly = plain._act_quickly.function
    for _ in range(19):
        torch.testing.assert_close(replayed.collect(), plain.collect(), rtol=0, atol=0)
    assert "actions" in keys or replayed._act_quickly.calls


def test_lanes_in_other_processes_give_the_same_training():
    keys = *strict(mask="method", actions="parts"), "critic=history_state", f"env.id={__name__}:Strict-v0"
    shared, alone = trainer(*keys, "env_workers=2"), trainer(*keys)
    for _ in range(3):
        torch.testing.assert_close(shared.update(), alone.update(), rtol=0, atol=0)
    shared.load_state_dict(alone.state_dict())
    torch.testing.assert_close(shared.update(), alone.update(), rtol=0, atol=0)
    env = shared.rollout.env
    assert [share for _, share in env._remotes] == [[3, 4, 5]]
    with pytest.raises(CraxError, match=r"AssertionError.*env_workers=1"):
        env.lanes[-1].env.step(np.array([[9, 9]]))


def test_seeds_embed_pictures_apart_as_they_do_together(monkeypatch):
    built = trainer(*strict(side=17))
    built.rollout.collect()
    weights = [*built.topology.parameters()]

    def results():
        (features,) = built.rollout.features()
        return features, torch.autograd.grad(features.square().sum(), weights)

    apart = results()
    torch.testing.assert_close(apart[0], built.topology.encoders[0].features(built.rollout.stepped[0]))
    monkeypatch.setattr("crax.embeddings.base.Embedded._split", lambda _: [])
    torch.testing.assert_close(apart, results(), rtol=1e-3, atol=1e-4)


def test_a_wrapper_takes_a_shape_from_the_config():
    wrapper = {"_target_": "gymnasium.wrappers.ReshapeObservation"}
    problem = GymProblem("CartPole-v1", 0.9, {}, [wrapper | {"shape": [2, 2]}])
    assert problem.make().observation_space.shape == (2, 2)
    with pytest.raises(CraxError, match=r"missing 1 required positional argument: 'shape'$"):
        GymProblem("CartPole-v1", 0.9, {}, [wrapper])
