"""The arguments with which crax-runs and crax-report choose runs: folders and filters, in any order."""

import argparse
from collections.abc import Sequence
from pathlib import Path

lazy from crax.storage.filters import is_filter  # pandas is slow to import

FILTERS = """\
filters:
  A run must pass them all. Commas mean "or", != means "none of these", and * stands for any text.
    problem=Shopping-5   'method=GRU*,React-1'   'seed=range(10)'   'status!=failed'
    current=true         optimizer.lr=0.002      'variant=*width=64*'
"""


def parser_of_runs(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        command,
        usage="%(prog)s DIR [DIR ...] [FILTER ...] [options]",
        description=description,
        epilog=FILTERS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("chosen", metavar="DIR", nargs="+", help="the output_dir of a study")
    return parser


def folders_and_filters(words: Sequence[str]) -> tuple[list[Path], list[str]]:
    """A folder's name may hold an equals sign too."""
    filters = [word for word in words if is_filter(word) and not Path(word).is_dir()]
    return [Path(word) for word in words if word not in filters], filters
