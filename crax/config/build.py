"""Builds a trainer from a resolved config."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from crax.config.components import factory, load_problem
from crax.envs.finite import FiniteEnvironment
from crax.envs.pomdp import POMDP
from crax.population import Population
from crax.replay import Replay
from crax.rollout import Rollout
from crax.trainer import Trainer


def build(config: dict[str, Any], seeds: Sequence[int], device: str = "cpu") -> Trainer:
    population = Population(seeds, config["lanes"], device)
    problem = load_problem(config["env"])
    if isinstance(problem, POMDP):
        env = FiniteEnvironment(population, problem, config["env"]["horizon"])
    else:
        env = problem.environment(population)

    make_encoder, make_task = (
        factory(config[group], population, env.spec) for group in ("representation", "aux_task")
    )
    topology = factory(config["aux_topology"])(make_encoder, make_task)
    learner = factory(config["learner"], population, env.spec)(
        [encoder.size for encoder in topology.encoders]
    )
    rollout = Rollout(population, env, topology.encoders, learner.actor, config["window"])

    make_optimizer = factory(config["optimizer"], without=("aux_lr",))
    replays = config["replay"]["updates"] and topology.aux_parameters()
    return Trainer(
        topology,
        learner,
        rollout,
        make_optimizer,
        partial(make_optimizer, lr=config["optimizer"]["aux_lr"]),
        Replay(population, rollout.window, **config["replay"]) if replays else None,
        config["steps"],
    )
