"""The report's figures."""

import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import cycle
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from crax.metrics.names import EVALUATION_METRICS, POLICIES, UNTRAINED, is_measure, split_measure
from crax.report import panels
from crax.report.contents import Report
from crax.report.looks import choose_looks
from crax.report.sheet import Sheet, stretch
from crax.report.wording import basis, summary_cells

CURVES_HEIGHT, DIAGNOSTIC_HEIGHT, LINE_HEIGHT = 2.0, 1.15, 0.125  # inches
MEASURES = ("hidden_r2", "state_r2", "belief_r2", "together", "apart", "predictor_kl")
ROLE_DASHES = [(1, 1.2), (4, 1.5), (5, 1.2, 1, 1.2)]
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
    arrows = False
    for problem, (above, below) in sheet.columns():
        optimum, own = report.optima.get(problem), scores[scores["problem"] == problem]
        climb = sheet.draw_headline(above, problem)
        place = below.get_position()
        below.set_position(place.shrunk(SCORES_SHARE, heights[problem] / heights.max()).anchored("NW", place))
        arrows |= panels.draw_scores(below, own, optimum, climb)
        below.set_xlabel("Final score" + (f", n = {own['n'].iloc[0]}" if own["n"].nunique() == 1 else ""))
    notes = [f"Final scores are {basis(report.summary)}, for the n finished seeds."]
    notes += ["◁ marks one too low for the axis."] * arrows
    if report.summary["cut_share"].gt(0).any():
        notes.append("Evaluation cut short some episodes that have no time limit.")
    return sheet.finish(notes, list(report.optima.values()))


def diagnostics_figure(report: Report) -> Figure:
    """A row for each metric that the other figures do not show."""
    rows = {problem: _diagnostics(report, metric) for problem, metric in report.headlines.items()}
    sheet = Sheet(report, [DIAGNOSTIC_HEIGHT] * max(map(len, rows.values())))
    for problem, stack in sheet.columns():
        for axes, metric in zip(stack, rows[problem], strict=True):
            sheet.draw_curves(axes, problem, metric)
    return sheet.finish()


def _diagnostics(report: Report, headline: str) -> list[str]:
    """Of the evaluations, only the headline's."""
    hidden = {headline, *EVALUATION_METRICS} - {f"{policy}_{headline}" for policy in POLICIES}
    return [metric for metric in report.metrics if metric not in hidden and not is_measure(metric)]


def measures_figure(report: Report, measures: Sequence[str] = MEASURES) -> Figure:
    """The measures of φ below the return, on a logarithmic axis, which shows what rises first."""
    shown = [name for name in measures if name in report.metrics and name not in report.headlines.values()]
    roles = dict.fromkeys(parts[1] for parts in map(split_measure, report.metrics) if parts and parts[1])
    styles: dict[str, Any] = {
        role: {"dashes": dashes, "linewidth": 0.9} for role, dashes in zip(roles, cycle(ROLE_DASHES))
    }
    untrained = {
        "marker": "<",
        "markersize": 4,
        "linestyle": "",
        "markevery": [0],
        "clip_on": False,
    }
    sheet = Sheet(report, [DIAGNOSTIC_HEIGHT] * (1 + len(shown)))
    for problem, stack in sheet.columns():
        for axes, metric in zip(stack, [report.headlines[problem], *shown], strict=True):
            sheet.draw_curves(axes, problem, metric)
            for role, style in styles.items():
                sheet.draw_means(axes, problem, f"{metric}_{role}", style)
            sheet.draw_means(axes, problem, metric + UNTRAINED, untrained)
            panels.use_log_steps(axes)
    keys = [(Line2D([], [], color="0.3", **style), f"{role} encoder alone") for role, style in styles.items()]
    keys.append((Line2D([], [], color="0.3", marker="<", markersize=4, linestyle=""), "Untrained"))
    return sheet.finish(more_keys=keys)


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
