"""Runs the follower beside a job's training, and waits only so long for it."""

import json
import subprocess
import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress

from crax.storage.job import Job
from crax.storage.store import Run
from crax.tracking.destination import DISABLED, Destination, requested
from crax.tracking.run_folder import LOG, RunFolder, read_seed, wandb_folder

WAIT_SECONDS, WAIT_SECONDS_A_RUN = 30, 0.25
INTERRUPTED_SECONDS = 5


@contextmanager
def following(job: Job) -> Generator[None]:
    destination = requested(job.config["wandb"])
    seeds = [] if destination.mode == DISABLED else job.seeds
    runs = [run for run in map(job.run, seeds) if _pending(run, destination)]
    process = _start(runs, destination) if runs else None
    seconds: float = INTERRUPTED_SECONDS
    try:
        yield
        seconds = WAIT_SECONDS + WAIT_SECONDS_A_RUN * len(runs)
    finally:
        if process:
            _stop(process, seconds)


def _pending(run: Run, destination: Destination) -> bool:
    return not run.ended() or RunFolder.lacks(*read_seed(run), destination)


def _start(runs: list[Run], destination: Destination) -> subprocess.Popen[bytes] | None:
    home = wandb_folder(runs[0])
    arguments = [json.dumps(destination), str(runs[0].path.parent), *(run.path.name for run in runs)]
    try:
        home.mkdir(exist_ok=True)
        with (home / LOG).open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "crax.tracking.follower", *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # with no terminal, it can neither prompt nor get Ctrl-C
            )
    except OSError as error:
        print(f"crax: training without W&B: {error}", file=sys.stderr)
        return None


def _stop(process: subprocess.Popen[bytes], seconds: float) -> None:
    assert process.stdin is not None
    with process:
        try:
            with suppress(BrokenPipeError, subprocess.TimeoutExpired):
                process.stdin.write(b"\n")
                process.wait(seconds)
        finally:
            process.kill()
