"""Shared by the tests of training."""

import subprocess
import sys
from copy import deepcopy
from functools import cache

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.override_parser.overrides_parser import OverridesParser

from crax.config.build import build
from crax.config.compose import CONF, compose, own_conf
from crax.config.job import make_job

# Odd sizes, and a horizon that cuts episodes inside a window.
SMALL = ["lanes=3", "window=7", "learner.width=10", "aux_task.width=9"]
REPLAY = ["replay.updates=2", "replay.capacity=126", "replay.segments=3", "replay.length=9"]
METHODS = {
    "TrueBelief": ["representation=belief"],
    "React-2": ["representation=reactive", "representation.memory=2"],
    "GRU": ["representation.width=11"],
    "GRU-RAux": ["representation.width=11", "aux_topology=raux", "aux_task.latent=3"],
    "GRU-CRAux": ["representation.width=11", "aux_topology=craux", "aux_task.latent=3"],
}
CRAX = [sys.executable, "-m", "crax"]
QUIET = ["wandb.mode=disabled", "device=cpu", "measures=false"]


@cache
def _composed(choices, own_files):
    """Composing takes longer than most tests, and many share their choice of options."""
    return compose(choices)


def job(*overrides):
    files = (path for folder in own_conf() for path in sorted(folder.rglob("*.yaml")))
    own_files = tuple((path.parts[-2:], path.read_bytes()) for path in files)
    choices, values = [], []
    for own in OverridesParser.create().parse_overrides([*overrides]):
        is_group = any((folder / own.key_or_group).is_dir() for folder in (CONF, *own_conf()))
        (choices if is_group else values).append(own)
    cfg = deepcopy(_composed(tuple(own.input_line for own in choices), own_files))
    ConfigLoaderImpl._apply_overrides_to_config(values, cfg)  # the last step of Hydra's own composing
    return make_job(cfg)


def trainer(*overrides, seeds=(0, 1), device="cpu"):
    return build(job(*overrides).config, seeds, device)


def crax(*arguments, cwd):
    return subprocess.run([*CRAX, *arguments], cwd=cwd, capture_output=True, text=True, timeout=300)
