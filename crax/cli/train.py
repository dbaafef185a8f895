"""crax: train one job, or a sweep of them."""

import os
import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from crax.cli.closing import conclude
from crax.cli.errors import plain_errors
from crax.config.compose import CONF, check_overrides
from crax.config.job import make_job
from crax.study.runner import Outcome, announce, choose_device, run_job


def task(cfg: DictConfig) -> Outcome:
    if HydraConfig.get().mode == RunMode.MULTIRUN:
        return run_job(make_job(cfg))  # the sweeper does the rest, once for all its jobs
    with plain_errors("crax"):  # here too, or Hydra would print a line of its own first
        job = make_job(cfg)
        choose_device(job.config["device"])
        announce(job)
        outcome = run_job(job)
        conclude([outcome])
    return outcome


def main() -> None:
    sys.path.append(str(Path.cwd()))  # for a _target_ in the user's own folder
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors instead of printing them
    with plain_errors("crax"):
        check_overrides(sys.argv[1:])
        hydra.main(str(CONF), "config", version_base="1.3")(task)()
