"""Gymnasium environments under crax, and crax's POMDPs under Gymnasium."""

import json
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple
from gymnasium.utils.env_checker import check_env
from helpers import QUIET, SMALL, crax, job, trainer
from torch.distributions import Categorical, Normal

from crax.aux_tasks.likelihood import MIN_VARIANCE, OutcomeLikelihood
from crax.config.components import load_problem
from crax.config.compose import compose
from crax.envs.base import Spec, Transition
from crax.envs.gym.batch import GymEnvironment
from crax.envs.gym.problem import GymProblem
from crax.envs.window import Window
from crax.errors import CraxError
from crax.execution.cohort import Cohort
from crax.ops.sparse import Sparse
from crax.planning import random_policy
from crax.population import Population
from crax.storage.store import load_arrays


class Scripted(gymnasium.Env):
    """Shows the observations in turn, pays the step's number, and ends with the last one."""

    def __init__(self, space=None, script=(0, 1, 2), actions=None, terminates=True):
        self.observation_space, self.action_space = space or Discrete(3), actions or Discrete(2)
        self.script, self.terminates, self.taken, self.seeds = script, terminates, [], []

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        self.t = 0
        return self.script[0], {}

    def step(self, action):
        assert action in self.action_space
        self.taken.append(action)
        self.t += 1
        last = self.t == len(self.script) - 1
        return self.script[self.t], self.t, last and self.terminates, last and not self.terminates, {}


class Walk(gymnasium.Env):
    """A noisy walk of random length, which reuses its observation's memory."""

    observation_space = Tuple([Box(-np.inf, np.inf, (3,)), Discrete(2)])
    action_space = Discrete(3)
    unseeded_reward = False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.normal(size=3).astype(np.float32)
        return (self.place, 0), {}

    def step(self, action):
        self.place[action] += self.np_random.normal()
        reward = (np.random.default_rng() if self.unseeded_reward else self.np_random).normal()
        ending = self.np_random.random()
        return (self.place, int(self.place[0] > 0)), reward, ending < 0.05, ending > 0.95, {}


gymnasium.register("Scripted-v0", Scripted)
gymnasium.register("Walk-v0", Walk)
WALK = ["env=gymnasium", "env.id=Walk-v0", "aux_topology=craux", "representation.width=11", *SMALL]


def scripted(seeds=(0,), lanes=1, **kwargs):
    keys = {"joint_actions": True, "standardise": False}
    return GymEnvironment(Population(seeds, lanes), GymProblem("Scripted-v0", 0.9, kwargs, **keys))


def step(env, action):
    def token():
        shape = (*env.shape, env.spec.token_entries)
        return Sparse(torch.zeros(shape, dtype=torch.long), torch.zeros(shape))

    flags = torch.zeros(2, *env.shape, dtype=torch.bool)
    out = Transition(torch.zeros(env.shape), *flags, token(), token())
    env.step(torch.full(env.shape, action), out)
    return out


@pytest.mark.parametrize("terminates", [True, False])
def test_an_episode_ends_with_its_true_outcome_and_the_next_begins_at_once(terminates):
    env = scripted(space=Discrete(3, start=5), script=[6, 5, 7], terminates=terminates)
    # Entries 0 and 1 are the actions, 2 is the start, and 3 to 5 are the observations 5 to 7.
    assert env.reset().index.tolist() == [[[2, 4]]]
    steps = [step(env, action) for action in (1, 0, 0)]
    assert [out.outcome.index[0, 0].tolist() for out in steps] == [[1, 3], [0, 5], [0, 3]]
    assert [out.token.index[0, 0].tolist() for out in steps] == [[1, 3], [2, 4], [0, 3]]
    assert [out.reward.item() for out in steps] == [1, 2, 1]
    assert [out.done.item() for out in steps] == [False, True, False]
    assert [out.terminal.item() for out in steps] == [False, terminates, False]


