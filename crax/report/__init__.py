"""Stored runs → mean curves and statistics → figures and tables."""

from collections.abc import Sequence
from pathlib import Path

from crax.report.contents import Report, analyse
from crax.report.files import save

__all__ = ["Report", "analyse", "save", "write_report"]


def write_report(
    folders: Sequence[Path | str] | Path | str, out: Path | str | None = None, trust_code: bool = False
) -> Path:
    """Reports on the folders' runs in `out`, by default report/ in the first folder, and returns it."""
    several = [folders] if isinstance(folders, Path | str) else folders
    return save(analyse(list(map(Path, several))), out, trust_code)
