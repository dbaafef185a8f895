"""Hands checked jobs to Hydra's launcher, and gets an outcome for each, whatever becomes of it."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from multiprocessing import resource_tracker
from typing import Any

import joblib
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from crax.errors import Interrupted
from crax.runs.job import Job
from crax.study import signals
from crax.study.runner import Outcome, run_job

POLL_SECONDS = 0.2
KILL_WAIT_SECONDS = 60  # for what follows Slurm's SIGTERM, by default after 30 s. If nothing does, train on
_stopped: list[int] = []  # the signals that one of joblib's processes has had


def launcher_kind(hydra: Any) -> str:
    """Such as Basic, Joblib, Slurm, or Local for submitit's local executor."""
    return hydra.launcher._target_.rpartition(".")[2].removesuffix("Launcher")


def launch(sweeper: Any, jobs: Sequence[Job]) -> list[Outcome]:
    hydra = sweeper.config.hydra
    with read_write(hydra):
        hydra.sweep.dir = str(jobs[0].output).replace("${", r"\${")
        hydra.job.chdir = False  # paths are relative to where the command was given
    kind = launcher_kind(hydra)
    if kind in ("Slurm", "Local"):
        results = _submit(sweeper, jobs, len(jobs) if kind == "Local" else 1)
    elif kind == "Joblib":
        results = _in_parallel(sweeper, jobs)
    else:
        results = _start(_launcher(sweeper, run_job), jobs)
    return [_outcome(job, result) for job, result in zip(jobs, results, strict=True)]


class _Loader:
    """Stands in for Hydra's, which composes a job as it starts, from files that may have changed by then."""

    def load_sweep_config(self, master: DictConfig, overrides: list[str]) -> DictConfig:
        cfg = deepcopy(master)
        OmegaConf.set_readonly(cfg.hydra, False)
        with open_dict(cfg):
            (cfg.job,) = overrides
        return cfg


def _launcher(sweeper: Any, run: Callable[[Job], Outcome]) -> Any:
    sweeper.setup(
        hydra_context=replace(sweeper.hydra_context, config_loader=_Loader()),
        task_function=lambda cfg: run(pickle.loads(bytes.fromhex(cfg.job))),
        config=sweeper.config,
    )
    return sweeper.launcher


def _start(launcher: Any, jobs: Sequence[Job]) -> Sequence[Any]:
    """For each job, Hydra's JobReturn or an error."""
    try:
        return launcher.launch([[pickle.dumps(job).hex()] for job in jobs], initial_job_idx=0)
    except Exception as error:
        return [error] * len(jobs)


def _outcome(job: Job, result: Any) -> Outcome:
    error = result if isinstance(result, Exception) else result._return_value
    if isinstance(error, Outcome):
        return error
    if not job.pending():  # it ended before the launcher failed
        return run_job(job)
    summary = " ".join(str(error).splitlines()[:2])
    return Outcome(job, [f"{type(error).__name__}: {summary}"])


def _submit(sweeper: Any, jobs: Sequence[Job], at_once: int) -> Sequence[Any]:
    from unittest.mock import patch  # these are slow to import

    import submitit

    def wait(submitted: Any, results: Any = submitit.Job.results) -> list[Any]:
        """Hydra's plugin would give up on all jobs at the first that died."""
        try:
            return results(submitted)
        except Exception as error:
            return [error]

    launcher = _launcher(sweeper, partial(_until_requeued, at_once=at_once))
    logs = launcher.params["submitit_folder"].removesuffix("/%j")
    print(f"crax: submitting {len(jobs)} jobs. Their logs will be in {logs}", file=sys.stderr)
    try:
        with patch.object(submitit.Job, "results", wait):
            return _start(launcher, jobs)
    except Interrupted:
        print("crax: submitted jobs go on until they end or are cancelled", file=sys.stderr)
        raise


def _until_requeued(job: Job, at_once: int) -> Outcome:
    while True:
        try:
            return run_job(job, at_once)
        except Interrupted as interruption:
            # All is saved. submitit requeues at its own signal, and lets SIGTERM pass, which may come first.
            signal.raise_signal(interruption.args[0])
            time.sleep(KILL_WAIT_SECONDS)


def _in_parallel(sweeper: Any, jobs: Sequence[Job]) -> Sequence[Any]:
    """joblib kills its processes at any exception, so signals are passed on to them and raised afterwards."""
    at_once = min(len(jobs), joblib.effective_n_jobs(sweeper.config.hydra.launcher.n_jobs))
    launcher = _launcher(sweeper, run_job if at_once == 1 else partial(_unless_stopped, at_once=at_once))
    launcher.joblib |= {"n_jobs": at_once, "initializer": partial(_obey, os.getpid())}
    if at_once == 1:  # joblib stays in this process
        return _start(launcher, jobs)

    def pass_on() -> None:
        while not over.wait(POLL_SECONDS):
            for process in multiprocessing.active_children() if received else ():
                process.terminate()

    over = threading.Event()
    resource_tracker.ensure_running()  # if left to joblib, this would unblock the signals
    with signals.deferred() as received:
        threading.Thread(target=pass_on, daemon=True).start()
        with signals.blocked():
            results = _start(launcher, jobs)
        over.set()
    return results


def _obey(parent: int) -> None:
    """Makes one of joblib's processes take no further job after a signal, and end with its parent."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_SECONDS)
        os._exit(1)  # its workers notice, and save

    threading.Thread(target=watch, daemon=True).start()
    for number in signals.STOPPING:
        signal.signal(number, lambda number, _: _stopped.append(number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signals.STOPPING)


def _unless_stopped(job: Job, at_once: int) -> Outcome:
    if not _stopped:
        try:
            return run_job(job, at_once)
        except Interrupted as interruption:
            _stopped.append(interruption.args[0])
    return Outcome(job, [f"stopped by {signal.Signals(_stopped[0]).name}"])
