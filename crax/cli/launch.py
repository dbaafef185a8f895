"""Runs checked jobs under the chosen launcher, and gets an outcome for each, whatever becomes of it."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from multiprocessing import resource_tracker
from types import SimpleNamespace
from typing import Any

import joblib
from hydra.core import utils
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from omegaconf import DictConfig, OmegaConf

from crax.errors import Interrupted
from crax.execution.pool import reusing_workers
from crax.execution.runner import Outcome, run_job
from crax.storage.job import Job
from crax.system import signals

POLL_SECONDS = 0.2
KILL_WAIT_SECONDS = 60  # Slurm kills a job 30 s after SIGTERM by default. One that is spared trains on
_stopped: list[int] = []  # the signals that one of joblib's processes has had
Task = tuple[Job, DictConfig]  # with its whole config, which Hydra's callbacks get


def launcher_kind(hydra: Any) -> str:
    """Such as Basic, Joblib, Slurm, or Local for submitit's local executor."""
    return hydra.launcher._target_.rpartition(".")[2].removesuffix("Launcher")


def launch(context: Any, tasks: Sequence[Task]) -> list[Outcome]:
    """Calls submitit and joblib itself: Hydra's plugins reread conf/ later, and stop if one job dies."""
    HydraConfig.instance().set_config(deepcopy(tasks[0][1]))  # which makes it read-only
    kind, call = launcher_kind(HydraConfig.get()), partial(_call, context, Singleton.get_state())
    try:
        if kind in ("Slurm", "Local"):
            results = _submit(kind.lower(), call, tasks)
        else:
            results = _in_parallel(call, tasks) if kind == "Joblib" else _by_plugin(context, tasks)
    except Exception as error:
        results = [error] * len(tasks)
    return [_outcome(job, result) for (job, _), result in zip(tasks, results, strict=True)]


def _call(context: Any, state: Any, run: Callable[[Job], Outcome], task: Task) -> Any:
    """Runs a job, in any process, as Hydra's launchers do."""
    Singleton.set_state(state)
    utils.setup_globals()
    return utils.run_job(lambda _: run(task[0]), task[1], "hydra.sweep.dir", "hydra.sweep.subdir", context)


def _by_plugin(context: Any, tasks: Sequence[Task]) -> Sequence[Any]:
    """The plugin's loader gives it the configs that were checked, as the files may have changed since."""
    configs: Any = {tuple(OmegaConf.to_container(cfg.hydra.overrides.task) or ()): cfg for _, cfg in tasks}
    loader = SimpleNamespace(load_sweep_config=lambda _, overrides: configs[tuple(overrides)])
    context = replace(context, config_loader=loader)
    launcher = Plugins.instance().instantiate_launcher(
        context, lambda _: run_job(tasks[HydraConfig.get().job.num][0]), tasks[0][1]
    )
    with reusing_workers():
        return launcher.launch(list(configs), initial_job_idx=0)


def _outcome(job: Job, result: Any) -> Outcome:
    error = result if isinstance(result, Exception) else result._return_value  # of Hydra's JobReturn
    if isinstance(error, Outcome):
        return error
    if not job.pending():  # it ended before the launcher failed
        return run_job(job)
    return Outcome(job, [f"{type(error).__name__}: {' '.join(str(error).splitlines()[:2])}"])


def _submit(cluster: str, call: Callable[..., Any], tasks: Sequence[Task]) -> Sequence[Any]:
    import submitit  # slow to import

    from crax.cli.slurm import Watcher

    keys: Any = OmegaConf.to_container(HydraConfig.get().launcher, resolve=True)
    folder, timeouts, _ = keys.pop("submitit_folder"), keys.pop("max_num_timeout", 0), keys.pop("_target_")
    executor = submitit.AutoExecutor(folder, cluster, slurm_max_num_timeout=timeouts)
    common = BaseQueueConf.__annotations__  # the keys that all executors know
    executor.update_parameters(**{key if key in common else f"{cluster}_{key}": keys[key] for key in keys})
    run: Any = partial(call, partial(_until_requeued, at_once=len(tasks) if cluster == "local" else 1))
    run.checkpoint = partial(submitit.helpers.DelayedSubmission, run)  # what a requeued job calls
    logs = folder.removesuffix("/%j")
    print(f"crax: submitting {len(tasks)} jobs. Their logs will be in {logs}", file=sys.stderr)
    try:
        submitted, watcher = executor.map_array(run, tasks), Watcher(delay_s=600)
        for job in submitted:
            job.watcher = watcher  # local jobs use none
        return [job.exception() or job.results()[0] for job in submitted]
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


def _in_parallel(call: Callable[..., Any], tasks: Sequence[Task]) -> Sequence[Any]:
    """joblib kills its processes at any exception, so signals are passed on to them and raised afterwards."""
    keys = {key: HydraConfig.get().launcher[key] for key in ("n_jobs", "timeout", "verbose")}
    at_once = keys["n_jobs"] = min(len(tasks), joblib.effective_n_jobs(keys["n_jobs"]))
    if at_once == 1:
        return [call(run_job, task) for task in tasks]

    def pass_on() -> None:
        while not over.wait(POLL_SECONDS):
            for process in multiprocessing.active_children() if received else ():
                process.terminate()

    over, run = threading.Event(), partial(_unless_stopped, at_once=at_once)
    parallel = joblib.Parallel(backend="loky", initializer=partial(_set_up_process, os.getpid()), **keys)
    resource_tracker.ensure_running()  # if left to joblib, this would unblock the signals
    with signals.deferred() as received:
        threading.Thread(target=pass_on, daemon=True).start()
        try:
            with signals.blocked():
                return parallel(joblib.delayed(call)(run, task) for task in tasks)
        except Exception as error:  # a signal, if there was one, is the cause to report
            return [error] * len(tasks)
        finally:
            over.set()


def _set_up_process(parent: int) -> None:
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
