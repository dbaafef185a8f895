"""The W&B client: quiet, with no prompt, and logging only what it is given."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import wandb

from crax.errors import CraxError
from crax.runs.store import FAILED, FINISHED, UNFINISHED
from crax.tracking.destination import AUTO, OFFLINE, ONLINE, Destination
from crax.tracking.entry import Entry
from crax.tracking.slot import PRIVATE, Receipt, Slot

TIMEOUT_SECONDS = 30
_EXIT_CODES = {FINISHED: 0, FAILED: 1, UNFINISHED: 255}  # the last is the client's own for Ctrl-C
# Set by an agent or a script above us, these would merge our runs, rewind them or change their config.
_INHERITED = ("SWEEP_ID", "SWEEP_PARAM_PATH", "LAUNCH", "SERVICE", "RESUME", "RESUME_FROM", "FORK_FROM")


@contextmanager
def connect(destination: Destination, home: Path) -> Iterator[Destination]:
    """Starts the client. Gives the destination with its mode decided, which takes no network call."""
    for name in _INHERITED:
        os.environ.pop(f"WANDB_{name}", None)
    private = str(home.absolute() / PRIVATE)
    os.environ.update(WANDB_ERROR_REPORTING="false", WANDB_CACHE_DIR=private, WANDB_DATA_DIR=private)
    if destination.mode != AUTO:
        os.environ["WANDB_MODE"] = destination.mode
    settings = wandb.Settings(
        silent=True,
        console="off",
        symlink=False,
        save_code=False,
        disable_git=True,
        disable_job_creation=True,
        label_disable=True,
        sagemaker_disable=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
        init_timeout=TIMEOUT_SECONDS,
        finish_timeout=TIMEOUT_SECONDS,
        finish_timeout_raises=True,
    )
    wandb.setup(settings)
    try:
        yield destination._replace(mode=ONLINE if _can_go_online() else OFFLINE)
    finally:
        with suppress(ConnectionError):  # wandb-core has died, which each run has reported
            wandb.teardown(_EXIT_CODES[UNFINISHED])


def _can_go_online() -> bool:
    try:
        return wandb.login(prompt=False, verify=False)
    except wandb.errors.AuthenticationError:  # a malformed key
        return False


def room_for_runs() -> int:
    """How many may be open at once. Each holds files, in this process and in wandb-core."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):  # macOS refuses an unlimited one
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return max(1, (resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 96) // 6)


class Upload:
    """An open W&B run. Online, the client drops the steps that the server has. Offline, it starts anew."""

    def __init__(self, slot: Slot, entry: Entry, destination: Destination) -> None:
        self.slot, self.destination, self.points = slot, destination, 0
        online = destination.mode == ONLINE
        slot.clear_staging()
        slot.staging.mkdir(parents=True)  # where wandb cannot, it writes to /tmp instead of failing
        self.run = wandb.init(
            mode="online" if online else "offline",
            project=destination.project,
            entity=destination.entity,
            dir=slot.staging.absolute(),
            id=entry.id,
            name=entry.name,
            group=entry.group,
            job_type=entry.job_type,
            tags=entry.tags,
            config=entry.config,
            resume="allow" if online else None,
            reinit="create_new",
            settings=wandb.Settings(stop_fn=lambda: None),  # the UI's stop button would end every run
        )
        self.url = self.run.project_url if online else None

    def extend(self, entry: Entry) -> None:
        for step, row in list(entry.rows.items())[self.points :]:
            self.run.log(row, step=step, commit=True)
            self.points += 1

    def finish(self, entry: Entry) -> None:
        self.run.summary.update({"status": entry.status, "error": entry.error})
        self.run.finish(_EXIT_CODES[entry.status])
        # After a refusal the client drops the data and still finishes without an exception.
        if "filestream: fatal error" in Path(self.run.settings.log_internal).read_text():
            raise CraxError("the server refused the run's data")
        receipt = Receipt(entry.id, entry.status, self.points, *self.destination, self.url)
        self.slot.fill(Path(self.run.settings.sync_dir), receipt)
