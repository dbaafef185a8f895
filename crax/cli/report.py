"""crax-report: figures and tables from stored runs. Imports are late, to keep --help quick."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from crax.cli.errors import plain_errors
from crax.cli.selection import folders_and_filters, parser_of_runs
from crax.system.imports import lasting


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_intermixed_args(argv)
    with plain_errors("crax-report"):
        with lasting():
            from crax.report import analyse, save
            from crax.report.paper import inches
            from crax.report.wording import printed

        folders, filters = folders_and_filters(options.chosen)
        width = None if options.width is None else inches(options.width)
        ends = dict(options.floor), dict(options.ceiling)
        report = analyse(folders, options.metric, filters, dict(options.label), *ends)
        out = save(report, options.output, options.trust_code, width)
        print(f"{printed(report)}\n\nThe figures and tables are in {out}. Start with {out / 'index.html'}")


def _score(text: str) -> tuple[str, float]:
    problem, _, score = text.rpartition("=")
    try:
        return problem, float(score)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"write PROBLEM=SCORE, such as CartPole-v1=500, not {text}"
        ) from None


def _parser() -> argparse.ArgumentParser:
    parser = parser_of_runs(
        "crax-report",
        "Draw the learning curves of finished or running studies, and tabulate their statistics.\n"
        "Methods and problems are shown in the order in which a filter lists them.",
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, help="the folder to write in (default: report/ in the first DIR)")
    add("--metric", help="what to report (default: discounted_return on finite POMDPs, otherwise return)")
    add("--width", help="draw figures for a paper at exactly this width, such as 3.25in, 8.5cm or 234pt")
    add(
        "--label",
        nargs=2,
        metavar=("NAME", "LABEL"),
        action="append",
        default=[],
        help="show a method, a variant or a problem under your own label",
    )
    for end, value in ("floor", 0), ("ceiling", 1):
        add(
            f"--{end}",
            metavar="PROBLEM=SCORE",
            type=_score,
            action="append",
            default=[],
            help=f"the score that is normalised to {value}",
        )
    add("--trust-code", action="store_true", help="import the runs' own components, to show their agents")
    return parser
