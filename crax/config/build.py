"""Builds a trainer from a resolved config."""

from collections.abc import Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

from crax.config.components import factory, load_problem
from crax.envs.base import Environment, Spec
from crax.envs.finite import FiniteEnvironment
from crax.envs.pomdp import POMDP
from crax.learners.base import ActorCritic
from crax.ops.checked import fast_paths
from crax.population import Population
from crax.topologies import Topology
from crax.training.replay import Replay
from crax.training.rollout import Rollout
from crax.training.trainer import Trainer


def build(config: dict[str, Any], seeds: Sequence[int], device: str = "cpu") -> Trainer:
    """The `fast_paths` key holds while it is built and while it updates, and for nothing else."""
    as_configured = partial(fast_paths, config["fast_paths"])
    with as_configured():
        trainer = _build(config, seeds, device)
    trainer.update = as_configured()(trainer.update)  # type: ignore[method-assign]
    return trainer


def _build(config: dict[str, Any], seeds: Sequence[int], device: str) -> Trainer:
    population = Population(seeds, config["lanes"], device)
    env = build_env(config, load_problem(config["env"]), population)
    topology, learner = build_networks(config, population, env.spec)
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


def build_env(config: dict[str, Any], problem: Any, population: Population) -> Environment:
    if isinstance(problem, POMDP):
        return FiniteEnvironment(population, problem, config["env"]["horizon"])
    return resolve_name(problem.environment)(population, problem)


def build_networks(
    config: dict[str, Any], population: Population, spec: Spec
) -> tuple[Topology, ActorCritic]:
    make_encoder, make_task = (
        factory(config[group], population, spec) for group in ("representation", "aux_task")
    )
    topology = factory(config["aux_topology"])(make_encoder, make_task)
    if topology.task:
        topology.task.attach(topology.encoders[-1])
    sizes = [encoder.size for encoder in topology.encoders]
    return topology, factory(config["learner"], population, spec)(sizes)
