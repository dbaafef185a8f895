"""Keeps the small tables of a study in experiments/, and draws the docs' figures from them.

python experiments/results.py keep paper    from multirun_outputs/paper/report/
python experiments/results.py draw
"""

import argparse
from pathlib import Path

import pandas as pd

from crax.metrics.names import is_measure
from crax.report import Report, figures
from crax.report.naming import arranged
from crax.report.optima import TARGET, Optimum
from crax.storage.store import FINISHED

HERE = Path(__file__).parent
TABLES = ("curves", "summary", "comparisons")
TEXT = {"variant": "", "other_variant": "", "missing": "", "note": ""}


def keep(study: str) -> None:
    (HERE / study).mkdir(exist_ok=True)
    for name in TABLES:
        table = pd.read_csv(HERE.parent / "multirun_outputs" / study / "report" / f"{name}.csv")
        if name == "curves":
            table = table[table["metric"].map(lambda name: name.endswith("return") or is_measure(name))]
        table.to_csv(HERE / study / f"{name}.csv", index=False, float_format="%.6g")


def kept(study: str, methods: str = "") -> Report:
    """As much of a report as its figures need, for the methods whose names begin so."""
    tables = (
        pd.read_csv(HERE / study / f"{name}.csv", dtype=dict.fromkeys(TEXT, str)).fillna(TEXT)
        for name in TABLES
    )
    curves, summary, comparisons = (table[table["method"].str.startswith(methods)] for table in tables)
    summary = summary.astype({"steps_to_target": "Int64"})
    summary = arranged(summary.drop(columns=["order", "colour"], errors="ignore"), {})
    # Bounds that lie far apart give no target.
    scales = ((summary.optimum_low - summary.target) / (1 - TARGET)).fillna(
        summary.optimum_high - summary.optimum_low
    )
    optima = {
        row.problem: Optimum(row.optimum_low, row.optimum_high, scale)
        for row, scale in zip(summary.itertuples(), scales, strict=True)
    }
    runs, metrics = summary.assign(status=FINISHED), [*curves["metric"].unique()]
    return Report([], metrics, runs, pd.DataFrame(), curves, summary, comparisons, optima)


def draw(folder: Path) -> None:
    with figures.theme():
        for name, figure in {
            "paper": figures.main_figure(kept("paper")),
            "ablations": figures.main_figure(kept("ablations")),
            "alternatives": figures.main_figure(kept("alternatives")),
            "measures": figures.measures_figure(kept("paper")),
            "belief": figures.measures_figure(kept("paper", "GRU"), ["hidden_r2"]),
        }.items():
            figure.savefig(folder / f"{name}.png", dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["keep", "draw"])
    parser.add_argument("studies", nargs="*")
    options = parser.parse_args()
    if options.action == "keep":
        for study in options.studies:
            keep(study)
    else:
        draw(HERE.parent / "docs")
