"""What the figures share: a column of panels for each problem, a legend above and a caption below.

Panels are placed in inches. Matplotlib's layout engines take several times as long as the drawing.
"""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from crax.metrics.names import EVALUATION_METRICS, SAMPLED
from crax.report import panels
from crax.report.contents import Report
from crax.report.looks import choose_looks
from crax.report.optima import EXACT, Optimum
from crax.report.wording import metric_title
from crax.storage.results import CONDITION

COLUMNS = 3
WIDTH, LEFT, RIGHT, TITLE, GAP = 3.5, 0.95, 0.1, 0.17, 0.5  # inches: a column, and the room around panels
LETTERS = 16  # of small text in an inch
CROWDED = 400  # letters of variants in a legend


def stretch(report: Report) -> float:
    """How many columns wide a panel is. A long legend takes the whole page's width, and so do its panels."""
    crowded = report.summary["variant"].str.len().sum() > CROWDED
    return max(COLUMNS / report.summary["problem"].nunique(), 1) if crowded else 1


class Sheet:
    def __init__(self, report: Report, heights: Sequence[float]) -> None:
        """`heights` are those of a column's panels, in inches."""
        self.report, self.heights = report, heights
        self.looks = choose_looks(report.summary)
        self.late = False  # whether evaluations stand in for the end of some curve
        self.markers = any(look.dashes for look in self.looks.values())
        self.titles = {problem: textwrap.wrap(problem, 34) for problem in report.summary["problem"].unique()}
        self.headroom = TITLE * (0.5 + max(map(len, self.titles.values())))
        self.block = self.headroom + sum(heights) + GAP * len(heights)
        self.width, count = WIDTH * stretch(report), len(self.titles)
        self.figure = Figure((self.width * min(count, COLUMNS), self.block * math.ceil(count / COLUMNS)))

    def columns(self) -> Iterator[tuple[str, list[Axes]]]:
        width, height = self.figure.get_size_inches()
        for n, (problem, title) in enumerate(self.titles.items()):
            row, column = divmod(n, COLUMNS)
            x, y, stack = column * self.width + LEFT, height - row * self.block - self.headroom + GAP, []
            for own in self.heights:
                y -= own + GAP
                place = x / width, y / height, (self.width - LEFT - RIGHT) / width, own / height
                stack.append(self.figure.add_axes(place))
            stack[0].set_title("\n".join(title))
            yield problem, stack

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

    def draw_late_evaluations(self, axes: Axes, problem: str, metric: str) -> None:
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

    def finish(
        self,
        notes: Sequence[str] = (),
        optima: Sequence[Optimum] = (),
        more_keys: Sequence[tuple[Artist, str]] = (),
    ) -> Figure:
        keys: list[tuple[Artist, str]] = []
        for look in self.looks.values():
            marker = look.marker if self.markers else ""
            line = Line2D([], [], color=look.colour, dashes=look.dashes, marker=marker, **panels.LINE)
            keys.append((line, look.label))
        keys += more_keys
        keys += [(Line2D([], [], color="0.3", **panels.EVALUATION), "Evaluation")] * self.late
        if any(optimum.within(EXACT) for optimum in optima):
            keys.append((Line2D([], [], **panels.OPTIMUM_LINE), "Optimum"))
        if not all(optimum.within(EXACT) for optimum in optima):
            keys.append((Patch(**panels.OPTIMUM_BAND), "Optimum's range"))
        stops = sorted(set(self.report.runs["status"].unique()) & panels.STOP_MARKERS.keys())
        for status in stops:
            mark = Line2D([], [], color="0.3", marker=panels.STOP_MARKERS[status], **panels.STOP)
            keys.append((mark, f"{status.capitalize()} seed"))

        letters = int(LETTERS * self.figure.get_figwidth())
        longest = min(max(len(label) for _, label in keys), letters - 8)
        rows = math.ceil(len(keys) / (letters // (longest + 8)))
        self.figure.legend(
            [handle for handle, _ in keys],
            # The space keeps a label that begins with an underscore, which Matplotlib may hide.
            [textwrap.indent(textwrap.fill(label, longest), " ") for _, label in keys],
            ncols=math.ceil(len(keys) / rows),
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            borderaxespad=0,
            frameon=False,
            handlelength=2.8,
            handletextpad=0.3,
            columnspacing=1.2,
        )
        opening = (
            "Mean ± 2 SE over seeds." if self.report.summary["seeds"].max() > 1 else "One seed, so no bands."
        )
        gaps = ["A curve breaks where seeds leave its mean; its n counts those left."] * bool(stops)
        gaps += ["A seed leaves its curve after the last episode that it ended."] * self.late
        caption = textwrap.fill(" ".join([opening, *gaps, *notes]), letters)
        self.figure.text(0.5, 0, caption, ha="center", va="top", size="small", color="0.35")
        return self.figure
