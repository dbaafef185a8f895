"""The W&B client: quiet, with no prompt, and logging only what it is given."""

import os
import resource
import shutil
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import wandb

from crax.errors import CraxError
from crax.storage.store import FAILED, FINISHED, UNFINISHED
from crax.tracking.destination import AUTO, OFFLINE, ONLINE, Destination
from crax.tracking.run_data import RunData
from crax.tracking.run_folder import Receipt, RunFolder

TIMEOUT_SECONDS = 30
MAX_DELETIONS = 20  # that one upload skips over
RETRIES, RETRY_SECONDS = 3, 1  # few, as the client retries even for a deleted run. It takes whole seconds
_EXIT_CODES = {FINISHED: 0, FAILED: 1, UNFINISHED: 255}  # the last is the client's own for Ctrl-C
# Set by an agent or a script above us, these would merge our runs, rewind them or change their config.
_INHERITED = ("SWEEP_ID", "SWEEP_PARAM_PATH", "LAUNCH", "SERVICE", "RESUME", "RESUME_FROM", "FORK_FROM")


@contextmanager
def connect(destination: Destination) -> Generator[Destination]:
    """Starts the client. Gives the destination with its mode decided, which takes no network call."""
    for name in _INHERITED:
        os.environ.pop(f"WANDB_{name}", None)
    scratch = TemporaryDirectory(ignore_cleanup_errors=True)
    os.environ.update(
        WANDB_ERROR_REPORTING="false", WANDB_CACHE_DIR=scratch.name, WANDB_DATA_DIR=scratch.name
    )
    if destination.mode != AUTO:
        os.environ["WANDB_MODE"] = destination.mode
    settings = wandb.Settings(
        silent=True,
        console="off",
        host="",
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
        x_graphql_retry_max=RETRIES,
        x_graphql_retry_wait_min_seconds=RETRY_SECONDS,
        x_graphql_retry_wait_max_seconds=RETRY_SECONDS,
        init_timeout=TIMEOUT_SECONDS,
        finish_timeout=TIMEOUT_SECONDS,
        finish_timeout_raises=True,
    )
    wandb.setup(settings)
    try:
        yield destination._replace(mode=ONLINE if _can_go_online() else OFFLINE)
    finally:
        with scratch, suppress(ConnectionError):  # wandb-core has died, which each run has reported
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

    def __init__(self, folder: RunFolder, data: RunData, destination: Destination) -> None:
        self.folder, self.data, self.destination, self.points = folder, data, destination, 0
        self.online, receipt = destination.mode == ONLINE, folder.receipt()
        self.deletions = receipt.deletions if receipt and receipt.is_for(data, destination) else 0
        folder.clear_staging()
        folder.staging.mkdir(parents=True)  # where wandb cannot, it writes to /tmp instead of failing
        self.run = self._open()

    def extend(self, data: RunData) -> None:
        self.data = data
        for step, row in list(data.rows.items())[self.points :]:
            self.run.log({key: self._portable(key, step, row[key]) for key in row}, step=step, commit=True)
            self.points += 1

    def finish(self) -> None:
        data, url = self.data, self.run.project_url if self.online else None
        self.run.summary.update({"status": data.status, "error": data.error})
        self.run.finish(_EXIT_CODES[data.status])
        # After a refusal the client drops the data and still finishes without an exception.
        if "filestream: fatal error" in Path(self.run.settings.log_internal).read_text():
            raise CraxError("the server refused the run's data")
        # Studies get shared. The client's logs hold absolute paths, and online so does its copy of the run.
        staged = Path(self.run.settings.sync_dir)
        shutil.rmtree(staged if self.online else staged / "logs", ignore_errors=True)
        staged.mkdir(exist_ok=True)
        receipt = Receipt(data.id, data.status, self.points, *self.destination, url, self.deletions)
        self.folder.fill(staged, receipt)

    def _open(self) -> wandb.Run:
        """The server answers 409 to the id of a deleted run, so the run then takes the next id."""
        for _ in range(MAX_DELETIONS):
            try:
                return self._init()
            except wandb.Error as error:
                if "HTTP 409" not in str(error):
                    raise
                self.deletions += 1
        return self._init()

    def _init(self) -> wandb.Run:
        data = self.data
        return wandb.init(
            mode="online" if self.online else "offline",
            project=self.destination.project,
            entity=self.destination.entity,
            dir=self.folder.staging.absolute(),
            id=f"{data.id[-60:]}-{self.deletions}" if self.deletions else data.id,
            name=data.name,
            group=data.group,
            job_type=data.job_type,
            tags=data.tags,
            config=data.config,
            resume="allow" if self.online else None,
            reinit="create_new",
            settings=wandb.Settings(stop_fn=lambda: None),  # the UI's stop button would end every run
        )

    def _portable(self, key: str, step: int, value: Any) -> Any:
        """The client would also make a table an artifact, which an offline run finds by its absolute path."""
        if self.online or not isinstance(value, wandb.Table):
            return value
        value.bind_to_run(self.run, key, step)
        return value.to_json(self.run)
