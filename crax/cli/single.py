"""`crax` without -m: one job, on this machine."""

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from crax.cli.closing import conclude
from crax.cli.errors import plain_errors
from crax.cli.launch import launcher_kind
from crax.config.job import make_job
from crax.errors import require
from crax.execution.runner import run_single


def single(cfg: DictConfig) -> None:
    with plain_errors("crax"):  # here too, or Hydra would print a line of its own first
        require(launcher_kind(HydraConfig.get()) == "Basic", "only a sweep uses a launcher. Add -m")
        conclude([run_single(make_job(cfg))])
