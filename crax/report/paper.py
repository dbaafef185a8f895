"""Figures of an exact width, to go into a paper unscaled. Their caption is the author's to write."""

import math
import re
import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crax.errors import require
from crax.report import panels
from crax.report.aggregate import Aggregate
from crax.report.contents import Report
from crax.report.drawing import Drawing, Key, add_legend
from crax.report.looks import full_name

PAGE_WIDTH, WIDTHS = 7.0, (2, 20)  # inches
PANEL_WIDTH, ROW_HEIGHT = 1.6, 0.13  # inches: the least for a panel of curves, and that of a line of text
LETTERS = 15  # in an inch
_IN_AN_INCH = {"": 1, "in": 1, "cm": 2.54, "mm": 25.4, "pt": 72.27}  # TeX's point, as \the\columnwidth prints


def inches(width: float | str) -> float:
    match = re.fullmatch(r"(\d*\.?\d+) *(in|cm|mm|pt|)", str(width).strip())
    size = float(match[1]) / _IN_AN_INCH[match[2]] if match else math.nan
    require(
        WIDTHS[0] <= size <= WIDTHS[1],
        f"a width is {WIDTHS[0]} to {WIDTHS[1]} inches, written as 3.25in, 8.5cm or 234pt, not {width}",
    )
    return size


def theme() -> AbstractContextManager[None]:
    """Goes inside `figures.theme`. Nothing is cropped on saving, and no text is below 7 points."""
    sizes = dict.fromkeys(["font.size", "axes.titlesize"], 8.5) | {"axes.labelsize": 8}
    sizes |= dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 7)
    own: Any = {**sizes, "savefig.bbox": "standard", "axes.titlepad": 4}
    return matplotlib.rc_context(own)


def curves_figure(report: Report, width: float) -> Figure:
    drawing, count = Drawing(report), len(report.headlines)
    rows = math.ceil(count / int(width / PANEL_WIDTH))
    columns = math.ceil(count / rows)
    if rows * columns > count == 3:  # a column of wide panels, and no hole
        rows, columns = 3, 1
    height = min(max(0.8 * width / columns, 1.6), 2.3 if rows == 1 else 1.6)
    figure = Figure((width, rows * height), layout="constrained")
    for n, (problem, metric) in enumerate(report.headlines.items()):
        axes = figure.add_subplot(rows, columns, n + 1)
        drawing.draw_headline(axes, problem)
        axes.set_title(textwrap.fill(problem, int(0.7 * LETTERS * width / columns)))
        axes.locator_params(nbins=min(5, int(2 * width / columns)), axis="x")
        if n + columns < count:
            axes.set_xlabel("")
        if n % columns and metric == [*report.headlines.values()][n - 1]:
            axes.set_ylabel("")
    figure.align_ylabels()
    keys = [(drawing.line(look), full_name(*entry)) for entry, look in drawing.looks.items()]
    return _with_legend(figure, [*keys, *drawing.other_keys(list(report.optima.values()))])


def aggregate_figure(report: Report, overall: Aggregate, width: float) -> Figure:
    """The interquartile means, the leader's probability of improving on each other, and the profiles."""
    shades = report.runs.drop_duplicates(["method", "method_variant"]).set_index(["method", "method_variant"])
    scores = overall.scores.dropna(subset="iqm").join(shades["colour"], on=["method", "variant"])
    scores["name"] = list(map(full_name, scores["method"], scores["variant"], strict=True))
    wide = width >= 3 * PANEL_WIDTH
    scores["text"] = scores["name"].map(
        lambda name: textwrap.fill(name, int(LETTERS * width / (5 if wide else 2.6)))
    )
    lines = 1.3 + scores["text"].str.count("\n").max()
    height = 0.6 + ROW_HEIGHT * lines * len(scores)
    panel_count = 2 + (len(scores) > 1)
    figure = Figure(
        (width, max(height, 1.8) if wide else (panel_count - 1) * height + 1.7), layout="constrained"
    )
    ratios = [height - 0.5] * (panel_count - 1) + [1.2]
    means, *odds, shares = (
        figure.subplots(1, panel_count) if wide else figure.subplots(panel_count, height_ratios=ratios)
    )

    _draw_intervals(means, scores, scores[["iqm", "iqm_low", "iqm_high"]])
    means.set_xlabel("Normalised score, IQM")
    for axes in odds:
        leader = scores.loc[scores["iqm"].idxmax()]
        pairs = overall.improvement.query("method == @leader.method and variant == @leader.variant")
        pairs = scores[["method", "variant"]].join(
            pairs.set_index(["other_method", "other_variant"])[["probability", "low", "high"]],
            on=["method", "variant"],
        )
        _draw_intervals(axes, scores, pairs[["probability", "low", "high"]])
        axes.axvline(0.5, **panels.OPTIMUM_LINE)
        axes.set(xlim=(-0.04, 1.04), xticks=[0, 0.5, 1])
        axes.set_xlabel(
            textwrap.fill(
                f"Probability that {leader['name']} is better", int(LETTERS * width / (4 if wide else 1.5))
            )
        )
        axes.tick_params(labelleft=not wide)
    for row in scores.itertuples():
        own = overall.profiles.query("method == @row.method and variant == @row.variant")
        shares.plot(own["threshold"], own["share"], color=row.colour, **panels.LINE)
        shares.fill_between(
            own["threshold"], own["low"], own["high"], color=row.colour, alpha=0.12, linewidth=0
        )
    # Scores far below a floor would squeeze the range in which methods differ.
    left, right = overall.profiles["threshold"].min(), overall.profiles["threshold"].max()
    shares.set(xlim=(max(left, min(scores["iqm"].min(), -0.25)), right), ylim=(-0.02, 1.02))
    shares.set(xlabel="Normalised score τ", ylabel="Share above τ")
    return figure


def _draw_intervals(axes: Axes, scores: pd.DataFrame, estimates: pd.DataFrame) -> None:
    for y, (colour, (value, low, high)) in enumerate(
        zip(scores["colour"], estimates.to_numpy(float), strict=True)
    ):
        axes.plot([low, high], [y, y], color=colour, linewidth=1.6, solid_capstyle="butt")
        axes.plot(value, y, "o", color=colour, markersize=4, markeredgewidth=0)
    axes.set_yticks(range(len(scores)), scores["text"])
    axes.set_ylim(len(scores) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)


def _with_legend(figure: Figure, keys: Sequence[Key]) -> Figure:
    """In as many columns as fit. The figure grows by its height."""
    width, height = figure.get_size_inches()
    for rows in range(1, len(keys) + 1):
        legend = add_legend(
            figure,
            keys,
            rows,
            int(0.9 * LETTERS * (width - 0.6)),
            loc="outside upper center",
            handlelength=1.6,
            borderpad=0.8,
        )
        box = legend.get_window_extent()
        if box.width <= width * figure.dpi or rows == len(keys):
            break
        legend.remove()
    figure.set_size_inches(width, height + box.height / figure.dpi)
    return figure
