"""Shared by the tests of sweeps: a tiny study, trained in this process or by real commands."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CRAX, METHODS, QUIET, REPLAY, SMALL, job

from crax.execution.announce import announce
from crax.execution.worker import Worker
from crax.storage.store import find_runs, load_arrays

UPDATES = 25  # too few to be recorded, which the watched learner would refuse
TINY = [*SMALL, *REPLAY, *METHODS["GRU-CRAux"], *QUIET, "env.size=1", "env.horizon=12"]
STUDY = [*TINY, f"steps={21 * UPDATES}", "learner._target_=own_learner.Watched", "output_dir=study"]
# The schema of a built-in option refuses new keys, so a user's keys come in a file of their own.
OWN_KEYS = """\
name: own
_target_: own_learner.Watched
width: 10
gae_lambda: 0.9
value_weight: 0.5
entropy_weight: 0.1
final_entropy_weight: 0.01
normalisation_rate: 0.01
"""
PATIENCE = 240  # seconds


def own_job(*overrides, **keys):
    """The study, with further keys for its learner."""
    study = job(*STUDY, *overrides)
    study.config["learner"] |= keys
    return study


def train(study, stop_after=None, announced=False):
    """Does a worker's part in this process, up to its `stop_after`-th update. Returns its notices."""
    stop, notices, start = threading.Event(), [], len(updates())
    if stop_after:
        stop.is_set = lambda: len(updates()) - start >= stop_after
    if not announced:
        announce(study)
    torch.set_flush_denormal(True)
    try:
        Worker(study, "cpu", lambda notice=None, **_: notices.append(notice), stop).train()
    finally:
        torch.set_flush_denormal(False)
    return list(filter(None, notices))


def updates():
    """What own_learner has logged."""
    lines = Path("updates").read_text().split("\n")[:-1] if Path("updates").exists() else []
    return list(map(json.loads, lines))


def progress_of(seed):
    return [round(update["progress"] * UPDATES) for update in updates() if seed in update["seeds"]]


def numbers(run):
    return run.read()["curve"], load_arrays(run.agent)


@cache
def uninterrupted():
    """The numbers of seeds 0 to 7, trained together in one go."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        study = job(*STUDY, f"seed={list(range(8))}")
        train(study)
        return [numbers(study.run(seed)) for seed in study.seeds]


def assert_uninterrupted(seeds, folder="study"):
    runs = {run.read()["seed"]: run for run in find_runs(folder)}
    for seed in seeds:
        np.testing.assert_equal(numbers(runs[seed]), uninterrupted()[seed])
    assert not [*Path(folder).rglob("*.partial"), *Path(folder).rglob("*.checkpoint.npz")]


def wait_until(condition, pause=0.02):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


class Command:
    """crax in a session of its own, as a terminal would run it."""

    def __init__(self, *arguments, env=None):
        self.file = Path(tempfile.mkstemp(".out", dir=".")[1])
        with self.file.open("wb") as out:
            self.process = subprocess.Popen(
                [*CRAX, *arguments],
                stdout=out,
                stderr=out,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # even under nohup
                env=os.environ | (env or {}),
            )

    @property
    def output(self):
        return self.file.read_text()

    def processes(self, named=""):
        """The ids of those alive in its session."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                state, _, _, session = (folder / "stat").read_text().rpartition(")")[2].split()[:4]
                if int(session) == self.process.pid and state != "Z":
                    found += [int(folder.name)] * (named in (folder / "cmdline").read_text())
        return found

    def workers(self):
        return self.processes("crax.execution.worker")

    def wait_until(self, condition, pause=0.02):
        def holds():
            ended, result = self.process.poll() is not None, condition()
            assert result or not ended, self.output
            return result

        return wait_until(holds, pause)

    def wait_for_training(self, seeds):
        self.wait_until(lambda: all(len(progress_of(seed)) > 3 for seed in seeds))

    def signal(self, number, group=False):
        (os.killpg if group else os.kill)(self.process.pid, number)

    def end(self, status=0):
        """Waits for it and for all that it started. Returns its output."""
        assert self.process.wait(PATIENCE) == status, self.output
        assert status < 0 or not self.workers()
        wait_until(lambda: not self.processes())
        assert "Traceback" not in self.output, self.output
        return self.output


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Works in a user's folder, and leaves no process behind there."""
    shutil.copy(Path(__file__).with_name("own_learner.py"), tmp_path)
    (tmp_path / "conf/learner").mkdir(parents=True)
    (tmp_path / "conf/learner/own.yaml").write_text(OWN_KEYS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own_learner", raising=False)
    commands, begin = [], Command.__init__

    def remember(command, *arguments, **keys):
        if sys.platform != "linux":
            pytest.skip("finds processes in /proc")
        begin(command, *arguments, **keys)
        commands.append(command)

    monkeypatch.setattr(Command, "__init__", remember)
    yield
    for command in commands:
        for pid in command.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        command.process.wait()
