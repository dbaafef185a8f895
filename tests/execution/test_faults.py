"""Whatever befalls a command, nothing finished is lost, nothing hangs, and it says what happened."""

import linecache
import os
import random
import resource
import signal
import time
from pathlib import Path

import numpy as np
import own_learner
import pytest
from helpers import job
from studies import (
    STUDY,
    UPDATES,
    Command,
    assert_uninterrupted,
    home,  # noqa: F401
    numbers,
    own_job,
    progress_of,
    train,
    uninterrupted,
    updates,
)

from crax import load_results
from crax.errors import CraxError, Interrupted
from crax.execution import pool
from crax.execution.announce import announce
from crax.execution.runner import run_job
from crax.storage.store import find_runs, load_arrays

KILLS = int(os.environ.get("CRAX_KILLS", 2))


def finish(seeds):
    Path("slow").unlink(missing_ok=True)
    assert not train(job(*STUDY, f"seed={seeds}"))
    assert_uninterrupted(seeds)


def frozen_in_a_write(command, old):
    def writing():
        return set(Path("study").rglob("*.partial")) - old

    if not (command.workers() and writing()):
        return False
    command.signal(signal.SIGSTOP, group=True)
    if not (caught := writing()):
        command.signal(signal.SIGCONT, group=True)
    return caught


def test_sigkill_at_random_moments():
    rng = random.Random(0)
    train(job(*STUDY, "seed=0"))
    Path("slow").touch()
    saved, in_writes = {}, 0
    for kill in range(KILLS):
        target, old = len(updates()) + rng.randint(2, 4), set(Path("study").rglob("*.partial"))
        workers = 1 + kill // 2 % 2
        command = Command(*STUDY, "seed=[0,1,2,3]", "checkpoint_seconds=0", f"workers={workers}")
        if kill % 5 == 4:
            time.sleep(rng.uniform(0, 4))  # somewhere in its start
        else:
            command.wait_until(lambda n=target: len(updates()) >= n, pause=0.002)
            time.sleep(rng.uniform(0, 0.03))
            if kill % 2:
                command.wait_until(lambda c=command, o=old: frozen_in_a_write(c, o), pause=0)
        command.signal(signal.SIGKILL, group=True)
        command.end(-signal.SIGKILL)

        in_writes += bool(set(Path("study").rglob("*.partial")) - old)
        assert [run.read()["status"] for run in find_runs("study")] == ["finished", *["unfinished"] * 3]
        for path in Path("study").rglob("*.checkpoint.npz"):
            before, saved[path] = saved.get(path, 0), load_arrays(path)["trainer.updates"]
            assert saved[path] >= before
    print(f"{in_writes} of {KILLS} kills cut a write short")
    finish([0, 1, 2, 3])
    assert saved and all(len(progress_of(seed)) <= UPDATES + 2 * KILLS for seed in range(4))


@pytest.mark.parametrize(
    ("number", "group", "status"),
    [
        (signal.SIGINT, False, 130),
        (signal.SIGTERM, False, 143),
        (signal.SIGTERM, True, 143),
        (signal.SIGHUP, True, -signal.SIGHUP),
    ],
)
def test_a_signal_saves_every_update_and_ends_the_sweep(number, group, status):
    Path("slow").touch()
    command = Command("-m", *STUDY, "output_dir=study,later")
    command.wait_for_training([0])
    command.signal(number, group)
    assert ("Run the same command again" in command.end(status)) == (status > 0)
    finish([0])
    assert progress_of(0) == list(range(UPDATES))


def catches_sigterm(pid):
    mask = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return int(mask, 16) >> (signal.SIGTERM - 1) & 1


@pytest.mark.parametrize(("number", "worker"), [(signal.SIGINT, 0), (signal.SIGTERM, 0), (signal.SIGINT, 1)])
def test_a_signal_while_starting(number, worker):
    Path("slow").touch()
    command = Command(*STUDY)
    command.wait_until(command.workers if worker else lambda: catches_sigterm(command.process.pid))
    command.signal(number, group=True)
    assert "Run the same command again" in command.end(128 + number)
    assert not any(log.read_text() for log in Path("study").rglob("*.log"))


def test_a_killed_worker_and_a_full_disk_each_fail_only_their_own_seeds():
    Path("slow").touch()
    command = Command(*STUDY, "seed=[0,1,2]", "workers=3", "checkpoint_seconds=0")
    command.wait_for_training([0, 1, 2])
    pids = {update["seeds"][0]: update["pid"] for update in updates()}
    os.kill(pids[0], signal.SIGKILL)
    # Room for own_learner's log, but not for a checkpoint.
    resource.prlimit(pids[1], resource.RLIMIT_FSIZE, (30_000, 30_000))
    command.wait_until(lambda: pids[1] not in command.workers())
    Path("slow").unlink()

    output = command.end(1)
    assert "a worker was killed by SIGKILL" in output and "seed_1.checkpoint.npz: File too large" in output
    assert [run.status() for run in find_runs("study")] == ["unfinished", "unfinished", "finished"]
    finish([0, 1, 2])
    assert progress_of(0).count(0) == progress_of(1).count(0) == 1


