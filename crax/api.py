"""Training from Python, as the command line does it."""

from copy import deepcopy
from typing import Any

import pandas as pd
from hydra.core.hydra_config import HydraConfig
from omegaconf import open_dict

from crax.config.classes import as_options, passed, written
from crax.config.compose import compose, use_own_folder
from crax.config.constants import check_constants
from crax.config.job import make_job
from crax.config.mistakes import CONFIG_ERRORS, check_overrides, explain
from crax.errors import CraxError, require
from crax.execution.runner import run_single
from crax.storage.job import Job
from crax.storage.results import read_runs


def train(*overrides: str, **keys: Any) -> pd.DataFrame:
    """Trains one job, or resumes it, and returns its runs as `load_results` would.

    Overrides are written as on the command line. Those with a plain name may be keywords instead:
    `train("optimizer.lr=0.002", env="shopping", seed=range(8))`. A group also takes a class of your
    own, from anywhere: `train("aux_task.width=32", aux_task=MyTask)`.
    """
    job = job_of(*overrides, **keys)
    check_constants(name for modules in job.modules.values() for name in modules)
    errors = run_single(job).errors
    require(not errors, f"{job.title}: {'; '.join(errors)}\n  log: {job.log}")
    return read_runs([job.run(seed) for seed in job.seeds])[1]


def job_of(*overrides: str, **keys: Any) -> Job:
    classes = {group: value for group, value in keys.items() if callable(value)}
    texts = [*overrides, *(f"{key}={written(value)}" for key, value in keys.items() if key not in classes)]
    check_overrides(texts)
    use_own_folder()
    outer = HydraConfig.instance().cfg  # the caller may be a Hydra program
    try:
        with as_options(classes, texts) as choices:
            cfg = compose([*choices, *texts], with_hydra=True)
        HydraConfig.instance().set_config(deepcopy(cfg))
        with open_dict(cfg):
            require(not cfg.pop("hydra").sweeper.params, "crax.train runs one job, not a sweep. Use a loop")
        return make_job(cfg, passed(cfg, [*classes.values()]))
    except CONFIG_ERRORS as error:
        raise CraxError(explain(error)) from None
    finally:
        HydraConfig.instance().cfg = outer
