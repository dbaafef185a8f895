"""The one folder that a W&B run has under `output_dir/wandb`, and the receipt for what it holds.

An offline run cannot be resumed, and `wandb sync` uploads every folder that it finds. So the client
writes out of its sight, and the whole run then takes the place of any earlier copy.
"""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock

from crax.storage.store import UNFINISHED, Run
from crax.system.locks import lock
from crax.tracking.destination import OFFLINE, ONLINE, Destination
from crax.tracking.run_data import RunData, seed_data

LOG = "crax.log"
PRIVATE = ".crax"
_RECEIPT = "crax.json"
_PREFIXES = {ONLINE: "run-", OFFLINE: "offline-run-"}  # by which `wandb sync` tells what to upload


class Receipt(NamedTuple):
    """What was last sent to W&B, and where to."""

    id: str
    status: str
    points: int
    mode: str
    project: str
    entity: str | None
    url: str | None  # of the project
    deletions: int = 0  # of this run in W&B, each of which has used up an id

    def is_for(self, data: RunData, destination: Destination) -> bool:
        return (self.id, self.project, self.entity) == (data.id, destination.project, destination.entity)

    def covers(self, data: RunData, destination: Destination) -> bool:
        return (
            self.is_for(data, destination)
            and (self.mode == ONLINE or destination.mode != ONLINE)
            and self.points >= len(data.rows)
            and data.status in (self.status, UNFINISHED)
        )


@dataclass(frozen=True)
class RunFolder:
    """Only the holder of its lock may write."""

    home: Path
    name: str

    @property
    def staging(self) -> Path:
        return self.home / PRIVATE / "staging" / self.name

    def lock(self) -> BaseFileLock:
        return lock(self.home / PRIVATE / "locks" / self.name)

    def receipt(self) -> Receipt | None:
        for mode in _PREFIXES:
            with suppress(OSError, ValueError, TypeError):
                return Receipt(**json.loads((self._folder(mode) / _RECEIPT).read_bytes()))
        return None

    def lacks(self, data: RunData, destination: Destination) -> bool:
        receipt = self.receipt()
        return receipt is None or not receipt.covers(data, destination)

    def clear_staging(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)

    def fill(self, staged: Path, receipt: Receipt) -> None:
        (staged / _RECEIPT).write_text(json.dumps(receipt._asdict()))
        for mode in _PREFIXES:
            with suppress(FileNotFoundError):  # moved, not deleted, so that a kill leaves no half
                self._folder(mode).rename(self.staging / mode)
        staged.rename(self._folder(receipt.mode))
        self.clear_staging()

    def _folder(self, mode: str) -> Path:
        return self.home / f"{_PREFIXES[mode]}{self.name}"


Source = Callable[[], tuple[RunFolder, RunData]]


def wandb_folder(run: Run) -> Path:
    jobs = run.path.parent.parent
    return (jobs.parent if jobs.name == "runs" else jobs) / "wandb"


def read_seed(run: Run) -> tuple[RunFolder, RunData]:
    """Each training of a seed has a folder of its own."""
    data = seed_data(run)
    return RunFolder(wandb_folder(run), data.id), data