def test_a_time_limit_bootstraps_from_the_last_observation():
    limit = ["+env.kwargs.script=[0,1,2,0]", "+env.kwargs.max_episode_steps=2"]
    rollout = trainer(
        "env=gymnasium", "env.id=Scripted-v0", "representation=reactive", *limit, *SMALL
    ).rollout
    for _ in range(3):  # windows after the first may be repeats of its kernel calls, which must not skip ours
        window = rollout.collect()
    assert window.done[0, :, 0].tolist() == [False, True] * 3 + [False]
    assert not window.terminal.any()
    assert len(rollout.env.lanes[0].env.unwrapped.taken) == 21

    def observation(token, *_):
        return token.index[..., 1].float() - 3

    following = rollout.next_values(observation(window.token), observation)
    assert following[0, :, 0].tolist() == [1, 2] * 3 + [1]


def test_nested_observations_become_one_token():
    bounded = Box(np.float32([0, -np.inf, -1e6, 2]), np.float32([10, np.inf, 1e6, 2]))
    inner = Tuple([MultiDiscrete([[2], [3]], start=[[0], [-1]]), MultiBinary(2)])
    seen = {"a": np.float32([7.5, -300, 0.5, 2]), "b": (np.array([[1], [-1]]), np.int8([0, 1]))}
    env = scripted(space=Dict(a=bounded, b=inner), script=[seen] * 2)
    assert env.spec == Spec(2, (2, 3, 2, 2), 4, None, 0.9)
    classes = [0, 1] + [1, 0, 0] + [1, 0] + [0, 1]  # noqa: RUF005
    expected = [0, 0, 1, *classes, *np.arcsinh([2, -300, 0.5, 2])]
    np.testing.assert_allclose(env.reset().dense(16)[0, 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        (Discrete(3, start=-1), [-1, 0, 1]),
        (MultiDiscrete([2, 3], start=[1, 0]), [[1, 0], [1, 1], [1, 2], [2, 0], [2, 1], [2, 2]]),
    ],
)
def test_actions_are_numbered_in_order(space, expected):
    env = scripted(actions=space)
    assert env.spec.n_actions == len(expected)
    env.reset()
    for action in range(len(expected)):
        step(env, action)
    assert np.array(env.lanes[0].env.unwrapped.taken).tolist() == expected


def test_every_episode_has_its_own_seed():
    env = scripted(seeds=(0, 1), lanes=3)
    env.reset()
    for _ in range(10):
        step(env, 0)
    assert len({seed for lane in env.lanes for seed in lane.env.unwrapped.seeds} - {None}) == 6 * 6


def test_an_endless_episode_is_cut(monkeypatch):
    monkeypatch.setattr("crax.envs.gym.lane.MAX_EPISODE", 4)
    env = scripted(script=[0] * 100)
    env.reset()
    steps = [step(env, 0) for _ in range(9)]
    assert [n for n, out in enumerate(steps) if out.done] == [3, 7]
    assert not any(out.terminal for out in steps)
    assert env.state_dict()["ragged_actions"].shape == (1, 1)


@pytest.mark.parametrize("value", [3, -1, np.nan])
def test_an_observation_outside_its_space_is_refused(value):
    env = scripted(script=[0, value, 0])
    env.reset()
    with pytest.raises(CraxError, match=f"Scripted-v0 returned an observation with the value {value}"):
        step(env, 0)


@pytest.mark.parametrize(
    ("id", "kwargs", "message"),
    [
        ("CartPol-v1", {}, "Did you mean: `CartPole`"),
        ("no_such_module:Maze-v0", {}, "No module named 'no_such_module'"),
        ("Scripted-v0", {"actions": Text(3)}, "its actions are a Text"),
        ("Scripted-v0", {"colour": 1}, "unexpected keyword argument 'colour'"),
        ("Scripted-v0", {"script": []}, r"IndexError: .*test_gymnasium.py, line \d+"),
        ("Scripted-v0", {"actions": MultiDiscrete([70] * 70)}, "more than 4,096 actions"),
        ("Scripted-v0", {"space": Sequence(Discrete(3))}, "its observations hold a Sequence"),
        ("Scripted-v0", {"space": Box(0, 255, (7056,))}, "7,056 numbers"),
        ("Scripted-v0", {"space": Box(0, 1, (200, 200, 3))}, "its picture is 200 × 200 × 3"),
        ("Scripted-v0", {"space": Box(0, 9, (3,))}, r"has the shape \(\), where its space says \(3,\)"),
        ("Scripted-v0", {"space": Box(0, 9, (2,)), "script": [[1, 2], [1, 2, 3]]}, "does not fit its space"),
        ("Scripted-v0", {"space": Discrete(10**9)}, "over 100,000 classes"),
    ],
)
def test_an_unusable_environment_is_one_clear_error(id, kwargs, message):
    with pytest.raises(CraxError, match=f"^cannot use env.id={id}: .*{message}.*$"):
        GymProblem(id, 0.99, kwargs)


