"""crax-publish: show stored studies in Weights & Biases."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from crax.cli.errors import plain_errors
from crax.tracking.destination import AUTO, OFFLINE, ONLINE


def main(argv: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_intermixed_args(argv))
    with plain_errors("crax-publish"):
        from crax.tracking.publish import publish  # late, to keep --help quick

        publish(options.pop("folders"), {key: value for key, value in options.items() if value})


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="crax-publish",
        description="Give W&B a run for each stored seed, and one with the report. It is safe to repeat.",
    )
    add = parser.add_argument
    add("folders", metavar="DIR", nargs="+", type=Path, help="a study's output_dir")
    add("--mode", choices=(AUTO, ONLINE, OFFLINE), default=AUTO, help="auto: online with a key, else offline")
    add("--project", help="default: the wandb.project that the runs were trained with")
    add("--entity", help="default: the wandb.entity that the runs were trained with")
    return parser
