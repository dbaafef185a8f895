import importlib
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import SMALL, job
from scipy import stats

import crax
from crax import Discrete, Real
from crax.config.build import build
from crax.envs.simulator.batch import SimulatorEnvironment
from crax.envs.simulator.kernel import SimulatorKernel
from crax.errors import CraxError
from crax.ops.checked import fast_paths
from crax.population import Population
from crax.population.tensors import map_tensors

# What `step` does wrong once `state.fault` is set, and what is said of that.
FAULTS = {
    1: "observation.cell is 7, but was declared to be from 0 to 4",
    2: "observation.wind is nan, but was declared to be finite",
    3: "IndexError",
    4: "reward that is NaN",
    5: "not among its `rewards`",
    6: "no action is legal",
    7: "ValueError: it broke",
    8: "state.size is -1, but was declared to be from 0 to 2",
}
PRIZES = np.array([0.25, -3.5, 7])


def gust(rng):
    return math.tanh(rng.normal(0.5, 2))


def ring(max_steps=6):
    """It uses all that a simulator can. Action 0 stays, 1 moves, and 2 takes the prize of a marked cell."""
    cells = 5

    def setup(state, rng):
        state.size = rng.integers(3)
        state.tag = rng.random()

    def reset(state, observation, rng):
        observation.cell = state.cell = rng.integers(1, cells)
        state.marked[state.cell] = 1 + state.marked.sum()

    def step(state, action, observation, rng):
        state.cell = (state.cell + (action == 1)) % cells
        observation.cell = 7 if state.fault == 1 else state.cell
        observation.wind[0] = math.nan if state.fault == 2 else gust(rng)
        observation.wind[1] = rng.uniform(-2, 6)
        state.marked[cells if state.fault == 3 else 0] = 1
        if state.fault == 7:
            raise ValueError("it broke")
        if state.fault == 8:
            state.size = -1
        reward = math.nan if state.fault == 4 else 0.1 if state.fault == 5 else 0
        observation.wind[1] += 0 / (state.fault - 9)
        return PRIZES[state.size] if action == 2 else reward, action == 2

    def legal(state, action):
        return (action < 2 or state.marked[state.cell] == 1) and not (state.fault == 6 and state.marked[0])

    return crax.Simulator(
        "Ring",
        state={
            "tag": Real(0, 1),
            "cell": Discrete(cells),
            "marked": Discrete(2, cells),
            "size": Discrete(3),
            "fault": Discrete(10),
        },
        observation={"wind": Real(-2, 6, 2), "cell": Discrete(cells)},
        actions=3,
        rewards=[0, *PRIZES],
        max_steps=max_steps,
        setup=setup,
        reset=reset,
        step=step,
        legal=legal,
    )


RING = ring()


def environment(seeds=(0, 1), lanes=3, role="", simulator=RING):
    env = SimulatorEnvironment(Population(seeds, lanes, role=role), simulator)
    env.reset()
    return env


def play(env, steps):
    """Everything that follows each step: [seeds, steps, ...]. The actions depend on the tokens alone."""
    kept = []
    for _ in range(steps):
        value = env.out.token.value
        env.step(
            torch.where((value[..., -1] > 0) & (value[..., 2] < -1), 2, (value[..., 3] > -1).long()), env.out
        )
        kept.append(map_tensors(torch.clone, env.out))
    return map_tensors(lambda *parts: torch.stack(parts, 1), *kept)


def assert_same(first, second):
    map_tensors(lambda a, b: torch.testing.assert_close(a, b, rtol=0, atol=0), first, second)


def simple(step, reset=lambda state, observation, rng: None, **keys):
    fields = {"state": {"x": Real()}, "observation": {"x": Real(-1, 1)}, "actions": 2, "max_steps": 5}
    return crax.Simulator("Simple", reset=reset, step=step, **fields | keys)


def test_a_step_by_hand():
    env = environment([4], lanes=1)
    state, out = env.lanes["state"][0, 0], env.out
    state["cell"], state["marked"] = 3, [0, 0, 0, 1, 0]
    size, tag = int(state["size"]), math.asinh((state["tag"] - 0.5) * 8)
    env.step(torch.tensor([[1]]), out)
    wind = np.arcsinh(env.lanes["observation"]["wind"][0, 0] - 2)
    expected = [0, 1, 0, 0, *np.eye(5)[4], *wind, 1, 1, 0]
    assert out.token.dense(env.spec.token_width)[0, 0].tolist() == pytest.approx(expected)
    assert_same(out.outcome, out.token)
    for vector, cell, marked in ((out.state, 3, [0, 0, 0, 1, 0]), (out.next_state, 4, [1, 0, 0, 1, 0])):
        expected = [*np.eye(5)[cell], *np.eye(2)[marked].flat, *np.eye(3)[size], *np.eye(10)[0], tag]
        assert vector.dense(env.spec.state.width)[0, 0].tolist() == pytest.approx(expected)


