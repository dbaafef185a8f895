"""Complementary representations and auxiliary tasks for partially observable RL."""

from typing import Any

__all__ = ["load_results"]


def __getattr__(name: str) -> Any:
    # On demand, so that `crax --help` and the workers do not wait for pandas.
    if name == "load_results":
        from crax.results import load_results

        return load_results
    raise AttributeError(f"module 'crax' has no attribute '{name}'")
