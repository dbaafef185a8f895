"""Loading a trained agent, stepping it and evaluating it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from helpers import job
from studies import home, train  # noqa: F401

import crax
from crax.envs.shopping import shopping
from crax.errors import CraxError
from crax.planning import random_policy, repeated_actions

STORED = Path(__file__).parents[1] / "stored" / "0.1.0"


def trained(*overrides):
    study = job("output_dir=study", *overrides)
    assert not train(study)
    return study


def play(agent, seed, greedy):
    env, rewards, over = agent.make_env(), [], False
    observation, _ = env.reset(seed=seed)
    agent.reset()
    while not over:
        observation, reward, terminated, truncated, _ = env.step(agent.act(observation, greedy))
        rewards.append(reward)
        over = terminated or truncated
    return rewards


@pytest.mark.parametrize("method", ["gru_craux", "true_belief"])
def test_a_trained_agent_plays_the_optimal_episode(method):
    trained("env.size=1", f"+method={method}", "steps=256000")  # it explores for half of that
    agent = crax.load_agent("study")
    # Two steps to the priest, four from there to heaven, and one to leave.
    assert all(play(agent, seed, greedy=True) == [0] * 6 + [1] for seed in range(6))
    episodes = agent.evaluate(300, greedy=True)
    assert episodes.to_numpy() == pytest.approx(np.tile([1, 0.99**6, 7], (300, 1)))


def test_evaluation_gives_the_exact_values_of_blind_policies():
    trained("env=shopping", "env.size=2", "steps=100")
    agent, model = crax.load_agent("study"), shopping(2)
    agent.learner.actor.output.data.zero_()
    agent.learner.actor.output_bias.data.zero_()
    episodes = agent.evaluate(3000, seed=1)
    assert (abs(episodes.mean() - list(random_policy(model, 100))) < 4 * scipy.stats.sem(episodes)).all()
    assert episodes.equals(agent.evaluate(3000, seed=1))
    assert not episodes.equals(agent.evaluate(3000, seed=2))

    agent.learner.actor.output_bias.data[0, 0] = 0.01
    assert agent.evaluate(5, greedy=True).mean().tolist() == pytest.approx(repeated_actions(model, 100)[0])


def test_a_gymnasium_agent_acts_by_hand_as_it_does_in_evaluation(monkeypatch):
    trained("env=gymnasium", "env.id=CartPole-v1", "steps=5000")
    agent = crax.load_agent("study")
    monkeypatch.setattr("crax.envs.gym.batch.SEEDS", 0)  # so that every reset gets the seed 0
    assert agent.evaluate(1, greedy=True)["episode_length"].item() == len(play(agent, 0, greedy=True))


def test_a_file_agent_needs_only_its_study():
    Path("one.pomdp").write_text(
        "discount: 0.5 values: reward states: 1 actions: 1 observations: 1 "
        "T: * identity O: * uniform R: *:*:*:* 2"
    )
    trained("env=pomdp_file", "env.path=one.pomdp", "env.horizon=3", "steps=100")
    Path("one.pomdp").unlink()
    assert crax.load_agent(Path("study").rename("moved")).evaluate(1).iloc[0].tolist() == [6, 3.5, 3]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({}, r"2 runs .* seed in \[0, 1\]"),
        ({"where": "steps=7"}, "steps=7"),
        ({"method": "GRU"}, "0 runs .*GRU-CRAux"),
    ],
)
def test_a_choice_that_is_not_one_run_is_explained(labels, message):
    with pytest.raises(CraxError, match=message):
        crax.load_agent(STORED, **labels)


@pytest.mark.parametrize("where", [["config"], ["config", "settings"], ["id"]], ids="+".join)
def test_loading_imports_nothing_that_a_record_names(where, monkeypatch):
    Path("trap.py").write_text("open('sprung', 'w')")
    monkeypatch.syspath_prepend(Path.cwd())
    path = next(shutil.copytree(STORED, Path("study")).rglob("seed_0.json"))
    record = json.loads(path.read_text())
    if where == ["id"]:
        record["config"]["env"] = record["settings"]["env"] = {"name": "gymnasium", "id": "trap:Env-v0"}
    else:
        for part in where:
            record[part]["representation"]["_target_"] = "trap.Encoder"
    path.write_text(json.dumps(record))
    if where == ["config"]:
        crax.load_agent(path)
    else:
        with pytest.raises(CraxError, match="trust_code=True"):
            crax.load_agent(path)
    assert not Path("sprung").exists()