def test_an_episode_is_cut_or_ends_and_the_next_starts_afresh():
    env = environment([4], lanes=2)
    size = env.lanes["state"]["size"][0, 0]
    for step in range(1, 7):
        env.step(torch.tensor([[0, 2]]), env.out)
        assert env.out.done.tolist() == [[step == 6, True]]
        assert env.out.terminal.tolist() == [[False, True]]
        assert env.out.reward.tolist() == [[0, PRIZES[size]]]
    assert env.out.outcome.index[0, :, 0].tolist() == [0, 2]
    assert env.out.token.index[0, :, 0].tolist() == [3, 3]
    assert (env.lanes["state"]["marked"].sum(-1) == 1).all()
    assert (env.lanes["observation"]["wind"] == 0).all()


def test_plain_python_gives_the_same_numbers():
    compiled = play(environment(), 20)
    assert compiled.terminal.any()
    with fast_paths(False):
        assert_same(play(environment(), 20), compiled)


def test_a_seed_does_not_depend_on_its_neighbours():
    together = play(environment([7, 3, 9]), 20)
    assert_same(play(environment([3]), 20), map_tensors(lambda x: x[1:2], together))
    winds = together.outcome.value[:, 0, :, 3]
    assert len(winds.unique()) == winds.numel()


def test_what_setup_draws_depends_on_the_run_alone():
    def tags(*arguments, **keys):
        env = environment(*arguments, **keys)
        play(env, 10)
        return [set(own) for own in env.lanes["state"]["tag"].tolist()]

    first, second = tags([5, 6])
    assert len(first) == 1
    assert first != second
    assert tags([6], lanes=7, role="greedy") == [second]
    assert tags([0, 1], simulator=RING.of_run(6)) == [second, second]
    assert {
        environment([0], simulator=RING.of_run(6)).export().reset(seed=2)[1]["state"]["tag"].item()
    } == second


def test_rng_draws_from_the_right_distributions():
    env = environment([0], lanes=4000)
    assert stats.chisquare(np.bincount(env.lanes["state"]["cell"][0])[1:]).pvalue > 0.001
    env.step(env.action, env.out)
    gusts, uniform = env.lanes["observation"]["wind"][0].T
    assert stats.kstest(np.arctanh(gusts), stats.norm(0.5, 2).cdf).pvalue > 0.001
    assert stats.kstest(uniform, stats.uniform(-2, 8).cdf).pvalue > 0.001


def test_training_is_replayed_and_resumes_exactly():
    config = job(*SMALL, "representation.width=11", "critic=history_state").config
    first, second = (build(config, [0, 1], problem=RING) for _ in range(2))
    first.update()
    first.update()
    assert first._update_quickly.calls
    second.load_state_dict(first.state_dict())
    for trainer in (first, second):
        trainer.update()
    assert_same([*first.state_dict().values()], [*second.state_dict().values()])

    with torch.no_grad():
        for weight in first.weights:
            weight[0] = math.nan  # a seed that diverges stops no other
    assert_same(*(trainer.update()[0].reward[1] for trainer in (first, second)))

    first.rollout.env.lanes["state"]["fault"] = 1
    with pytest.raises(CraxError, match=FAULTS[1]):
        first.update()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_a_step_gets_one_line(fault, backend):
    env = environment()
    env.lanes["state"]["fault"][1, 2] = fault
    with pytest.raises(CraxError, match=rf"^Ring: .*{FAULTS[fault]}.*\Z") as caught:
        env.step(env.action, env.out)
    if fault in (3, 7):
        assert "test_simulator.py, line" in str(caught.value) or "set fast_paths=false" in str(caught.value)


def test_an_illegal_action_is_never_taken():
    env = environment()
    env.lanes["state"]["marked"] = 0
    env.step(env.action + 2, env.out)
    assert not env.out.done.any()
    assert not env.out.outcome.index[..., 0].any()


def test_compiled_code_does_not_divide_by_zero():
    env = environment()
    env.lanes["state"]["fault"] = 9
    with pytest.raises(CraxError, match="ZeroDivisionError"):
        env.step(env.action, env.out)


