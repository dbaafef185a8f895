"""Complementary representations and auxiliary tasks for partially observable RL."""

from importlib import import_module
from typing import Any

_HOMES = {"load_agent": "crax.loading", "load_results": "crax.results"}
__all__ = ["load_agent", "load_results"]


def __getattr__(name: str) -> Any:
    # On demand, so that `crax --help` does not wait for torch and pandas.
    if name not in _HOMES:
        raise AttributeError(f"module 'crax' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