def test_missing_popgym_and_belief_are_explained(monkeypatch):
    with pytest.raises(CraxError, match="needs a finite POMDP's model, and CartPole-v1 has none"):
        job("env=gymnasium", "env.id=CartPole-v1", "representation=belief")
    monkeypatch.setitem(sys.modules, "popgym", None)
    with pytest.raises(CraxError, match="pip install popgym"):
        job("env=gymnasium", "env.id=popgym-RepeatPreviousEasy-v0")


def test_checking_a_popgym_job_imports_no_torch():
    code = (
        "import sys; from crax.config.compose import compose; from crax.config.job import make_job\n"
        "job = make_job(compose(['env=gymnasium', 'env.id=popgym-BattleshipEasy-v0']))\n"
        "print(job.env, 'torch' in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("popgym-BattleshipEasy-v0 False\n", "")


def test_real_parts_are_gaussian_and_rewards_have_no_scale():
    likelihood = OutcomeLikelihood(Population([0, 1, 2], 1), Spec(2, (3,), 1, None, 0.9))
    index = torch.tensor([[0, 5, 6], [1, 3, 6], [1, 4, 6]]).expand(3, 1, 3, 3)
    value = torch.tensor([[1, 1, 0.5], [1, 1, -2], [1, 1, 0]]).expand(3, 1, 3, 3)
    reward = torch.tensor([1e-3, 1e25, 0]).view(3, 1, 1) * torch.tensor([1, 0, -3])
    target = likelihood.target(Window(None, None, Sparse(index, value), reward, None, None))

    reals = torch.stack([value[..., 2], reward.sign().abs() * torch.tensor([0.5, 0, -1.5]).asinh()], dim=-1)
    outputs = torch.randn(3, 1, 3, 7, generator=torch.Generator().manual_seed(0))
    logits, mean, spread = outputs.split([3, 2, 2], dim=-1)
    expected = Normal(mean, (MIN_VARIANCE + spread.exp()).sqrt()).log_prob(reals).sum(-1)
    expected += Categorical(logits=logits).log_prob(torch.tensor([2, 0, 1]))
    torch.testing.assert_close(likelihood.log_prob(outputs, target), expected)


def advance(folder, seeds, updates, resume=False, overrides=WALK):
    """Trains the seeds together, and returns their checkpoints."""
    study = job(*overrides, f"output_dir={folder}")
    study.folder.mkdir(parents=True, exist_ok=True)
    paths = [study.run(seed).checkpoint for seed in seeds]
    cohort = Cohort(study, seeds, "cpu", list(map(load_arrays, paths)) if resume else [])
    for _ in range(updates):
        cohort.update()
    cohort.save_checkpoints()
    return dict(zip(seeds, map(load_arrays, paths), strict=True))


@pytest.mark.parametrize("id", ["Walk-v0", "popgym-NoisyPositionOnlyCartPoleEasy-v0"])
def test_seeds_are_independent_and_resume_exactly_in_any_grouping(tmp_path, id):
    overrides = [*WALK, f"env.id={id}"]
    alone = {seed: advance(tmp_path / "alone", [seed], 9, False, overrides)[seed] for seed in (2, 7)}
    for seeds in ([0, 1, 7, 8, 9], [2, 3]):
        advance(tmp_path / "regrouped", seeds, 4, False, overrides)
    resumed = advance(tmp_path / "regrouped", [2, 7, 9], 5, True, overrides)
    assert len({len(own["trainer.rollout.env.ragged_actions"]) for own in resumed.values()}) > 1
    for seed, checkpoint in alone.items():
        np.testing.assert_equal(resumed[seed], checkpoint)


def test_unseeded_randomness_is_announced_and_never_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(Walk, "unseeded_reward", True)
    with pytest.warns(UserWarning, match="Walk-v0 does not repeat an episode"):
        advance(tmp_path, [0], 2)
        with pytest.raises(CraxError, match="this run cannot be resumed"):
            advance(tmp_path, [0], 1, resume=True)


OWN = """
import gymnasium

class Own(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, 1.5, False, False, {}

gymnasium.register("Own-v0", Own, max_episode_steps=3)
"""


def test_your_own_environment_trains_and_an_edit_makes_a_new_run(tmp_path):
    command = ["env=gymnasium", "env.id=own:Own-v0", "env.discount=0.5", "steps=200", "output_dir=out"]
    for source in (OWN, OWN.replace("1.5", "2")):
        (tmp_path / "own.py").write_text(source)
        result = crax(*command, *SMALL, *QUIET, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    records = [json.loads(path.read_text()) for path in tmp_path.glob("out/runs/*/seed_0.json")]
    results = sorted((record["env"], record["curve"]["discounted_return"][-1]) for record in records)
    assert results == [("Own-v0", 1.5 * 1.75), ("Own-v0", 2 * 1.75)]


# Noisy moves and sights, rewards that depend on both, and one action that ends the episode.
COIN = """
discount: 0.9
values: reward
states: 2
actions: 2
observations: 2
start: 0.9 0.1
T: 0
0.7 0.3
0.1 0.9
T: 1 identity
T: 1 : 1 reset
O: *
0.8 0.2
0.3 0.7
R: * : * : 1 : 0 5
R: 1 : 0 : * : 1 -2
"""


@pytest.fixture
def coin(tmp_path):
    (tmp_path / "coin.pomdp").write_text(COIN)
    return tmp_path / "coin.pomdp"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("id", "option"),
    [
        ("HeavenHell", "heaven_hell"),
        ("Shopping", "shopping"),
        ("RockSample", "rock_sample"),
        ("POMDPFile", "pomdp_file"),
    ],
)
def test_our_pomdps_pass_check_env_with_the_defaults_of_conf(id, option, coin):
    kwargs = {"path": str(coin)} if option == "pomdp_file" else {}
    env = gymnasium.make(f"crax.envs.gym:crax/{id}-v0", **kwargs).unwrapped
    check_env(env)
    config = {**compose([f"env={option}", *(f"env.path={path}" for path in kwargs.values())]).env}
    assert env.horizon == config["horizon"]
    np.testing.assert_array_equal(env.model.reward, load_problem(config).reward)


@pytest.mark.parametrize(
    ("id", "kwargs"),
    [
        ("HeavenHell", {"size": 1}),
        ("Shopping", {"size": 2}),
        ("RockSample", {"size": 2, "rocks": 2, "version": 0}),
        ("POMDPFile", {}),
    ],
)
def test_our_pomdps_give_the_exact_values_of_the_random_policy(id, kwargs, coin):
    env = gymnasium.make(f"crax/{id}-v0", horizon=8, **(kwargs or {"path": str(coin)})).unwrapped
    env.reset(seed=0)
    episodes = []
    for actions in np.random.default_rng(1).integers(env.action_space.n, size=(4000, 9)).tolist():
        assert env.reset()[0] == env.observation_space.n - 1
        rewards = []
        for action in actions:
            _, reward, terminated, truncated, _ = env.step(action)
            rewards.append(reward)
            if terminated or truncated:
                break
        assert terminated != truncated
        episodes.append((sum(rewards), np.polyval(rewards[::-1], env.model.discount), len(rewards)))
    error = np.mean(episodes, axis=0) - random_policy(env.model, 8)
    assert (abs(error) < 4 * np.std(episodes, axis=0) / len(episodes) ** 0.5).all()


def test_an_edited_pomdp_file_behind_gymnasium_is_a_new_run(coin):
    overrides = ["env=gymnasium", "env.id=crax/POMDPFile-v0", f"+env.kwargs.path={coin}"]
    before = job(*overrides).name
    coin.write_text(COIN.replace("-2", "-3"))
    assert job(*overrides).name != before
