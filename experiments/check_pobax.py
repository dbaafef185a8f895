"""Checks crax's pobax_* tasks against the pobax package. Needs `pip install pobax`.

Each step that crax takes is taken again by pobax, from the same state and with the same action. What is drawn
at random cannot be matched so, and there the two are compared by their means.
"""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import jax
import numpy as np
import torch

from crax.config.components import load_problem
from crax.config.compose import compose
from crax.config.job import make_job
from crax.envs.simulator.batch import SimulatorEnvironment
from crax.population import Population

STEPS, DRAWS = 20_000, 50_000
MOST_ERRORS = 4.5  # standard errors between two means, of the several hundred that are compared
KEY, RANDOM = jax.random.PRNGKey(0), np.random.default_rng(0)
POBAX = Path(importlib.util.find_spec("pobax").origin).parent

# Its wheel lacks the module `definitions`, and `pobax.envs` would import every simulator that it supports.
sys.modules["definitions"], sys.modules["pobax.envs"] = ModuleType("definitions"), ModuleType("pobax.envs")
sys.modules["definitions"].ROOT_DIR, sys.modules["pobax.envs"].__path__ = POBAX.parent, [str(POBAX / "envs")]
t_maze, rocks, ships = (
    importlib.import_module(f"pobax.envs.jax.{name}") for name in ("tmaze", "rocksample", "battleship")
)


def ours(*overrides: str, seeds: int = 1, lanes: int = 1) -> SimulatorEnvironment:
    problem = load_problem(make_job(compose(overrides)).config["env"])
    env = SimulatorEnvironment(Population(range(seeds), lanes), problem)
    env.reset()
    return env


def both(env: SimulatorEnvironment, theirs: Any, state_of: Callable[[Any], Any]) -> Iterator[tuple[Any, ...]]:
    """Checks the states, rewards and ends. Yields the action, our observation and info, and their view."""
    game, limits, episodes = env.export(), theirs.default_params, 0
    assert game.action_space.n == theirs.action_space(limits).n
    _, info = game.reset(seed=0)
    for key in jax.random.split(KEY, STEPS):
        action = int(RANDOM.choice(np.flatnonzero(info.get("action_mask", np.ones(game.action_space.n)))))
        view, state, paid, ended, _ = theirs.step_env(key, state_of(info["state"]), action, limits)
        observation, reward, terminal, cut, info = game.step(action)
        assert (terminal, np.float32(reward)) == (bool(ended), np.float32(paid))
        assert terminal or jax.tree.all(jax.tree.map(np.array_equal, state, state_of(info["state"])))
        yield action, observation, info, np.asarray(view)
        if terminal or cut:
            episodes, (_, info) = episodes + 1, game.reset()
    print(f"{env.simulator.name}: {STEPS:,} steps of {episodes} episodes agree")


def alike(what: str, mine: Any, theirs: Any) -> None:
    """Each [draws, ...]."""
    mine, theirs = (np.asarray(own, float).reshape(len(own), -1) for own in (mine, theirs))
    error = np.sqrt(mine.var(0) / len(mine) + theirs.var(0) / len(theirs)).clip(min=1e-12)
    worst = (abs(mine.mean(0) - theirs.mean(0)) / error).max()
    print(f"  {what}: {mine.shape[1]} means, at most {worst:.1f} standard errors apart")
    assert worst < MOST_ERRORS


def starts(theirs: Any, *overrides: str) -> tuple[Any, Any]:
    reset = jax.vmap(lambda key: theirs.reset_env(key, theirs.default_params)[1])
    return ours(*overrides, lanes=DRAWS).lanes[0]["state"], reset(jax.random.split(KEY, DRAWS))


def check_t_maze() -> None:
    env, theirs = ours("env=pobax_t_maze"), t_maze.TMaze(hallway_length=10)
    assert env.horizon == theirs.default_params.max_steps_in_episode
    steps = both(env, theirs, lambda own: t_maze.TMazeState(grid_idx=own["cell"], goal_dir=own["goal"]))
    pairs = {(int(observation["view"]), tuple(view)) for _, observation, _, view in steps}
    assert len(pairs) == len(dict(pairs)) == len({view for _, view in pairs}) == 3
    mine, other = starts(theirs, "env=pobax_t_maze")
    alike("starts", np.c_[mine["cell"], mine["goal"]], np.c_[other.grid_idx, other.goal_dir])


