"""The type and range of every key. Their values and meanings are in conf/."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING


def _rule(description: str, holds: Callable[[Any], bool]) -> Any:
    return field(default=MISSING, metadata={"description": description, "holds": holds})


def between(low: float, high: float) -> Any:
    return _rule(f"from {low:,} to {high:,}", lambda value: value is None or low <= value <= high)


def positive() -> Any:
    return _rule("a positive number", lambda value: 0 < value < math.inf)


def not_negative() -> Any:
    return _rule("0 or a positive number", lambda value: 0 <= value < math.inf)


def decay() -> Any:
    return _rule("at least 0 and below 1", lambda value: 0 <= value < 1)


def one_of(*options: str) -> Any:
    return _rule("one of " + ", ".join(options), options.__contains__)


@dataclass
class Component:
    name: str = MISSING
    _target_: str = MISSING


@dataclass
class Labelled(Component):
    label: str = MISSING  # its part of the method's name in results


@dataclass
class Finite(Component):
    horizon: int = between(1, 10**6)


@dataclass
class Sized(Finite):
    size: int = between(1, 1000)


@dataclass
class RockSample(Sized):
    rocks: Any = MISSING
    version: int = between(0, 2)


@dataclass
class POMDPFile(Finite):
    path: str = MISSING


@dataclass
class Gymnasium(Component):
    id: str = MISSING
    discount: float = between(0, 1)
    kwargs: dict[str, Any] = MISSING
    wrappers: list[Any] = MISSING
    state_key: str | None = MISSING
    masks: bool = MISSING
    joint_actions: bool = MISSING
    pictures: bool = MISSING
    integer_codes: bool = MISSING
    standardise: bool = MISSING


@dataclass
class CNN(Component):
    only_pictures = True
    channels: int = between(1, 256)
    width: int = between(1, 4096)


@dataclass
class StateCritic(Labelled):
    needs_state = True


@dataclass
class PobaxTMaze(Finite):
    size: int = between(1, 10**5)
    max_steps: int = between(1, 10**6)


@dataclass
class PobaxRockSample(PobaxTMaze):
    size: int = between(2, 100)
    rocks: int = between(1, 1000)


@dataclass
class PassiveTMaze(Component):
    size: int = between(1, 10**4)


@dataclass
class PobaxBattleship(Component):
    discount: float = between(0, 1)


@dataclass
class Belief(Labelled):
    learned = False
    needs_model = True


@dataclass
class Reactive(Labelled):
    learned = False
    memory: int = between(1, 1000)


@dataclass
class Gated(Labelled):
    width: int = between(1, 4096)
    keep_bias: float = between(0, 100)


@dataclass
class LRU(Labelled):
    width: int = between(1, 4096)
    min_radius: float = between(0.001, 0.99999)
    max_radius: float = between(0.001, 0.99999)
    max_phase: float = positive()
    layer_norm: bool = MISSING
    input_gate: bool = MISSING


@dataclass
class Attention(Labelled):
    width: int = between(1, 4096)
    memory: int = between(1, 1000)
    heads: int = between(1, 64)
    head_width: int = between(1, 256)


@dataclass
class NoAux(Labelled):
    has_task = False
    trains_encoder = False


@dataclass
class Twin(NoAux):
    trains_encoder = True


@dataclass
class RAux(Labelled):
    weight: float = not_negative()


@dataclass
class VAE(Component):
    width: int = between(1, 4096)
    latent: int = between(1, 1024)


@dataclass
class Direct(Labelled):
    width: int = between(1, 4096)


@dataclass
class PerAction(Direct):
    lr_factor: float = positive()


@dataclass
class MultiStep(Direct):
    horizon: int = between(1, 4096)
    stride: int = between(1, 4096)


@dataclass
class Latent(Direct):
    target_rate: float = between(0, 1)
    reward_weight: float = not_negative()


@dataclass
class A2C(Component):
    width: int = between(1, 4096)
    gae_lambda: float = between(0, 1)
    value_weight: float = not_negative()
    entropy_weight: float = not_negative()
    final_entropy_weight: float = not_negative()
    entropy_decay_share: float = between(1e-6, 1)
    barrier_weight: float = not_negative()
    final_barrier_weight: float = not_negative()
    bonus_weight: float = not_negative()
    cooling_steps: float | None = between(1, 10**12)
    final_heat: float | None = between(1e-30, 1)
    optimism: float = not_negative()
    eligibility_traces: bool = MISSING
    critic_clock: bool = MISSING
    reheating: bool = MISSING
    robust_scales: bool = MISSING
    max_discount: float = between(0, 1)
    normalisation_rate: float = between(1e-6, 1)


@dataclass
class PPO(A2C, Labelled):
    epochs: int = between(1, 100)
    clip: float = positive()


@dataclass
class Optimizer(Component):
    lr: float = positive()
    aux_lr: float = positive()
    lookup_lr_factor: float = positive()
    actor_lr_factor: float = positive()
    critic_lr_factor: float = positive()
    final_lr_fraction: float = between(0, 1)
    heat_exponent: float = between(0, 10)
    max_step: float | None = between(1e-6, 1e6)
    max_grad_norm: float = positive()
    eps: float = between(1e-30, 1)


@dataclass
class Adam(Optimizer):
    beta1: float = decay()
    beta2: float = decay()


@dataclass
class AdamW(Adam):
    weight_decay: float = not_negative()


@dataclass
class SOAP(Adam):
    basis_steps: int = between(1, 10**6)


@dataclass
class RMSprop(Optimizer):
    alpha: float = decay()


@dataclass
class Replay:
    updates: int = between(0, 1000)
    capacity: int = between(1, 10**7)
    segments: int = between(1, 4096)
    length: int = between(1, 10**5)


@dataclass
class Wandb:
    mode: str = one_of("auto", "online", "offline", "disabled")
    project: str = _rule(
        r"a name of at most 128 characters, without /\#?%:",
        lambda name: bool(re.fullmatch(r"[^/\\#?%:]{1,128}", name)),
    )
    entity: str | None = MISSING


@dataclass
class Config:
    env: Any = MISSING
    embedding: Any = MISSING
    representation: Any = MISSING
    aux_topology: Any = MISSING
    aux_task: Any = MISSING
    learner: Any = MISSING
    critic: Any = MISSING
    optimizer: Any = MISSING
    tuned: Any = MISSING
    seed: Any = MISSING
    steps: int | float = _rule("a whole number from 100 to 1e12", lambda n: 100 <= n <= 1e12 and n % 1 == 0)
    lanes: int = between(1, 4096)
    window: int = between(1, 4096)
    replay: Replay = field(default_factory=Replay)
    output_dir: str = MISSING
    accept_code: Any = MISSING
    device: str = one_of("auto", "cpu", "cuda")
    fast_paths: bool = MISSING
    workers: int | None = between(1, 1024)
    env_workers: int = between(1, 1024)
    seeds_per_job: int | None = between(1, 10**4)
    checkpoint_seconds: float = not_negative()
    measures: bool = MISSING
    wandb: Wandb = field(default_factory=Wandb)


@dataclass
class Search:
    trials: int = between(1, 4096)
    rounds: list[int] = MISSING
    keep_one_in: int = between(1, 4096)
    space: Any = MISSING


@dataclass
class TuneConfig(Config):
    search: Search = field(default_factory=Search)


OPTIONS: dict[str, dict[str, type]] = {
    "env": {
        "heaven_hell": Sized,
        "shopping": Sized,
        "rock_sample": RockSample,
        "pomdp_file": POMDPFile,
        "gymnasium": Gymnasium,
        "passive_t_maze": PassiveTMaze,
        "pobax_t_maze": PobaxTMaze,
        "pobax_rock_sample": PobaxRockSample,
        "pobax_battleship": PobaxBattleship,
    },
    "embedding": {"cnn": CNN},
    "representation": {
        "belief": Belief,
        "reactive": Reactive,
        "gru": Gated,
        "lstm": Gated,
        "lru": LRU,
        "attention": Attention,
    },
    "aux_topology": {
        "none": NoAux,
        "raux": RAux,
        "craux": Labelled,
        "aux_only": Labelled,
        "twin": Twin,
        "mixed": Gated,
    },
    "aux_task": {
        "vae": VAE,
        "direct": Direct,
        "per_action": PerAction,
        "multi_step": MultiStep,
        "latent": Latent,
    },
    "learner": {"a2c": A2C, "ppo": PPO},
    "critic": {"history": Component, "history_state": StateCritic},
    "optimizer": {"adam": Adam, "adamw": AdamW, "rmsprop": RMSprop, "soap": SOAP},
}


def register() -> None:
    """Schemas get a group of their own, so that Hydra does not list them among the options."""
    store = ConfigStore.instance()
    store.store("schema", Config)
    store.store("tune", TuneConfig, group="schemas")
    for group, options in OPTIONS.items():
        for option, schema in options.items():
            store.store(option, schema, group=f"schemas/{group}")
