"""Shows stored studies in W&B: a run for each seed, and one for the report."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from crax.errors import require
from crax.report import write_report
from crax.storage.store import find_runs
from crax.tracking.client import connect
from crax.tracking.destination import DISABLED, ONLINE, requested
from crax.tracking.overview import overview_data
from crax.tracking.run_folder import RunFolder, Source, read_seed, wandb_folder
from crax.tracking.status import upload_status
from crax.tracking.uploader import Uploader


def publish(folders: Sequence[Path], options: dict[str, str]) -> None:
    """`options` has the mode, and the project and entity if not those that the first run stores."""
    runs = find_runs(*folders)
    asked = requested(runs[0].read()["config"]["wandb"] | options)
    require(asked.mode != DISABLED, "WANDB_MODE is disabled. Unset it, or give --mode")
    sources: list[Source] = [partial(read_seed, run) for run in runs]
    with TemporaryDirectory() as scratch, connect(asked) as destination:
        require(asked.mode != ONLINE or destination.mode == ONLINE, "found no W&B key. Run: wandb login")
        title = ", ".join(folder.resolve().name for folder in folders)
        trainings = [run.read()["id"] for run in runs]
        overview = overview_data(write_report(folders, Path(scratch)), title, trainings)
        sources.append(lambda: (RunFolder(wandb_folder(runs[0]), "report"), overview))
        report = partial(print, "crax-publish:", file=sys.stderr)
        uploader = Uploader(sources, destination, report, resend=True)
        uploader.close()
    for sentence in upload_status((*source(), asked) for source in sources):
        print(sentence)
    require(not uploader.errors, "not every run was published")
