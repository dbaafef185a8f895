"""crax-report: figures and tables from stored runs. Imports are late, to keep --help quick."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from crax.cli.errors import plain_errors


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_intermixed_args(argv)
    with plain_errors("crax-report"):
        from crax.report import analyse, save
        from crax.report.wording import printed

        report = analyse(options.folders, options.metric)
        out = save(report, options.output, options.trust_code)
        print(f"{printed(report)}\n\nThe figures and tables are in {out}. Start with {out / 'index.html'}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="crax-report",
        description="Draw the learning curves of finished or running studies, and tabulate their statistics.",
    )
    add = parser.add_argument
    add("folders", metavar="DIR", nargs="+", type=Path, help="the output_dir of a study")
    add("-o", "--output", type=Path, help="the folder to write in (default: report/ in the first DIR)")
    add("--metric", help="what to report (default: discounted_return on finite POMDPs, otherwise return)")
    add("--trust-code", action="store_true", help="import the runs' own components, to show their agents")
    return parser
