"""Complementary representations and auxiliary tasks for partially observable RL."""

from importlib import import_module
from typing import Any

HOMES = {
    "train": "crax.api",
    "load_results": "crax.storage.results",
    "load_agent": "crax.agents.loading",
    "write_report": "crax.report",
    "Encoder": "crax.representations.single_seed",
    "Embedding": "crax.representations.single_seed",
    "ObservationEmbedding": "crax.embeddings.base",
    "Task": "crax.aux_tasks.single_seed",
    "Learner": "crax.learners.single_seed",
    "Simulator": "crax.envs.simulator.problem",
    "Discrete": "crax.envs.simulator.fields",
    "Real": "crax.envs.simulator.fields",
}
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    # On demand, so that `crax --help` does not wait for torch and pandas.
    if name not in HOMES:
        raise AttributeError(f"module 'crax' has no attribute '{name}'")
    return getattr(import_module(HOMES[name]), name)
