import json
import subprocess
import sys
from dataclasses import replace
from time import monotonic

import numpy as np
import pytest
from conftest import SHARED_POMDPS
from scipy.optimize import linprog

from crax.envs.heaven_hell import heaven_hell
from crax.envs.pomdp import POMDP
from crax.envs.pomdp_file import pomdp_file
from crax.envs.rock_sample import rock_sample
from crax.envs.shopping import shopping
from crax.errors import CraxError
from crax.planning import (
    blocks,
    bounds,
    cache,
    optimum,
    plans,
    random_policy,
    repeated_actions,
    solve,
    solver,
)
from crax.planning.mixture import cheapest_mixture

AMPLE = 60  # seconds, for a solve that ends at its gap long before


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    for variable in "XDG_CACHE_HOME", "HOME":
        monkeypatch.setenv(variable, str(tmp_path))


def random_model(seed, discount):
    rng = np.random.default_rng(seed)
    states, actions, observations = rng.integers(2, 6), 2, 2
    table = rng.random((states * actions, states, observations)) ** 3
    table *= table >= rng.choice([0, 0.5, 1]) * table.max(axis=(1, 2), keepdims=True)
    row, successor, observation = np.nonzero(table)
    return POMDP(
        name=f"random-{seed}",
        n_observations=observations,
        discount=discount,
        start=rng.multinomial(6, np.full(states, 1 / states)) / 6,
        terminal=rng.random((states, actions)) < rng.choice([0, 0.3]),
        offsets=np.searchsorted(row, np.arange(states * actions + 1)),
        successor=successor,
        observation=observation,
        reward=rng.normal(rng.choice([-1, 0, 1]), size=len(row)),
        probability=(table / table.sum(axis=(1, 2), keepdims=True))[row, successor, observation],
    )


def expectimax(model, horizon, choose=np.max):
    """Tries every history. `choose` turns a history's action values into its value."""
    state, action = np.divmod(model.row, model.n_actions)
    reward = np.zeros(model.terminal.shape)
    np.add.at(reward, (state, action), model.probability * model.reward)
    step = np.zeros((model.n_states, model.n_actions, model.n_observations, model.n_states))
    step[state, action, model.observation, model.successor] = (
        model.probability * ~model.terminal[state, action]
    )

    def value(mass, steps):
        q = mass @ reward
        if steps > 1:
            later = value(np.tensordot(mass, step, 1).reshape(-1, model.n_states), steps - 1)
            q += model.discount * later.reshape(*q.shape, -1).sum(axis=-1)
        return choose(q, axis=1)

    return value(model.start[None], horizon)[0]


def public(name):
    return pomdp_file(str(SHARED_POMDPS / "files" / name))


@pytest.mark.parametrize("seed", range(5))
def test_blind_values_equal_brute_force(seed):
    model = random_model(seed, 0.9)
    random = random_policy(model, 6)
    assert random.discounted_return == pytest.approx(expectimax(model, 6, np.mean))
    assert random.total_return == pytest.approx(expectimax(replace(model, discount=1), 6, np.mean))
    counting = replace(model, discount=1, reward=np.ones_like(model.reward))
    assert random.episode_length == pytest.approx(expectimax(counting, 6, np.mean))
    last = repeated_actions(model, 6)[-1]
    assert last.discounted_return == pytest.approx(expectimax(model, 6, lambda q, axis: q[:, -1]))


@pytest.mark.parametrize("seed", range(10))
def test_a_mixture_is_exact_and_as_cheap_as_scipy_finds(seed):
    rng = np.random.default_rng(seed)
    belief, *points = rng.random((50, 8)) * (rng.random((50, 8)) < 0.85)
    points, corner = np.array(points), rng.normal(size=8)
    value = points @ corner + rng.normal(-0.5, 0.5, len(points))
    cost, weight, rest = cheapest_mixture(belief, corner, points, value)
    assert min(weight.min(), rest.min()) >= 0
    np.testing.assert_allclose(weight @ points + rest, belief, atol=1e-12)
    assert cost == pytest.approx(weight @ value + rest @ corner)
    assert cost == pytest.approx(linprog([*value, *corner], A_eq=np.c_[points.T, np.eye(8)], b_eq=belief).fun)


@pytest.mark.parametrize("seed", range(20))
def test_the_solver_agrees_with_brute_force(seed):
    model = random_model(seed, 0.3)
    best, beyond = expectimax(model, 10), 0.3**10 * abs(model.reward).max() / 0.7
    lower, upper = solve(model, AMPLE, 1e-5)
    assert lower - beyond <= best <= upper + beyond
    assert upper - lower <= 1.1e-5 * abs(best)


@pytest.mark.parametrize("discount", [0, 0.6, 0.9, 1])
@pytest.mark.parametrize("seed", range(8))
def test_cut_bounds_hold_the_best_return(seed, discount):
    model = random_model(seed, discount)
    for horizon in 1, 3, 8:
        lower, upper = optimum(model, horizon, 0.05)
        assert lower <= expectimax(model, horizon) <= upper


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [
        (solver, "MAX_SIZE", 300),
        (plans, "MAX_ENTRIES", 20),
        (solver, "CUT_STEPS", 3),
        (blocks, "monotonic", lambda: np.inf),
    ],
)
def test_bounds_stay_valid_at_each_limit(monkeypatch, module, limit, value):
    monkeypatch.setattr(solver, "CUT_WORK", 0)
    monkeypatch.setattr(module, limit, value)
    for seed in range(8):
        model = random_model(seed, 0.8 if seed % 2 else 1)
        lower, upper = optimum(model, 7, 0.05)
        assert lower <= expectimax(model, 7) <= upper