def check_rock_sample(size: int) -> None:
    keys = "env=pobax_rock_sample", f"env.size={size}", f"env.rocks={size}"
    env = ours(*keys)
    theirs = rocks.RockSample(KEY, POBAX / "envs" / "configs" / f"rocksample_{size}_{size}_config.json")
    assert env.horizon == theirs.default_params.max_steps_in_episode
    layout = env.lanes[0, 0]["state"]
    theirs.rock_positions = jax.numpy.stack([layout["rock_row"], layout["rock_column"]], axis=1)

    def state_of(own: Any) -> Any:
        return rocks.RockSampleState(
            position=np.array([own["row"], own["column"]]), rock_morality=own["good"]
        )

    for action, observation, _, view in both(env, theirs, state_of):
        assert [observation["row"], size + observation["column"]] == np.flatnonzero(view[: 2 * size]).tolist()
        checked = [(observation["reading"] - 1) // 2] if observation["reading"] else []
        assert checked == np.flatnonzero(view[2 * size :]).tolist() == [action - 5] * (action >= 5)

    cell, (mine, other) = np.eye(size * size, dtype=bool), starts(theirs, *keys)
    alike("starts", cell[mine["row"] * size + mine["column"]], cell[other.position @ np.array([size, 1])])
    alike("good rocks", mine["good"], other.rock_morality)

    many, rock = ours(*keys, lanes=DRAWS), np.arange(DRAWS) % size
    mine = many.lanes[0]["state"].copy()
    many.step(torch.from_numpy(5 + rock)[None], many.out)
    state = rocks.RockSampleState(position=np.c_[mine["row"], mine["column"]], rock_morality=mine["good"])
    views = jax.vmap(theirs.get_obs)(state, 5 + rock, jax.random.split(KEY, DRAWS))
    readings = many.lanes[0]["observation"]["reading"] % 2 == 0, np.asarray(views[:, 2 * size :].sum(1) > 0)
    distance = np.linalg.norm(state.position - np.asarray(theirs.rock_positions)[rock], axis=1).astype(int)
    for low, high in ((0, 1), (1, 4), (4, 8), (8, 30)):
        chosen = (low <= distance) & (distance < high)
        right = (own[chosen] == mine["good"][np.arange(DRAWS), rock][chosen] for own in readings)
        alike(f"right readings at distances from {low} to {high}", *right)

    mine = ours(*keys, seeds=5000).lanes[:, 0]["state"]
    other = jax.vmap(lambda key: theirs.generate_map(size, size, key))(jax.random.split(KEY, 5000))
    places = mine["rock_row"] * size + mine["rock_column"], np.asarray(other) @ [size, 1]
    assert all(len(set(own)) == size for own in places[0])
    alike("rocks' cells", *(cell[own].sum(1) for own in places))


def check_battleship() -> None:
    theirs = ships.Battleship()

    def state_of(own: Any) -> Any:
        marks = own["shot"] * (1 + own["ship"])
        return ships.BattleShipState(hits_misses=marks.reshape(10, 10), board=own["ship"].reshape(10, 10))

    for _, observation, info, view in both(ours("env=pobax_battleship"), theirs, state_of):
        assert [observation["hit"], *info["action_mask"]] == view.tolist()
    mine, other = starts(theirs, "env=pobax_battleship")
    boards = mine["ship"].reshape(-1, 10, 10), np.asarray(other.board)
    alike("ships' cells", *boards)
    alike("neighbours in a row", *((own[..., 1:] & own[..., :-1]).sum((1, 2)) for own in boards))
    alike("neighbours in a column", *((own[:, 1:] & own[:, :-1]).sum((1, 2)) for own in boards))


if __name__ == "__main__":
    check_t_maze()
    check_rock_sample(11)
    check_rock_sample(15)
    check_battleship()
