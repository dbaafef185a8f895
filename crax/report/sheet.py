"""What the figures share: a column of panels for each problem, a legend above and a caption below.

Panels are placed in inches. Matplotlib's layout engines take several times as long as the drawing.
"""

import math
import textwrap
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crax.report.contents import Report
from crax.report.drawing import Drawing, Key, add_legend
from crax.report.optima import Optimum

COLUMNS = 3
WIDTH, LEFT, RIGHT, TITLE, GAP = 3.5, 0.95, 0.1, 0.17, 0.5  # inches: a column, and the room around panels
LETTERS = 16  # of small text in an inch
CROWDED = 400  # letters of variants in a legend


def stretch(report: Report) -> float:
    """How many columns wide a panel is. A long legend takes the whole page's width, and so do its panels."""
    crowded = report.summary["variant"].str.len().sum() > CROWDED
    return max(COLUMNS / report.summary["problem"].nunique(), 1) if crowded else 1


class Sheet(Drawing):
    def __init__(self, report: Report, heights: Sequence[float]) -> None:
        """`heights` are those of a column's panels, in inches."""
        super().__init__(report)
        self.heights = heights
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

    def finish(
        self,
        notes: Sequence[str] = (),
        optima: Sequence[Optimum] = (),
        more_keys: Sequence[Key] = (),
    ) -> Figure:
        keys: list[Key] = [(self.line(look), look.label) for look in self.looks.values()]
        keys += [*more_keys, *self.other_keys(optima)]
        letters = int(LETTERS * self.figure.get_figwidth())
        longest = min(max(len(label) for _, label in keys), letters - 8)
        rows = math.ceil(len(keys) / (letters // (longest + 8)))
        add_legend(
            self.figure, keys, rows, longest, loc="lower center", bbox_to_anchor=(0.5, 1), handlelength=2.8
        )
        opening = (
            "Mean ± 2 SE over seeds." if self.report.summary["seeds"].max() > 1 else "One seed, so no bands."
        )
        gaps = ["A curve breaks where seeds leave its mean; its n counts those left."] * bool(self.stops)
        gaps += ["A seed leaves its curve after the last episode that it ended."] * self.late
        caption = textwrap.fill(" ".join([opening, *gaps, *notes]), letters)
        self.figure.text(0.5, 0, caption, ha="center", va="top", size="small", color="0.35")
        return self.figure
