"""A run's files. They are JSON and plain arrays, so loading them runs no code.

Each is written whole and then renamed, so a reader or a crash sees the old version or the new one.
"""

import io
import json
import os
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import BaseFileLock

from crax.errors import CraxError, require
from crax.files import replacing
from crax.locks import lock

FORMAT = 1
UNFINISHED, FINISHED, FAILED = "unfinished", "finished", "failed"
MODEL_COPY = "model.pomdp"  # beside the runs that were trained on a user's file
_RECORD = re.compile(r"_[0-9a-f]{12}/seed_\d+\.json$")
_FIELDS = {"format", "env", "method", "seed", "status", "error", "settings", "config", "versions", "curve"}

Arrays = dict[str, np.ndarray]


class Damaged(CraxError):
    """A file that is not what crax wrote."""


@dataclass(frozen=True)
class Run:
    """One seed under one condition. Only the holder of its lock may write."""

    path: Path  # of the record

    @classmethod
    def of(cls, folder: Path, seed: int) -> "Run":
        return cls(folder / f"seed_{seed}.json")

    @property
    def checkpoint(self) -> Path:
        return self.path.with_suffix(".checkpoint.npz")

    @property
    def agent(self) -> Path:
        return self.path.with_suffix(".agent.npz")

    def lock(self) -> BaseFileLock:
        return lock(self.path.parent / "locks" / self.path.stem)

    def read(self) -> dict[str, Any]:
        try:
            record = json.loads(self.path.read_bytes())
            _check_format(self.path, record["format"])
            if missing := _FIELDS - record.keys():
                raise KeyError(*missing)
            job = self.path.parent.name  # older records have the id that W&B knew them by
            record.setdefault("id", f"{job[:-13][:30]}{job[-13:]}_{record['seed']}")
        except (ValueError, KeyError, TypeError) as error:
            raise Damaged(f"{self.path} is damaged. Run its command again to train it anew") from error
        return record

    def status(self) -> str | None:
        """None where there is no usable record."""
        try:
            return self.read()["status"]
        except (FileNotFoundError, Damaged):
            return None

    def ended(self) -> bool:
        return self.status() in (FINISHED, FAILED)

    def write(self, record: dict[str, Any]) -> None:
        with replacing(self.path) as file:
            file.write(json.dumps({"format": FORMAT, **record}).encode())

    def tidy(self) -> None:
        """Removes what a killed writer left."""
        for partial in self.path.parent.glob(f"{self.path.stem}.*.partial"):
            partial.unlink()


def save_arrays(path: Path, arrays: Arrays) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, format=FORMAT, **arrays)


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
    return arrays


def find_runs(*folders: str | os.PathLike[str]) -> list[Run]:
    """Every run in or below the folders. One that lies in several counts once, in its furthest copy."""
    copies: dict[tuple[str, str], list[Run]] = {}
    for folder in map(Path, folders):
        require(folder.is_dir(), f"{folder} is not a folder")
        paths = sorted(p for p in folder.resolve().rglob("seed_*.json") if _RECORD.search(p.as_posix()))
        require(bool(paths), f"{folder} holds no crax runs")
        for path in paths:
            copies.setdefault((path.parent.name, path.name), []).append(Run(path))
    return [runs[0] if len(runs) == 1 else max(runs, key=_points) for runs in copies.values()]


def _points(run: Run) -> int:
    return len(run.read()["curve"]["step"])


def _check_format(path: Path, version: int) -> None:
    require(version <= FORMAT, f"{path} has format {version}, from a newer crax. Upgrade crax to open it")
