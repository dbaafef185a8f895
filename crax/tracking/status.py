"""Says where runs went, from their receipts, and what is left to do."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator

from crax.storage.job import Job
from crax.tracking.destination import AUTO, DISABLED, OFFLINE, ONLINE, Destination, requested
from crax.tracking.run_data import RunData
from crax.tracking.run_folder import LOG, RunFolder, read_seed


def job_status(jobs: Iterable[Job]) -> Iterator[str]:
    asked = ((job.run(seed), requested(job.config["wandb"])) for job in jobs for seed in job.seeds)
    return upload_status((*read_seed(run), to) for run, to in asked if to.mode != DISABLED and run.status())


def upload_status(runs: Iterable[tuple[RunFolder, RunData, Destination]]) -> Iterator[str]:
    sentences = Counter(_sentence(*run) for run in runs if not run[1].blank)
    for sentence, count in sentences.items():
        yield f"W&B: {count:,} {'run is' if count == 1 else 'runs are'} {sentence}"


def _sentence(folder: RunFolder, data: RunData, asked: Destination) -> str:
    receipt = folder.receipt()
    if receipt is None or not receipt.covers(data, asked._replace(mode=OFFLINE)):
        command = ["crax-publish", str(folder.home.parent), "--project", asked.project]
        command += ["--entity", asked.entity] if asked.entity else []
        command += ["--mode", asked.mode] if asked.mode != AUTO else []
        log = folder.home / LOG
        hint = f" (see {log})" if log.is_file() and log.stat().st_size else ""
        return f"missing or incomplete{hint}. Try again with: {shlex.join(command)}"
    if receipt.mode == ONLINE:
        return f"at {receipt.url}"
    why = ", not online: that needs a key (`wandb login`) and a server" if asked.mode == ONLINE else ""
    return f"offline in {folder.home}{why}. Upload with: {shlex.join(['wandb', 'sync', str(folder.home)])}"
