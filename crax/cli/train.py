"""crax trains one job or a sweep of them, and crax-tune searches their settings."""

import os
import sys

from crax.cli.errors import plain_errors
from crax.system import signals
from crax.system.imports import lasting

# As overrides, so that they also replace those of an experiment, whose seeds and folder are for reporting.
TUNING = [f"seed={list(range(1000, 1008))}", "output_dir=multirun_outputs/tuning"]


def main() -> None:
    _start("crax", "config")


def tune() -> None:
    first = next(
        (n for n, text in enumerate(sys.argv) if n and "=" in text and text[0] != "-"), len(sys.argv)
    )
    sys.argv[first:first] = TUNING  # Hydra wants all overrides side by side
    _start("crax-tune", "tune")


def _start(command: str, config: str) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors instead of printing them
    with plain_errors(command):
        signals.raise_at_once()
        with signals.deferred(), lasting():  # these take a second, and an import may swallow an exception
            import hydra

            from crax.cli.help import help_text
            from crax.cli.sweep import single
            from crax.config.compose import CONF, own_conf, use_own_folder
            from crax.config.mistakes import check_flags, check_overrides
        check_overrides(sys.argv[1:])
        use_own_folder()
        if {"--help", "-h"} & set(sys.argv):
            print(help_text(sys.argv[1:], config))
        else:
            check_flags(sys.argv[1:])
            # First, so that a --config-dir of the user's replaces it.
            sys.argv[1:1] = [f"--config-dir={folder}" for folder in own_conf()]
            hydra.main(str(CONF), config, version_base="1.3")(single)()
