"""Training from Python, as the command line does it."""

import os
from copy import deepcopy
from typing import Any

import pandas as pd
from hydra.core.hydra_config import HydraConfig
from omegaconf import open_dict

from crax.config.compose import compose, quoted, use_own_folder
from crax.config.job import make_job
from crax.config.mistakes import CONFIG_ERRORS, check_overrides, explain
from crax.errors import CraxError, require
from crax.execution.runner import run_single
from crax.storage.results import read_runs


def train(*overrides: str, **keys: Any) -> pd.DataFrame:
    """Trains one job, or resumes it, and returns its runs as `load_results` would.

    Overrides are written as on the command line. Those with a plain name may be keywords instead:
    `train("optimizer.lr=0.002", env="shopping", seed=range(8))`.
    """
    texts = [*overrides, *(f"{key}={_written(value)}" for key, value in keys.items())]
    check_overrides(texts)
    use_own_folder()
    outer = HydraConfig.instance().cfg  # the caller may be a Hydra program
    try:
        cfg = compose(texts, with_hydra=True)
        HydraConfig.instance().set_config(deepcopy(cfg))
        with open_dict(cfg):
            require(not cfg.pop("hydra").sweeper.params, "crax.train runs one job, not a sweep. Use a loop")
        job = make_job(cfg)
    except CONFIG_ERRORS as error:
        raise CraxError(explain(error)) from None
    finally:
        HydraConfig.instance().cfg = outer
    errors = run_single(job).errors
    require(not errors, f"{job.title}: {'; '.join(errors)}\n  log: {job.log}")
    return read_runs([job.run(seed) for seed in job.seeds])[1]


def _written(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return str(value) if str(value).isidentifier() else quoted(str(value))
    if isinstance(value, range | list | tuple):
        return f"[{','.join(map(_written, value))}]"
    return "null" if value is None else str(value)
