"""Builds a trainer from a resolved config."""

from collections.abc import Callable, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from crax.config.components import factory, load_problem
from crax.envs.base import Environment, Spec
from crax.envs.finite import FiniteEnvironment
from crax.envs.pomdp import POMDP
from crax.learners.base import ActorCritic
from crax.ops.checked import fast_paths
from crax.population import Population
from crax.representations.base import Representation
from crax.representations.without_mask import WithoutMask
from crax.topologies import Topology
from crax.training.replay import Replay
from crax.training.rollout import Rollout
from crax.training.trainer import Trainer


def build(config: dict[str, Any], seeds: Sequence[int], device: str = "cpu", problem: Any = None) -> Trainer:
    """The `fast_paths` key holds while it is built and while it updates, and for nothing else."""
    as_configured = partial(fast_paths, config["fast_paths"])
    with as_configured():
        population = Population(seeds, config["lanes"], device, env_workers=config["env_workers"])
        trainer = _build(config, population, problem or load_problem(config["env"]))
    trainer.update = as_configured()(trainer.update)  # type: ignore[method-assign]
    return trainer


def _build(config: dict[str, Any], population: Population, problem: Any) -> Trainer:
    env = build_env(config, problem, population)
    topology, learner = build_networks(config, population, env.spec)
    parts = topology.encoders, learner.actor, config["window"]
    rollout = Rollout(
        population,
        env,
        *parts,
        with_state=learner.critic.reads_state,
        with_traces=learner.eligibility_traces,
        with_clock=learner.critic.reads_clock,
        with_passes=True,
    )

    make_optimizer = factory(config["optimizer"], without=("aux_lr",))
    aux_lr = np.multiply(
        config["optimizer"]["aux_lr"], topology.task.lr_factor if topology.task else 1
    ).tolist()
    replays = config["replay"]["updates"] and topology.aux_parameters()
    return Trainer(
        topology,
        learner,
        rollout,
        make_optimizer,
        partial(make_optimizer, lr=aux_lr),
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
    def make_encoder(kind: Callable[[Population, Spec], Representation] | None = None) -> Representation:
        make_memory = partial(kind or factory(config["representation"]), population)

        def make_reader(seen: Spec) -> Representation:
            return factory(config["embedding"], population, seen, make_memory)()

        return WithoutMask(spec, make_reader) if spec.masked and not spec.shows_mask else make_reader(spec)

    make_task = factory(config["aux_task"], population, spec)
    topology = factory(config["aux_topology"])(make_encoder, make_task)
    sizes = [encoder.size for encoder in topology.encoders]
    learner = factory(config["learner"], population, spec)(sizes, make_critic=factory(config["critic"]))
    if topology.task:
        topology.task.attach(topology.encoders[-1])
        learner.actor = topology.task.inform(learner.actor)
    return topology, learner
