"""The two kinds of panel: curves along training, and final scores."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator

from crax.report.looks import Look
from crax.report.optima import EXACT, TARGET, USABLE, Optimum
from crax.storage.store import FAILED, UNFINISHED

LINE: dict[str, Any] = {"linewidth": 1.2, "markersize": 3.5, "markeredgewidth": 0}
OPTIMUM_LINE: dict[str, Any] = {"color": "0.4", "linewidth": 0.9, "linestyle": (0, (3, 2)), "zorder": 1.5}
OPTIMUM_BAND: dict[str, Any] = {"facecolor": "0.8", "edgecolor": "0.55", "linewidth": 0.5, "zorder": 0.8}
EVALUATION: dict[str, Any] = {
    "linestyle": "",
    "marker": "o",
    "markersize": 3,
    "mfc": "white",
    "clip_on": False,
}
STOP: dict[str, Any] = {"linestyle": "", "markersize": 7, "markeredgewidth": 1.4, "zorder": 4}
STOP_MARKERS = {FAILED: "x", UNFINISHED: "|"}
WARNING = "#B2182B"
ZOOM = 6  # the scores' axis takes in what lies within this many times the span of the best two


def draw_curves(
    axes: Axes, curves: pd.DataFrame, runs: pd.DataFrame, looks: list[Look], markers: bool
) -> None:
    """One metric on one problem. Both tables have a column `look`, an index into `looks`."""
    axes.set_xlim(0, runs["steps"].max())
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.locator_params(nbins=5)
    if curves.empty:
        axes.text(0.5, 0.5, "no values", transform=axes.transAxes, ha="center", color="0.5")
        return
    sns.lineplot(
        curves,
        x="step",
        y="mean",
        hue="look",
        palette={n: look.colour for n, look in enumerate(looks)},
        style="look",
        dashes={n: look.dashes for n, look in enumerate(looks)},
        markers=markers and {n: look.marker for n, look in enumerate(looks)},
        markevery=(7, 14),
        units="n",  # breaks a line where its seeds change
        estimator=None,
        legend=False,
        ax=axes,
        **LINE,
    )
    for line in axes.lines:
        if len(line.get_xydata()) == 1:  # type: ignore[arg-type]
            line.set(marker="o", markevery=None)  # a line through one point has no length
    alpha = min(0.18, 1.5 / len(looks))  # many bands would hide the lines
    for (n, _), part in curves[curves["n"] > 1].groupby(["look", "n"]):
        low, high = part["mean"] - 2 * part["se"], part["mean"] + 2 * part["se"]
        axes.fill_between(part["step"], low, high, color=looks[n].colour, alpha=alpha, linewidth=0)
    for n, stopped in runs[runs["status"].isin(list(STOP_MARKERS))].groupby("look"):
        if len(curve := curves[curves["look"] == n]):
            _mark_stops(axes, curve, stopped, looks[n].colour)


def use_log_steps(axes: Axes) -> None:
    """From a run's first point, which lies at a hundredth of its steps."""
    last = axes.get_xlim()[1]
    axes.set(xscale="log", xlim=(last / 100, last))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.minorticks_off()


def draw_scores(axes: Axes, scores: pd.DataFrame, optimum: Optimum | None, climb: float) -> bool:
    """A row for each condition, zoomed on the best. Returns whether an arrow stands for a score far below.

    The axis always spans a difference that matters, so that a tie looks like one: from the optimum to its
    target, or else a tenth of the best score or of `climb`, the range of the curves.
    """
    known = scores.dropna(subset="final_mean").sort_values("final_mean", ascending=False)
    means, errors = known["final_mean"], 2 * known["final_se"].fillna(0)
    top = pd.Series([*(means + errors)[:2], _ceiling(optimum)]).max()
    least = (1 - TARGET) * (optimum.scale if optimum else min(abs(top), climb))
    floor = (means - errors)[:2].min()
    near = (means >= top - max(ZOOM * (top - floor), least)) | (means + errors >= floor)
    left, right = min(top - least, (means - errors)[near].min()), max([top, *(means + errors)[near]])
    if len(known):
        margin = 0.08 * (right - left or abs(right) or 1)
        axes.set_xlim(left - margin, right + margin)
    rows = scores["height"].cumsum() - scores["height"] / 2
    for y, row in zip(rows, scores.itertuples(), strict=True):
        look = row.look
        if near.get(row.Index, False):
            axes.errorbar(
                row.final_mean, y, xerr=2 * row.final_se, color=look.colour, marker=look.marker, ms=4.5
            )
        elif row.Index in known.index:
            axes.plot(
                0.025, y, "<", color=look.colour, mfc="white", ms=5, transform=axes.get_yaxis_transform()
            )

    axes.set_yticks(rows, scores["left"], size="small")
    axes.set_ylim(scores["height"].sum(), 0)
    for label, missing in zip(axes.get_yticklabels(), scores["missing"], strict=True):
        label.set_color(WARNING if missing else label.get_color())
    values = axes.secondary_yaxis("right")
    values.set_ticks(rows, scores["right"], size="small")
    values.spines[:].set_visible(False)
    axes.locator_params(axis="x", nbins=3)
    if known.empty:
        axes.set_xticks([])
    elif optimum:
        _draw_optimum(axes.axvline, axes.axvspan, optimum)
    return not near.all()


def draw_optimum(axes: Axes, optimum: Optimum) -> None:
    """Over a panel of curves."""
    bottom, top = axes.get_ylim()
    ceiling = _ceiling(optimum)
    axes.set_ylim(bottom, max(top, ceiling + 0.05 * (ceiling - bottom)))
    _draw_optimum(axes.axhline, axes.axhspan, optimum)


def _draw_optimum(line: Any, span: Any, optimum: Optimum) -> None:
    if optimum.within(EXACT):
        line(optimum.low, **OPTIMUM_LINE)
    else:
        span(optimum.low, optimum.high, **OPTIMUM_BAND)


def _ceiling(optimum: Optimum | None) -> float:
    """What an axis must reach. A loose upper bound would flatten all else."""
    if optimum is None:
        return np.nan
    return optimum.high if optimum.within(USABLE) else optimum.low


def _mark_stops(axes: Axes, curve: pd.DataFrame, stopped: pd.DataFrame, colour: str) -> None:
    """A mark where each seed leaves the mean, and the number of those left at the end."""
    for status, reached in stopped.groupby("status")["reached"].unique().items():
        steps = np.clip(reached, curve["step"].min(), curve["step"].max())
        heights = np.interp(steps, curve["step"], curve["mean"])
        axes.plot(steps, heights, marker=STOP_MARKERS[status], color=colour, clip_on=False, **STOP)
    end = curve.iloc[-1]
    text, place = f"n = {end['n']}", (end["step"], end["mean"])
    label = axes.annotate(text, place, (-5, -11), textcoords="offset points", ha="right", zorder=5)
    label.set(color=colour, size="small", bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1})