def test_the_state_is_checked_at_an_episodes_end_though_no_critic_reads_it():
    env = environment()
    env.lanes["state"]["tag"] = math.nan
    with pytest.raises(CraxError, match=r"state\.tag is nan"):
        env.step(env.action + 2, env.out._replace(state=(), next_state=()))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda state, action, observation, rng: (state.y, False), "no field of name y"),
        (lambda state, action, observation, rng: 1.0, r"step must return \(reward, ended\)"),
        (lambda state, action, observation, rng: (np.random.rand(), False), "np.random.*Draw from rng"),
        (lambda state, action, observation, rng: (len(FAULTS), False), "reads FAULTS, a dict"),
    ],
)
def test_code_that_cannot_run_gets_one_line(step, cause, backend):
    with pytest.raises(CraxError, match=rf"^Simple: .*{cause}.*\Z"):
        env = environment(simulator=simple(step))
        env.step(env.action, env.out)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"state": {"x": 3}}, "state.x must be a crax.Discrete or a crax.Real"),
        ({"observation": {"x": Discrete(2, 0)}}, "observation.x needs a shape"),
        ({"observation": {"x": Real(2, 1)}}, "low < high"),
        ({"actions": 0}, "action must have 1 or more classes"),
        ({"actions": Real()}, "finite low and high"),
        ({"actions": Discrete(2, 3), "legal": lambda state, action: True}, "one count"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"rewards": [0, math.inf]}, "rewards must list finite numbers"),
        ({"reset": lambda state: None}, r"reset must be a plain function of \(state, observation, rng\)"),
    ],
)
def test_a_bad_declaration_is_refused(keys, cause):
    with pytest.raises(CraxError, match=f"^Simple: .*{cause}"):
        simple(lambda state, action, observation, rng: (0, False), **keys)


def test_compiled_code_is_named_by_all_that_it_reads(tmp_path, monkeypatch):
    rules = "import helps\ndef make(pay):\n    return lambda s, a, o, r: (pay * helps.bonus(a), False)\n"
    helps = (
        "import numpy as np\nTABLE = np.array([1, 2])\ndef bonus(a, more=3):\n    return TABLE[a] + more\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def name(pay=2, old="", new=""):
        for module, text in (("helps", helps), ("rules", rules)):
            (tmp_path / f"{module}.py").write_text(text.replace(old, new))
        importlib.invalidate_caches()
        step = importlib.import_module("rules").make(pay)
        del sys.modules["helps"], sys.modules["rules"]
        return SimulatorKernel(simple(step)).compiled.py_func.__name__

    edits = [("[1, 2]", "[1, 5]"), ("more=3", "more=4"), ("+ more", "- more"), ("False", "True")]
    names = [name(), name(pay=3), name(pay=2.0), *(name(2, *edit) for edit in edits)]
    assert len(set(names)) == len(names)
    assert name() == names[0]


@pytest.mark.parametrize(
    ("actions", "action", "taken", "token"),
    [
        (Discrete(3, 2), [2, 1], [2, 1], [0, 0, 1, 0, 1, 0, 0]),
        (Real(10, 30, 2), [-0.5, 1.0], [15, 30], [-0.5, 1, 0]),
    ],
)
def test_an_action_may_have_parts_or_be_continuous(actions, action, taken, token):
    def step(state, action, observation, rng):
        return 100 * action[0] + action[1], True

    with fast_paths(False):
        env = environment([0], lanes=1, simulator=simple(step, actions=actions))
        env.step(torch.tensor([[action]]), env.out)
        game = env.export()
        game.reset()
        assert env.decode(action).tolist() == taken
        assert env.out.reward.item() == game.step(env.decode(action))[1] == 100 * taken[0] + taken[1]
    assert env.out.outcome.dense(env.spec.token_width)[0, 0, :-1].tolist() == token
    assert_same(env.token(action, {"x": 0}), env.out.outcome)
    assert_same(env.token(None, {"x": 0}), env.out.token)


def test_the_export_is_the_same_problem():
    env = environment([3], lanes=1)
    game, action = env.export(), None
    observation, info = game.reset(seed=1)
    for step in range(1, 7):
        assert observation in game.observation_space
        map_tensors(
            torch.testing.assert_close,
            env.token(action, observation, info["action_mask"]),
            game._env.out.token,
        )
        observation, _, terminal, cut, info = game.step(action := 1)
        assert (terminal, cut, info["state"]["cell"]) == (False, step == 6, observation["cell"])
    with fast_paths(False):
        check_env(
            environment(simulator=simple(lambda s, a, o, rng: (rng.random(), False))).export(),
            skip_render_check=True,
        )


def test_checking_a_job_imports_no_compiler():
    program = (
        "import sys; from crax.config.compose import compose; from crax.config.job import make_job;"
        "make_job(compose(['env=pobax_battleship'])); print({'torch', 'numba', 'gymnasium'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
