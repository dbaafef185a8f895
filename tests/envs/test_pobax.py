"""The values of simple policies, from the rules. experiments/check_pobax.py compares with pobax itself."""

from functools import cache

import numpy as np
import pytest
import torch
from helpers import job, trainer

from crax.config.components import load_problem
from crax.envs.simulator.batch import SimulatorEnvironment
from crax.errors import CraxError
from crax.ops.checked import fast_paths
from crax.population import Population
from crax.storage.scores import headline


@cache
def problem(*overrides):
    return load_problem(job(*overrides).config["env"])


def environment(*overrides, lanes, seeds=(0,)):
    env = SimulatorEnvironment(Population(seeds, lanes), problem(*overrides))
    env.reset()
    return env


def step(env, action):
    env.step(torch.tensor(np.broadcast_to(action, env.lanes.shape)), env.out)
    return env.out.reward[0].numpy().copy()


def returns(env, policy, discount):
    """Of each lane's first episode."""
    total, playing = np.zeros(env.lanes.shape[1]), np.ones(env.lanes.shape[1], bool)
    for time in range(env.horizon):
        total += playing * discount**time * step(env, policy(time))
        playing &= ~env.out.done[0].numpy()
        if not playing.any():
            return total
    raise AssertionError("an episode outlasted its limit")


def test_the_t_maze_pays_for_remembering_its_first_observation():
    with fast_paths(False):
        env = environment("env=pobax_t_maze", lanes=20)
        cue = env.lanes["observation"]["view"][0].copy()
        assert set(cue) == {0, 1}
        values = returns(env, lambda time: 2 if time < 11 else cue, env.spec.discount)
        assert values == pytest.approx(3.581, abs=5e-4)
        for _ in range(10):
            step(env, 2)
            assert (env.lanes["observation"]["view"] == 0).all()
        assert set(returns(env, lambda time: 2 if time < 3 else 0, 1).round(3)) == {-0.1, 4}


@pytest.mark.parametrize(("size", "lanes", "value"), [(11, 20_000, 9.56), (15, 80, 9.38)])
def test_walking_east_in_rock_sample(size, lanes, value):
    keys = [] if size == 11 else [f"env.size={size}", f"env.rocks={size}"]
    with fast_paths(size == 11):  # one compilation is enough
        env = environment("env=pobax_rock_sample", *keys, lanes=lanes)
        values = returns(env, lambda time: 1, env.spec.discount)
    assert np.unique(values).mean() == pytest.approx(value, abs=0.005)
    assert values.mean() == pytest.approx(value, abs=0.005 + 1.5 / lanes**0.5)


def test_rocks_are_read_and_sampled():
    env = environment("env=pobax_rock_sample", lanes=20_000)
    state = env.lanes["state"][0]
    good, row, column = (state[name][:, 6].copy() for name in ("good", "rock_row", "rock_column"))
    assert good.mean() == pytest.approx(0.5, abs=0.02)
    chance = (1 + 0.5 ** (np.hypot(state["row"] - row, state["column"] - column) / 20)) / 2
    step(env, 5 + 6)
    right = env.lanes["observation"]["reading"][0] == 13 + good
    for chosen in (chance > np.median(chance), chance <= np.median(chance)):
        assert right[chosen].mean() == pytest.approx(chance[chosen].mean(), abs=0.012)
    on_a_rock = (state["row"] == state["rock_row"].T) & (state["column"] == state["rock_column"].T)
    expected = (on_a_rock * (20 * state["good"].T - 10)).sum(0)
    assert set(expected) == {-10, 0, 10}
    assert (step(env, 4) == expected).all()
    assert (step(env, 4) == -10 * on_a_rock.any(0)).all()


def test_each_run_has_rocks_of_its_own_outside_the_exit():
    state = environment("env=pobax_rock_sample", lanes=1, seeds=range(200)).lanes["state"][:, 0]
    cells = 11 * state["rock_row"] + state["rock_column"]
    assert all(len(set(own)) == 11 for own in cells)
    assert set(cells.flat) == {cell for cell in range(121) if cell % 11 < 10}
    with pytest.raises(CraxError, match=r"env\.rocks must be from 1 to 6"):
        job("env=pobax_rock_sample", "env.size=3", "env.rocks=7")


def test_shooting_at_random_in_battleship():
    env = environment("env=pobax_battleship", lanes=2000)
    ships, random = env.lanes["state"]["ship"][0].copy(), torch.Generator().manual_seed(0)
    assert (ships.sum(1) == 14).all()
    shots = []

    def policy(time):
        legal = env.out.token.value[0, :, -100:]
        shots.append((legal + torch.rand(legal.shape, generator=random) / 2).argmax(-1).numpy())
        return shots[-1]

    values = returns(env, policy, 1)
    hits = np.take_along_axis(ships, np.transpose(shots), 1).cumsum(1)
    assert (values == 101 - (1 + (hits == 14).argmax(1))).all()
    assert values.mean() == pytest.approx(6.73, abs=0.4)


def test_only_battleship_is_scored_undiscounted():
    names = ("t_maze", "rock_sample", "battleship")
    scores = [headline(job(f"env=pobax_{name}").settings["env"]) for name in names]
    assert scores == ["discounted_return", "discounted_return", "return"]


@pytest.mark.parametrize(
    ("moves", "total"),
    [("EEEG", 1), ("EEEB", 0), ("EEEE", 0), ("EWEG", -2 / 3), ("EEGG", -1 / 3), ("WEEG", -1)],
)
def test_the_passive_t_maze_by_hand(moves, total):
    env = trainer("env=passive_t_maze", "env.size=3", "lanes=1").rollout.env.export()
    for seed in range(4):
        cue = int(env.reset(seed=seed)[0]["view"])
        steps = [env.step({"E": 0, "W": 1, "G": 2 + cue, "B": 3 - cue}[move]) for move in moves]
        assert sum(step[1] for step in steps) == pytest.approx(total)
        assert [step[2] for step in steps] == [False] * 3 + [True]
        assert min(step[0]["view"] for step in steps) >= 2


def test_the_suite_takes_its_own_task_unless_another_is_named():
    for name in ("t_maze", "rock_sample", "battleship"):
        keys = f"env=pobax_{name}", "aux_topology=craux"
        tasks = [job(*keys, *more).config["aux_task"]["name"] for more in ([], ["aux_task=vae"])]
        assert tasks == ["per_action", "vae"]


def test_battleships_mask_limits_the_actions_but_never_reaches_the_encoder():
    built = trainer("env=pobax_battleship", "lanes=2", "window=20", "representation.width=5")
    window, encoder = built.rollout.collect(), built.topology.encoders[0]
    assert all(len({*shots}) == 20 for shots in window.action.squeeze(-1).mT.flatten(0, 1).tolist())
    tokens = window.token._replace(value=window.token.value.clone())
    seen = encoder.unroll(encoder.blank(2), tokens, window.first)
    tokens.value[..., -100:] = 1
    assert not torch.equal(tokens.value, window.token.value)
    assert torch.equal(encoder.unroll(encoder.blank(2), tokens, window.first), seen)
