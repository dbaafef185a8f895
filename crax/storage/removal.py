"""Deletes runs, but none that a command is training, and no file that crax did not write."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import filelock

from crax.storage.store import MODEL_COPY, Run


def files_of(run: Run) -> list[Path]:
    """The record comes first, so that a removal that is cut short leaves no run with a file missing."""
    return [run.path, run.agent, run.checkpoint, run.end]


def in_training(folder: Path) -> bool:
    """Whether a command holds any of a job's runs. It needs the others too, if only for its last table."""
    try:
        for run in _runs(folder):
            with run.lock().acquire(blocking=False):
                pass
    except filelock.Timeout:
        return True
    return False


def lies_outside(folder: Path, studies: Iterable[Path]) -> bool:
    return not any(folder.resolve().is_relative_to(study.expanduser().resolve()) for study in studies)


def remove(run: Run, status: str, reached: int) -> bool:
    """Only if it is still as the user was shown it."""
    with suppress(filelock.Timeout), run.lock().acquire(blocking=False):
        if run.status() == status and max(run.read()["curve"]["step"], default=0) == reached:
            for file in files_of(run):
                file.unlink(missing_ok=True)
            run.tidy()
            return True
    return False


def clear_if_empty(folder: Path) -> None:
    """What a job's runs share goes with the last of them."""
    if not _runs(folder):
        for name in MODEL_COPY, "workers.log":
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / "locks", ignore_errors=True)
        if not any(folder.iterdir()):
            folder.unlink() if folder.is_symlink() else folder.rmdir()


def _runs(folder: Path) -> list[Run]:
    return list(map(Run, folder.glob("seed_*.json")))
