"""Draws the ladder: python experiments/ladder.py REPORT_FOLDER FIGURE.png"""

import sys
from pathlib import Path

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from crax.report.figures import theme
from crax.report.looks import PAPER_COLOURS

MARKERS = {"TrueBelief": "s", "GRU": "^", "GRU-RAux": "D", "GRU-CRAux": "o"}


def draw(report: Path, picture: Path) -> None:
    runs = pd.read_csv(report / "normalised.csv")
    runs[["domain", "size"]] = runs["problem"].str.extract(r"^([A-Za-z]+)-(\d+)").astype({1: int})
    domains = runs.groupby("domain", sort=False)
    with theme():
        figure = Figure((3.2 * len(domains), 2.7), layout="constrained")
        for axes, (domain, own) in zip(figure.subplots(1, len(domains), sharey=True), domains, strict=True):
            sns.pointplot(
                own,
                x="size",
                y="normalised",
                hue="method",
                hue_order=[*MARKERS],
                palette=PAPER_COLOURS,
                markers=[*MARKERS.values()],
                errorbar=("se", 2),
                dodge=0.2,
                linewidth=1.2,
                markersize=4,
                legend=axes is figure.axes[0],
                ax=axes,
            )
            axes.set(title=domain, xlabel="Size", ylabel="Share of the optimum")
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
        )
        figure.axes[0].get_legend().remove()
        seeds = runs.groupby(["problem", "method"]).size().min()
        note = f"Mean ± 2 SE of {seeds} seeds' final scores. 0% is the best of random or repeated actions."
        figure.supxlabel(note, size="small", color="0.35")
        figure.savefig(picture, dpi=150)


if __name__ == "__main__":
    draw(*map(Path, sys.argv[1:]))