def test_bounds_agree_with_sarsop(expected):
    for name, facts in expected.items():
        if "optimal_discounted_return" in facts:
            (low, high), model = facts["optimal_discounted_return"], public(name)
            closes = low == high
            for time_limit in 1e-4, 0.03, AMPLE if closes else 1:
                lower, upper = solve(model, time_limit)
                assert lower <= high + 1e-4 and upper >= low - 1e-4, (name, time_limit)
            assert not closes or upper - lower <= 0.001 * low, name


def test_rock_sample_closes_to_a_few_percent():
    lower, upper = solve(rock_sample(5, 6, 2), AMPLE, 0.05)
    assert lower <= 18.858 and 18.686 <= upper <= 1.05 * lower
    assert optimum(rock_sample(5, 6, 2), 100, 1e-3) == pytest.approx((lower, upper), abs=0.01)


@pytest.mark.parametrize(("model", "best"), [(heaven_hell(3), 0.99**14), (shopping(5), 3.630040)])
def test_the_cut_does_not_bind_on_short_tasks(model, best):
    assert optimum(model, 100, AMPLE) == pytest.approx((best, best), abs=1e-6)


def test_heaven_is_out_of_reach_in_too_few_steps():
    assert optimum(heaven_hell(3), 14, AMPLE) == pytest.approx((0, 0), abs=1e-9)
    assert optimum(heaven_hell(3), 15, AMPLE) == pytest.approx((0.99**14, 0.99**14))
    assert optimum(replace(heaven_hell(3), discount=1), 100, AMPLE) == pytest.approx((1, 1))


@pytest.mark.parametrize("name", ["tiger.original.pomdp", "cheese.pomdp", "4x3.pomdp", "loadunload.pomdp"])
def test_the_cut_lowers_the_optimum_of_a_task_that_never_ends(expected, name):
    lower, upper = optimum(public(name), 100, AMPLE)
    assert upper < 0.996 * expected[name]["optimal_discounted_return"][0]
    assert upper - lower < 0.002 * lower


def test_degenerate_models():
    model = random_model(0, 0.9)
    assert solve(replace(model, reward=0 * model.reward), AMPLE) == (0, 0)
    one_step = replace(model, terminal=np.ones_like(model.terminal))
    assert solve(one_step, AMPLE) == pytest.approx((expectimax(model, 1),) * 2)
    constant = replace(model, terminal=np.zeros_like(model.terminal), reward=np.ones_like(model.reward))
    assert optimum(constant, 10**9, AMPLE) == pytest.approx((10, 10))


def test_refusals(monkeypatch):
    with pytest.raises(CraxError, match="discount of 1"):
        solve(random_model(0, 1), AMPLE)
    for limit in "MAX_SOLVER_OUTCOMES", "MAX_FAN_OUT":
        with monkeypatch.context() as patch:
            patch.setattr(blocks, limit, 10)
            assert optimum(shopping(2), 100, 1) is None
            with pytest.raises(CraxError, match="Shopping-2 is too large to solve"):
                solve(shopping(2), AMPLE)


def test_a_longer_solve_tightens_a_cut_bound(monkeypatch):
    model = rock_sample(3, 3, 2)
    with monkeypatch.context() as patch:
        patch.setattr(solver, "monotonic", lambda: monotonic() + AMPLE)
        loose = optimum(model, 60, 1)
    assert optimum(model, 60, 1) == loose
    solve(model, AMPLE)
    monkeypatch.delattr(bounds, "_search")
    for horizon in 60, 100:
        lower, upper = optimum(replace(model, name="renamed"), horizon, 1)
        assert upper - lower < 0.002 * lower < loose[1] - loose[0]


def test_each_table_is_in_the_cache_key():
    model = random_model(0, 0.9)
    tables = (
        "start",
        "offsets",
        "successor",
        "observation",
        "reward",
        "probability",
        "discount",
        "n_observations",
    )
    others = [replace(model, **{table: getattr(model, table) + 1}) for table in tables]
    models = [model, replace(model, terminal=~model.terminal), *others]
    assert len({cache.cache_file(model) for model in models}) == len(models)


def test_a_cache_hit_imports_neither_numba_nor_torch():
    found = optimum(heaven_hell(2), 100, AMPLE)
    script = f"""
import sys
from crax.envs.heaven_hell import heaven_hell
from crax.planning import optimum
assert optimum(heaven_hell(2), 100, 1) == {found}
assert not {{"numba", "torch"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def cached(version=cache.VERSION, **changes):
    row = {"horizon": 100, "lower": 7, "upper": 8, "time_limit": 999, "gap": 0} | changes
    return json.dumps({"version": version, "bounds": [row]}).encode()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\0",
        b"[]",
        cached()[:-9],
        cached(version=0),
        cached(lower=9),
        cached(upper=np.inf),
        cached(gap=None),
        cached(horizon="x"),
    ],
)
def test_a_damaged_cache_is_replaced(content):
    model, file = heaven_hell(1), cache.cache_file(heaven_hell(1))
    file.parent.mkdir(parents=True)
    file.write_bytes(content)
    assert optimum(model, 100, AMPLE) == pytest.approx((0.99**6, 0.99**6))
    assert cache.load(file)[100].upper == pytest.approx(0.99**6)


def test_an_unwritable_cache_is_harmless():
    folder = cache.cache_file(heaven_hell(1)).parent
    folder.parent.mkdir(parents=True)
    folder.write_text("a file where the folder should be")
    assert optimum(heaven_hell(1), 100, AMPLE) == pytest.approx((0.99**6, 0.99**6))
