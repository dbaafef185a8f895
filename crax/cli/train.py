"""crax: train one job, or a sweep of them."""

import os
import sys
from pathlib import Path

from crax.cli.errors import plain_errors
from crax.study import signals


def main() -> None:
    sys.path.append(str(Path.cwd()))  # for a _target_ in the user's own folder
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors instead of printing them
    with plain_errors("crax"):
        signals.raise_at_once()
        with signals.deferred():  # these take a second, and an import may swallow an exception
            import hydra

            from crax.cli.help import help_text
            from crax.cli.single import single
            from crax.config.compose import CONF, check_overrides
        check_overrides(sys.argv[1:])
        if {"--help", "-h"} & set(sys.argv):
            print(help_text(sys.argv[1:]))
        else:
            hydra.main(str(CONF), "config", version_base="1.3")(single)()
