"""Complementary representations and auxiliary tasks for partially observable RL."""

from importlib import import_module
from typing import Any

HOMES = {
    "train": "crax.api",
    "load_results": "crax.results",
    "load_agent": "crax.loading",
    "write_report": "crax.report",
    "Encoder": "crax.representations.plain",
    "Embedding": "crax.representations.plain",
    "Task": "crax.aux_tasks.plain",
    "Learner": "crax.learners.plain",
}
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    # On demand, so that `crax --help` does not wait for torch and pandas.
    if name not in HOMES:
        raise AttributeError(f"module 'crax' has no attribute '{name}'")
    return getattr(import_module(HOMES[name]), name)
