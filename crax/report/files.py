"""A report's folder. Each file is replaced whole, so two reports at once do no harm."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from matplotlib.figure import Figure

from crax.metrics.names import is_measure
from crax.report import figures, page, paper, tables
from crax.report.contents import Report
from crax.system.files import replacing

_OF_AGGREGATE = {
    "aggregate.csv": "scores",
    "scales.csv": "scales",
    "normalised.csv": "normalised",
    "profiles.csv": "profiles",
    "improvement.csv": "improvement",
}
# Not every report has these, and those of an earlier one would pass for its own.
_OCCASIONAL = {*_OF_AGGREGATE, "aggregate.png", "aggregate.pdf", "measures.png"}


def save(
    report: Report, out: Path | str | None = None, trust_code: bool = False, width: float | None = None
) -> Path:
    """With a `width` in inches, the learning curves and the aggregate are figures for a paper."""
    out = Path(out or report.folders[0] / "report")
    out.mkdir(parents=True, exist_ok=True)
    contents = {name: text.encode() for name, text in _texts(report).items()}
    with figures.theme():
        contents.update(_pictures(report, width))
    contents["index.html"] = page.html(report, trust_code).encode()
    for name, content in contents.items():
        with replacing(out / name) as file:
            file.write(content)
    if (
        out.resolve() == (report.folders[0] / "report").resolve()
    ):  # any other folder may hold the user's files
        for name in _OCCASIONAL - contents.keys():
            (out / name).unlink(missing_ok=True)
    return out


def _texts(report: Report) -> dict[str, str]:
    frames = {
        "summary.csv": report.summary,
        "curves.csv": report.curves,
        "comparisons.csv": report.comparisons,
        "diagnoses.csv": report.diagnoses,
    }
    if report.aggregate:
        frames |= {name: getattr(report.aggregate, part) for name, part in _OF_AGGREGATE.items()}
    documents = {"summary.md": tables.markdown(report), "summary.tex": tables.latex(report)}
    return {name: tables.csv(frame) for name, frame in frames.items()} | documents


def _pictures(report: Report, width: float | None) -> Iterator[tuple[str, bytes]]:
    yield from _drawn(figures.diagnostics_figure(report), 110, "diagnostics.png")
    if any(map(is_measure, report.metrics)):
        yield from _drawn(figures.measures_figure(report), 160, "measures.png")
    if not width:
        yield from _drawn(figures.main_figure(report), 200, "curves.png", "curves.pdf")
    with paper.theme():
        if width:
            yield from _drawn(paper.curves_figure(report, width), 300, "curves.png", "curves.pdf")
        if report.aggregate and len(report.aggregate.profiles):
            figure = paper.aggregate_figure(report, report.aggregate, width or paper.PAGE_WIDTH)
            yield from _drawn(figure, 300, "aggregate.png", "aggregate.pdf")


def _drawn(figure: Figure, dpi: int, *names: str) -> Iterator[tuple[str, bytes]]:
    for name in names:
        figure.savefig(content := BytesIO(), format=name.rpartition(".")[2], dpi=dpi)
        yield name, content.getvalue()
