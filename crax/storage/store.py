"""A run's files. They are JSON and plain arrays, so loading them runs no code.

Each is written whole and then renamed, so a reader or a crash sees the old version or the new one.
"""

import io
import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import BaseFileLock

from crax.errors import CraxError, require
from crax.storage.migration import MODEL_COPY as MODEL_COPY
from crax.storage.migration import upgrade_arrays, upgrade_record
from crax.system.files import replacing
from crax.system.locks import lock

FORMAT = 2
UNFINISHED, FINISHED, FAILED = "unfinished", "finished", "failed"
HASH_DIGITS = 12
_JOB, _RECORD = re.compile(rf"_[0-9a-f]{{{HASH_DIGITS}}}$"), re.compile(r"seed_\d+\.json")
_FIELDS = {"id", "began", "tuning", "env", "method", "seed", "status", "error"}
_FIELDS |= {"settings", "config", "modules", "versions", "curve"}

Arrays = dict[str, np.ndarray]
type Folders = str | os.PathLike[str] | Iterable[Folders]


class Damaged(CraxError):
    """A file that is not what crax wrote."""


@dataclass(frozen=True)
class Run:
    """One seed under one condition. Only the holder of its lock may write."""

    path: Path  # of the record

    @classmethod
    def of(cls, folder: Path, seed: int) -> Run:
        return cls(folder / f"seed_{seed}.json")

    @property
    def checkpoint(self) -> Path:
        return self.path.with_suffix(".checkpoint.npz")

    @property
    def end(self) -> Path:
        """A finished run's last checkpoint, from which one with more steps can go on."""
        return self.path.with_suffix(".end.npz")

    @property
    def agent(self) -> Path:
        return self.path.with_suffix(".agent.npz")

    @property
    def key(self) -> str:
        """The hash of its settings."""
        return self.path.parent.name[-HASH_DIGITS:]

    def lock(self) -> BaseFileLock:
        return lock(self.path.parent / "locks" / self.path.stem)

    def read(self) -> dict[str, Any]:
        try:
            record = json.loads(self.path.read_bytes())
            _check_format(self.path, record["format"])
            record = upgrade_record(record, self.path)
            if missing := _FIELDS - record.keys():
                raise KeyError(*missing)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Damaged(f"{self.path} is damaged. Run its command again to train it anew") from error
        return record

    def stored(self) -> dict[str, Any]:
        """The record, or an empty one if it is missing or damaged."""
        try:
            return self.read()
        except FileNotFoundError, Damaged:
            return {}

    def status(self) -> str | None:
        return self.stored().get("status")

    def ended(self) -> bool:
        return self.status() in (FINISHED, FAILED)

    def agent_fault(self) -> str | None:
        """Why a finished run's agent cannot be read, if it cannot."""
        try:
            load_arrays(self.agent)
        except FileNotFoundError:
            return f"{self.agent} is missing"
        except Damaged as error:
            return str(error)
        return None

    def write(self, record: dict[str, Any]) -> None:
        with replacing(self.path) as file:
            file.write(json.dumps(record | {"format": FORMAT}).encode())

    def tidy(self) -> None:
        """Removes what a killed writer left."""
        for partial in self.path.parent.glob(f"{self.path.stem}.*.partial"):
            partial.unlink()


def agent_arrays(state: Arrays) -> Arrays:
    """The part of a checkpoint that makes an agent."""
    kept = ("trainer.topology.", "trainer.learner.", "example.", "calibration")
    return {key.removeprefix("trainer."): value for key, value in state.items() if key.startswith(kept)}


def save_arrays(path: Path, arrays: Arrays) -> None:
    content = io.BytesIO()  # a zip file is written with a seek back for each array
    np.savez(content, allow_pickle=False, format=FORMAT, **arrays)
    with replacing(path) as file:
        file.write(content.getbuffer())


def load_arrays(path: Path) -> Arrays:
    content = path.read_bytes()
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            # Checksums cover the entries. The count at the file's end shows one that fell out of the index.
            if archive.zip.testzip() or len(archive) != int.from_bytes(content[-12:-10], "little"):
                raise zipfile.BadZipFile
            arrays = dict(archive)
        version = int(arrays.pop("format"))
    except MemoryError:
        raise
    except Exception as error:  # a flipped bit can make zipfile raise almost anything
        raise Damaged(f"{path} is damaged") from error
    _check_format(path, version)
    return upgrade_arrays(arrays, version)


def find_runs(*folders: Folders) -> list[Run]:
    """Every run in or below the folders. One that lies in several counts once, in its furthest copy."""
    copies: dict[tuple[str, str], list[Run]] = {}
    for folder in _each(folders):
        require(folder.is_dir(), f"{folder} is not a folder")
        runs = list(_walk(folder.resolve(), set()))
        require(bool(runs), f"{folder} holds no crax runs")
        for run in runs:
            copies.setdefault((run.key, run.path.name), []).append(run)
    return [runs[0] if len(runs) == 1 else max(runs, key=_points) for runs in copies.values()]


def _each(folders: Folders) -> list[Path]:
    if isinstance(folders, str | os.PathLike):
        return [Path(folders).expanduser()]
    return [folder for part in folders for folder in _each(part)]


def _walk(folder: Path, seen: set[Path]) -> Iterator[Run]:
    """Follows links, and enters each folder once. What may hold runs but cannot be read is an error."""
    if (real := Path(os.path.realpath(folder))) in seen:
        return
    seen.add(real)
    job = next((name for name in (folder, real) if _JOB.search(name.name)), None)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        require(not job and folder.name != "runs", f"cannot read {folder}: {error.strerror}")
        return
    for entry in entries:
        if job and _RECORD.fullmatch(entry.name):
            yield Run(job / entry.name)
        elif entry.is_dir() or entry.is_symlink():
            yield from _walk(folder / entry.name, seen)


def _points(run: Run) -> int:
    return len(run.read()["curve"]["step"])


def _check_format(path: Path, version: int) -> None:
    require(version <= FORMAT, f"{path} has format {version}, from a newer crax. Upgrade crax to open it")
