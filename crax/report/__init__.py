"""Stored runs → mean curves and statistics → figures and tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from crax.report.contents import Report, analyse
from crax.report.files import save
from crax.report.paper import inches
from crax.storage.filters import Where

__all__ = ["Report", "analyse", "save", "write_report"]


def write_report(
    folders: Sequence[Path | str] | Path | str,
    out: Path | str | None = None,
    trust_code: bool = False,
    *,
    where: Where = (),
    metric: str | None = None,
    labels: Mapping[str, str] | None = None,
    width: float | str | None = None,
    floors: Mapping[str, float] | None = None,
    ceilings: Mapping[str, float] | None = None,
) -> Path:
    """Reports on the folders' runs in `out`, by default report/ in the first folder, and returns it.

    `where` holds filters, as for `load_results`. The other keywords are the options of crax-report.
    """
    several = [folders] if isinstance(folders, Path | str) else folders
    size = None if width is None else inches(width)
    report = analyse(list(map(Path, several)), metric, where, labels, floors, ceilings)
    return save(report, out, trust_code, size)
