"""The report's two figures."""

import textwrap
from contextlib import AbstractContextManager

import matplotlib.style
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from crax.report import panels
from crax.report.contents import Report
from crax.report.looks import choose_looks
from crax.report.sheet import Sheet, stretch
from crax.report.wording import FINAL, summary_cells

CURVES_HEIGHT, DIAGNOSTIC_HEIGHT, LINE_HEIGHT = 2.0, 1.15, 0.125  # inches
SCORES_SHARE = 0.62  # of a panel's width. Their values are written in the rest.


def theme() -> AbstractContextManager[None]:
    """Draw and save under this, as some text is only made on saving."""
    own = {
        "text.parse_math": False,  # a $ in a label is a $
        "font.sans-serif": ["DejaVu Sans"],
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "axes.spines.top": False,
        "axes.spines.right": False,
        "xtick.major.size": 0,
        "ytick.major.size": 0,
        "grid.color": "0.92",
        "savefig.bbox": "tight",
    }
    context = sns.plotting_context("paper", font_scale=0.88)
    return matplotlib.style.context(["default", sns.axes_style("whitegrid"), context, own])


def main_figure(report: Report) -> Figure:
    """For each problem, the curves above the final scores."""
    scores = _scores(report)
    heights = scores.groupby("problem")["height"].sum()
    sheet = Sheet(report, [CURVES_HEIGHT * stretch(report) ** 0.7, heights.max()])
    for problem, (above, below) in sheet.columns():
        optimum, own = report.optima.get(problem), scores[scores["problem"] == problem]
        sheet.draw_curves(above, problem, report.metric)
        if optimum:
            panels.draw_optimum(above, optimum)
        place = below.get_position()
        below.set_position(place.shrunk(SCORES_SHARE, heights[problem] / heights.max()).anchored("NW", place))
        panels.draw_scores(below, own, optimum)
        below.set_xlabel("Final score" + (f", n = {own['n'].iloc[0]}" if own["n"].nunique() == 1 else ""))
    note = f"Final scores are {FINAL}, for the n finished seeds. ◁ marks one too low for the axis."
    return sheet.finish([note], list(report.optima.values()))


def diagnostics_figure(report: Report) -> Figure:
    """A row for each metric that the main figure does not show."""
    metrics = [metric for metric in report.metrics if metric != report.metric]
    sheet = Sheet(report, [DIAGNOSTIC_HEIGHT] * len(metrics))
    for problem, stack in sheet.columns():
        for axes, metric in zip(stack, metrics, strict=True):
            sheet.draw_curves(axes, problem, metric)
    return sheet.finish()


def _scores(report: Report) -> pd.DataFrame:
    """The summary, with each row's look, its height, and the text on either side of it."""
    summary, cells, looks = report.summary, summary_cells(report), choose_looks(report.summary)
    own = [looks[key] for key in zip(summary["method"], summary["variant"], strict=True)]
    counted = summary["missing"].ne("") | summary.groupby("problem")["n"].transform("nunique").gt(1)
    right = cells["Final"] + ("\nn = " + cells["n"]).where(counted, "")
    left = [
        "\n".join([*textwrap.wrap(look.name, 14), *filter(None, missing.split(", "))])
        for look, missing in zip(own, summary["missing"], strict=True)
    ]
    lines = [1.4 + max(text.count("\n") for text in sides) for sides in zip(left, right, strict=True)]
    return summary.assign(look=own, left=left, right=right, height=LINE_HEIGHT * np.array(lines))
