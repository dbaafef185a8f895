"""Draws a report's curves in any panel, and keeps track of what their legend must explain."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from crax.metrics.names import EVALUATION_METRICS, SAMPLED
from crax.report import panels
from crax.report.contents import Report
from crax.report.looks import PAPER_COLOURS, Look, choose_looks
from crax.report.optima import EXACT, Optimum
from crax.report.wording import metric_title
from crax.storage.results import CONDITION

Key = tuple[Artist, str]


class Drawing:
    def __init__(self, report: Report) -> None:
        self.report, self.looks = report, choose_looks(report.summary)
        self.late = False  # whether evaluations stand in for the end of some curve
        # Other colours than the paper's may be alike to a colour-blind reader.
        self.markers = any(look.colour not in PAPER_COLOURS.values() for look in self.looks.values())
        self.stops = sorted(set(report.runs["status"].unique()) & panels.STOP_MARKERS.keys())

    def draw_headline(self, axes: Axes, problem: str) -> float:
        """Under the optimum. Returns the range of the curves."""
        self.draw_curves(axes, problem, self.report.headlines[problem])
        self._draw_late_evaluations(axes, problem, self.report.headlines[problem])
        bottom, top = axes.get_ylim()
        if optimum := self.report.optima.get(problem):
            panels.draw_optimum(axes, optimum)
        return top - bottom

    def draw_curves(self, axes: Axes, problem: str, metric: str) -> None:
        runs, curves = self.report.runs, self.report.curves
        runs = runs[runs["problem"] == problem]
        conditions = runs[CONDITION].drop_duplicates()
        looks = [self.looks[key] for key in zip(conditions["method"], conditions["variant"], strict=True)]
        conditions["look"] = range(len(looks))
        curves = conditions.merge(curves[curves["metric"] == metric])
        panels.draw_curves(axes, curves, conditions.merge(runs), looks, self.markers)
        if metric in EVALUATION_METRICS:  # there may be just one
            self.draw_means(axes, problem, metric, panels.EVALUATION)
        axes.set(xlabel="Environment steps", ylabel=textwrap.fill(metric_title(metric), 24))

    def draw_means(self, axes: Axes, problem: str, metric: str, style: dict[str, Any]) -> None:
        """Bare lines in the methods' colours, over a panel of curves."""
        for key, curve in self._curves(problem, metric).items():
            axes.plot(curve["step"], curve["mean"], color=self.looks[key].colour, **style)

    def _draw_late_evaluations(self, axes: Axes, problem: str, metric: str) -> None:
        """Those of seeds that have left the training curve, because their episodes no longer end."""
        training = self._curves(problem, metric)
        for key, curve in self._curves(problem, f"{SAMPLED}_{metric}").items():
            own = training.get(key, curve[:0])
            late = curve[[not (own["step"].ge(p.step) & own["n"].ge(p.n)).any() for p in curve.itertuples()]]
            if len(late):
                axes.plot(late["step"], late["mean"], color=self.looks[key].colour, **panels.EVALUATION)
                self.late = True

    def _curves(self, problem: str, metric: str) -> dict[Any, pd.DataFrame]:
        summary, curves = self.report.summary, self.report.curves
        own = summary.loc[summary["problem"] == problem, CONDITION].merge(curves[curves["metric"] == metric])
        return dict(list(own.groupby(["method", "variant"])))

    def line(self, look: Look) -> Line2D:
        marker = look.marker if self.markers else ""
        return Line2D([], [], color=look.colour, dashes=look.dashes, marker=marker, **panels.LINE)

    def other_keys(self, optima: Sequence[Optimum]) -> list[Key]:
        keys: list[Key] = [(Line2D([], [], color="0.3", **panels.EVALUATION), "Evaluation")] * self.late
        if any(optimum.within(EXACT) for optimum in optima):
            keys.append((Line2D([], [], **panels.OPTIMUM_LINE), "Optimum"))
        if not all(optimum.within(EXACT) for optimum in optima):
            keys.append((Patch(**panels.OPTIMUM_BAND), "Optimum's range"))
        for status in self.stops:
            mark = Line2D([], [], color="0.3", marker=panels.STOP_MARKERS[status], **panels.STOP)
            keys.append((mark, f"{status.capitalize()} seed"))
        return keys


def add_legend(figure: Figure, keys: Sequence[Key], rows: int, letters: int, **place: Any) -> Legend:
    return figure.legend(
        [handle for handle, _ in keys],
        # The space keeps a label that begins with an underscore, which Matplotlib may hide.
        [textwrap.indent(textwrap.fill(label, letters), " ") for _, label in keys],
        ncols=math.ceil(len(keys) / rows),
        borderaxespad=0,
        frameon=False,
        handletextpad=0.3,
        columnspacing=1.2,
        **place,
    )
