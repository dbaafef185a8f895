"""A report's folder. Each file is replaced whole, so two reports at once do no harm."""

from pathlib import Path

from crax.metrics.names import is_measure
from crax.report import figures, page, tables
from crax.report.contents import Report
from crax.system.files import replacing


def save(report: Report, out: Path | str | None = None, trust_code: bool = False) -> Path:
    out = Path(out or report.folders[0] / "report")
    out.mkdir(parents=True, exist_ok=True)
    texts = {
        "summary.csv": tables.csv(report.summary),
        "curves.csv": tables.csv(report.curves),
        "comparisons.csv": tables.csv(report.comparisons),
        "summary.md": tables.markdown(report),
        "summary.tex": tables.latex(report),
    }
    for name, text in texts.items():
        with replacing(out / name) as file:
            file.write(text.encode())
    with figures.theme():
        main = figures.main_figure(report)
        pictures = {
            "curves.png": (main, 200),
            "curves.pdf": (main, 200),
            "diagnostics.png": (figures.diagnostics_figure(report), 110),
        }
        if any(map(is_measure, report.metrics)):
            pictures["measures.png"] = figures.measures_figure(report), 160
        for name, (figure, dpi) in pictures.items():
            with replacing(out / name) as file:
                figure.savefig(file, format=name.rpartition(".")[2], dpi=dpi)
    with replacing(out / "index.html") as file:
        file.write(page.html(report, trust_code).encode())
    return out
