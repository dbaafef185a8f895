"""crax-runs: list a study's runs, or remove some. Imports are lazy, to keep --help quick."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

lazy import pandas as pd

from crax.cli.errors import plain_errors
from crax.cli.selection import folders_and_filters, parser_of_runs
from crax.errors import CraxError, require
lazy from crax.storage import removal
lazy from crax.storage.listing import counted, listing
lazy from crax.storage.results import read_runs
lazy from crax.storage.store import Run, find_runs


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_intermixed_args(argv)
    with plain_errors("crax-runs", resumes=False):
        folders, filters = folders_and_filters(options.chosen)
        runs, points = read_runs(find_runs(*folders), filters)
        print(listing(runs, points, options.seeds), flush=True)
        if options.remove:
            _remove(runs, folders, options.yes)


def _remove(runs: pd.DataFrame, studies: list[Path], agreed: bool) -> None:
    folders = runs["folder"].unique()
    busy = ", ".join(str(folder) for folder in folders if removal.in_training(folder))
    require(not busy, f"nothing was removed, as a command is training in {busy}. Stop it, or choose others")
    for folder in folders:
        if removal.lies_outside(folder, studies):
            print(f"A link leads out of the study. Runs would be removed from {folder.resolve()}")
    if not agreed:
        require(sys.stdin.isatty(), "nothing was removed, as there is no terminal to ask on. Add --yes")
        with suppress(EOFError):
            agreed = input(f"Remove {counted(len(runs))} for good? [y/N] ").strip().lower() in ("y", "yes")
        require(agreed, "nothing was removed")

    removed = set()
    for folder, own in runs.groupby("folder"):
        if not removal.in_training(folder):
            for row in own.itertuples():
                if removal.remove(run := Run.of(folder, row.seed), row.status, row.reached):
                    removed.add((run.key, run.path.name))
            removal.clear_if_empty(folder)
    print(f"Removed {counted(len(removed))}.")
    for study in studies:
        with suppress(CraxError):  # it may be empty now
            for folder in {
                run.path.parent for run in find_runs(study) if (run.key, run.path.name) in removed
            }:
                print(f"Copies of some of them remain in {folder}")
    require(len(removed) == len(runs), f"kept {counted(len(runs) - len(removed))}, as training went on there")


def _parser() -> argparse.ArgumentParser:
    parser = parser_of_runs("crax-runs", "List the runs of a study, or remove some.")
    add = parser.add_argument
    add("--seeds", action="store_true", help="give each seed a row of its own")
    add("--remove", action="store_true", help="delete the listed runs, after asking")
    add("--yes", action="store_true", help="with --remove: do not ask")
    return parser


if __name__ == "__main__":
    main()