def test_a_worker_that_hangs_is_killed(monkeypatch, capsys):
    def start_frozen(log, start=pool._Process):
        workers.append(start(log))
        workers[0].send_signal(signal.SIGSTOP)
        signal.raise_signal(signal.SIGTERM)
        return workers[0]

    workers = []
    monkeypatch.setattr(pool, "GRACE_SECONDS", 0.1)
    monkeypatch.setattr(pool, "_Process", start_frozen)
    announce(study := job(*STUDY))
    with pytest.raises(Interrupted):
        run_job(study)
    assert workers[0].returncode == -signal.SIGKILL and "did not stop" in capsys.readouterr().err


def test_an_unwritable_folder_is_one_line():
    Path("study").touch()
    assert Command("-m", *STUDY).end(1).count("\n") == 1


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: data[:900] + b"?!" + data[902:]])
def test_a_damaged_checkpoint_starts_only_its_own_seed_again(damage):
    study = job(*STUDY, "seed=[0,1]")
    train(study, stop_after=20)
    study.run(1).checkpoint.write_bytes(damage(study.run(1).checkpoint.read_bytes()))
    assert set(train(study)) == {f"{study.run(1).checkpoint} is damaged, so that seed starts again"}
    assert (len(progress_of(0)), len(progress_of(1))) == (UPDATES, UPDATES + 20)
    assert_uninterrupted([0, 1])


def test_a_checkpoint_of_other_code_is_kept_and_explained():
    train(study := job(*STUDY), stop_after=5)
    study.config["representation"]["width"] += 1
    with pytest.raises(CraxError, match="do not fit this code"):
        train(study)
    assert study.run(0).checkpoint.exists()


def test_a_damaged_record_and_a_leftover_checkpoint_are_mended():
    study = job(*STUDY, "seed=[0,1]")
    train(study, stop_after=20)
    leftover = study.run(1).checkpoint.read_bytes()
    study.run(0).path.write_text('{"format": 1, "cur')
    train(study)
    study.run(1).checkpoint.write_bytes(leftover)
    train(study)
    assert len(updates()) == UPDATES
    assert_uninterrupted([0, 1])


def test_two_commands_on_one_folder_train_each_run_once():
    Path("slow").touch()
    first = Command(*STUDY, "seed=[0,1]", "workers=1")
    first.wait_for_training([0, 1])
    second = Command(*STUDY, "seed=[1,2]", "workers=1")
    second.wait_until(lambda: "another command is training" in second.output)
    Path("slow").unlink()
    first.end()
    second.end()
    assert all(progress_of(seed) == list(range(UPDATES)) for seed in range(3))
    assert_uninterrupted(range(3))


def test_a_diverged_seed_fails_alone_and_stays_failed():
    study = own_job("seed=[0,1,2]", diverge=1)
    train(study, stop_after=12)
    train(study)
    for seed in (0, 2):
        np.testing.assert_equal(numbers(study.run(seed)), uninterrupted()[seed])
    assert run_job(study).errors == ["seed 1 diverged: a loss was not finite after 168 steps"]
    points = load_results("study").groupby(["seed", "status"])["step"].max()
    assert points.to_dict() == {(0, "finished"): 525, (1, "failed"): 168, (2, "finished"): 525}


def test_a_long_run_says_why_it_is_not_replayed():
    [notice] = {*train(own_job("seed=0", "steps=21000"), stop_after=3)}
    assert "without call replay, as Watched.loss in own_learner.py reads a value out of a tensor" in notice


def test_failed_jobs_do_not_stop_a_sweep_and_are_all_listed():
    sweep = ["learner=own", "+learner.crash=1,0,2", "+learner.diverge=1", "seed=0,1", "workers=1"]
    output = Command("-m", *STUDY, *sweep, "--config-dir=conf").end(1)
    failures = output.partition("3 of 3 jobs failed:\n")[2].splitlines()
    assert "seed 1 diverged" in failures[2] and "crax-report study" in output
    for number, line in ((1, 0), (2, 4)):
        error, _, place = failures[line].rpartition(" (at own_learner.py:")
        assert error.endswith(f"(+learner.crash={number}): RuntimeError: crash number {number}")
        assert "raise" in linecache.getline(own_learner.__file__, int(place.removesuffix(")")))
        assert "own_learner.py" in Path(failures[line + 1].removeprefix("    log: ")).read_text()
