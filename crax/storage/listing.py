"""A study's runs as a table for the terminal."""

import math
from contextlib import suppress
from itertools import groupby

import pandas as pd

from crax.storage.order import reading_order
from crax.storage.removal import files_of
from crax.storage.results import CONDITION
from crax.storage.scores import RUN, final_scores, headline
from crax.storage.settings import flatten
from crax.storage.store import FAILED, FINISHED, UNFINISHED, Run
from crax.storage.variants import unequal_settings

_CODE = {True: "current", False: "outdated", None: "unknown"}


def listing(runs: pd.DataFrame, points: pd.DataFrame, each_seed: bool = False) -> str:
    """A table for each problem, with a row for each condition or for each run."""
    metrics = runs["settings"].map(lambda settings: headline(settings["env"]))
    finals = runs[RUN].join(final_scores(points), on=RUN)
    runs = runs.assign(
        metric=metrics,
        score=[finals.at[n, metric] for n, metric in metrics.items()],
        bytes=[_bytes(Run.of(run.folder, run.seed)) for run in runs.itertuples()],
    ).sort_values(["env", "problem", "method", "variant"], key=reading_order)
    parts = []
    for problem, own in runs.groupby("problem", sort=False):
        unequal = [key for key in unequal_settings(own) if key != "steps"]
        groups = own.groupby(RUN if each_seed else CONDITION, sort=False)
        table = _aligned(pd.DataFrame(_row(group, unequal) for _, group in groups))
        parts.append(f"{problem}, scored by its {own['metric'].iloc[0].replace('_', ' ')}\n{table}")
    return "\n\n".join([*parts, f"{counted(len(runs))}, {_size(runs['bytes'].sum())}"])


def counted(runs: int) -> str:
    return f"{runs:,} run" + "s" * (runs != 1)


def spans(seeds: pd.Series) -> str:
    """Such as 0-3,7."""
    rows = [[seed for _, seed in row] for _, row in groupby(enumerate(sorted(seeds)), lambda x: x[1] - x[0])]
    return ",".join(f"{row[0]}-{row[-1]}" if len(row) > 1 else str(row[0]) for row in rows)


def _row(runs: pd.DataFrame, unequal: list[str]) -> dict[str, str]:
    first, scores = runs.iloc[0], runs["score"].dropna()
    others = [f"{key}={value}" for key, value in flatten(first["settings"]) if key in unequal]
    return {
        "Method": first["method"],
        "Seeds": spans(runs["seed"]),
        "Steps": f"{first['steps']:,}",
        "Progress": _progress(runs),
        "Score": _score(scores) + f" (n = {len(scores)})" * (0 < len(scores) < len(runs)),
        "Size": _size(runs["bytes"].sum()),
        "Code": _CODE[first["current"]],
        "Hash": first["key"],
        "Settings": ", ".join(
            part for part in (first["variant"], *(x for x in others if x not in first["variant"])) if part
        ),
    }


def _score(scores: pd.Series) -> str:
    """Four figures, and two standard errors to the same decimals."""
    if scores.empty:
        return "–"
    digits = max(3 - math.floor(math.log10(scores.abs().max() or 1)), 0)
    return f"{scores.mean():z.{digits}f}" + f" ± {2 * scores.sem():.{digits}f}" * (len(scores) > 1)


def _progress(runs: pd.DataFrame) -> str:
    status = runs["status"].value_counts()
    going = runs[runs["status"] == UNFINISHED]
    words = {FINISHED: FINISHED, FAILED: FAILED}
    words[UNFINISHED] = f"at {100 * going['reached'].sum() // max(going['steps'].sum(), 1)}%"
    return ", ".join(f"{status[name]} {text}" for name, text in words.items() if name in status)


def _bytes(run: Run) -> int:
    total = 0
    for file in files_of(run):
        with suppress(FileNotFoundError):  # a run has a checkpoint or an agent
            total += file.stat().st_size
    return total


def _size(size: int) -> str:
    unit, name = next((unit for unit in [(1e9, "GB"), (1e6, "MB")] if size >= unit[0]), (1e3, "kB"))
    return f"{size / unit:.1f} {name}"


def _aligned(table: pd.DataFrame) -> str:
    columns = [[name, *cells] for name, cells in table.items() if cells.ne("").any()]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  ".join(["", *row]).rstrip() for row in zip(*padded, strict=True))
