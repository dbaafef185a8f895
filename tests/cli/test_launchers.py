"""How a sweep becomes jobs, and how they run under joblib and submitit. `make test-slurm` adds Slurm."""

import json
import os
import pickle
import signal
import subprocess
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import cloudpickle
import pytest
from helpers import QUIET, job
from studies import (
    PATIENCE,
    STUDY,
    UPDATES,
    Command,
    assert_uninterrupted,
    home,  # noqa: F401
    progress_of,
    train,
    updates,
    wait_until,
)

from crax.cli.train import main
from crax.execution import pool
from crax.execution.runner import run_single, usable_cores
from crax.storage.store import find_runs

JOBLIB = ["-m", *STUDY, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "seeds_per_job=2"]


def groups():
    """The seeds of each worker."""
    return sorted({update["pid"]: update["seeds"] for update in updates()}.values())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-m", "lanes=range(1,1000000000)"], "at most 1,000 jobs"),
        (["-m", "lanes=range(1,900)", "window=range(2,900)", "steps=range(100,999)"], "at most 1,000 jobs"),
        (["-m", "seed=range(5000)", "seeds_per_job=1"], "at most 1,000 jobs"),
        (["-m", "seed=range(5000)", "lanes=range(1,900)"], "100,000 runs"),
        (["-m", "lanes=8,0"], "lanes must be"),
        (["hydra/launcher=submitit_slurm"], "Add -m"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_written(arguments, cause, monkeypatch):
    monkeypatch.setattr("sys.argv", ["crax", *arguments])
    with pytest.raises(SystemExit) as stop:
        main()
    assert cause in stop.value.code and "\n" not in stop.value.code
    assert not Path("multirun_outputs").exists()


def test_paths_and_timing_play_no_part_in_where_results_go():
    Path("deep/er").mkdir(parents=True)
    model = (
        "discount: 0.9\nvalues: reward\nstates: 1\nactions: 2\nobservations: 1\nT: * uniform\nO: * uniform\n"
    )
    for n, path in enumerate(paths := ["deep/er/m.pomdp", "deep/m.pomdp"]):
        Path(path).write_text(f"{model}R: 0 : * : * : * {n}\n")
    common = ["env=pomdp_file", "steps=100", "representation.width=11", "output_dir='~/a b'", *STUDY[:5]]
    common += ["wandb.mode=disabled", "device=cpu", "hydra.job.chdir=true"]
    Path("home").mkdir()
    before = set(Path().iterdir())
    # The second aux_task.latent is the same run, as this method has no task.
    sweep = [f"env.path={','.join(paths)}", "aux_task.latent=3,4"]
    command = Command("-m", *common, *sweep, env={"HOME": str(Path("home").resolve())})
    command.end()
    assert set(Path().iterdir()) - before == {Path(command.file.name)}
    assert [run.path.parents[2].name for run in find_runs("home")] == ["a b", "a b"]


CALLBACK = """
import json
from itertools import count
from pathlib import Path
from types import SimpleNamespace

from hydra.experimental.callback import Callback

from crax.execution import pool


class Recorder(Callback):
    def on_job_start(self, config, **_):
        Path("conf/mine/a.yaml").write_text("lanes: [")  # while other jobs wait
        pool.train = lambda *_: ["not trained"]  # which would take seconds

    def on_job_end(self, config, job_return, **_):
        seen = [config.hydra.job.num, config.output_dir, list(job_return.cfg.seed), config.steps]
        with Path("seen").open("a") as file:
            file.write(json.dumps(seen) + "\\n")
"""


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local"])
def test_each_job_has_its_own_hydra_config_as_it_was_when_the_sweep_began(launcher):
    Path("recorder.py").write_text(CALLBACK)
    Path("conf/mine").mkdir()
    Path("conf/mine/a.yaml").write_text("# @package _global_\nsteps: 130\n")
    folder = "output_dir=o/${hydra:runtime.choices.env}"
    sweep = ["env=heaven_hell,shopping", "env.size=2", "seed=5", "+mine=a", folder, *QUIET]
    callback = ["+hydra.callbacks.mine._target_=recorder.Recorder", f"hydra/launcher={launcher}"]
    assert Command("-m", *sweep, *callback, env={"LOKY_MAX_CPU_COUNT": "2"}).end(1).count("not trained") == 2
    seen = sorted(map(json.loads, Path("seen").read_text().splitlines()))
    assert seen == [[0, "o/heaven_hell", [5], 130], [1, "o/shopping", [5], 130]]
    assert [run.read()["config"]["steps"] for run in find_runs("o/heaven_hell", "o/shopping")] == [130, 130]


def test_a_sweep_may_put_the_same_settings_in_two_folders(monkeypatch, capsys):
    for folder in ("one", "two"):
        train(job(*STUDY, "steps=105", f"output_dir={folder}"))
    monkeypatch.setattr("sys.argv", ["crax", "-m", *STUDY, "steps=105", "output_dir=one,two,./two"])
    main()
    output = capsys.readouterr().out
    assert output.count("crax-report one") == output.count("crax-report two") == 1


def test_two_labels_for_the_same_settings_make_one_run(monkeypatch):
    monkeypatch.setattr("crax.execution.pool.train", lambda study, *_: train(study, announced=True))
    monkeypatch.setattr("sys.argv", ["crax", "-m", *STUDY, "steps=105", "representation.label=One,Two"])
    main()
    assert len(updates()) == 5 and len([*Path("study/runs").iterdir()]) == 1


def test_slurm_limits_the_cores(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "8")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert usable_cores() == 4
    monkeypatch.delenv("SLURM_CPUS_PER_TASK")
    assert usable_cores() == 8


@pytest.mark.parametrize(
    ("number", "group", "status"),
    [(signal.SIGINT, True, 130), (signal.SIGTERM, False, 143), (signal.SIGKILL, False, -signal.SIGKILL)],
)
def test_joblib_saves_and_leaves_no_process(number, group, status):
    Path("slow").touch()
    command = Command(*JOBLIB, "seed=range(6)", env={"LOKY_MAX_CPU_COUNT": "2"})
    command.wait_for_training(range(4))
    command.signal(number, group)
    command.end(status)
    assert groups() == [[0, 1], [2, 3]]  # one worker for each core, and none for the job that waited
    Path("slow").unlink()
    if number == signal.SIGINT:
        Command(*JOBLIB, "seed=range(4)", "workers=1").end()
    else:
        train(job(*STUDY, "seed=[0,1,2,3]"))
    assert all(progress_of(seed) == list(range(UPDATES)) for seed in range(4))
    assert_uninterrupted(range(4))


def test_ctrl_c_while_joblib_starts():
    Path("slow").touch()
    command = Command(*JOBLIB, "seed=range(4)", "workers=1")
    command.wait_until(lambda: command.processes("popen_loky"))
    command.signal(signal.SIGINT, group=True)
    assert "Run the same command again" in command.end(130)


def test_a_job_that_dies_under_submitit_does_not_hide_the_others():
    train(job(*STUDY, "seed=0"))
    Path("slow").touch()
    command = Command("-m", *STUDY, "hydra/launcher=submitit_local", "seed=range(3)", "seeds_per_job=1")
    command.wait_for_training([1, 2])
    worker = next(update["pid"] for update in updates() if update["seeds"] == [1])
    os.kill(int(Path(f"/proc/{worker}/stat").read_text().rpartition(")")[2].split()[1]), signal.SIGKILL)
    wait_until(lambda: worker not in command.workers())
    Path("slow").unlink()
    output = command.end(1)
    assert (
        "submitting 2 jobs" in output and "1 of 3 jobs failed:\n  HeavenHell-1 GRU-CRAux (seed 1)" in output
    )
    assert [run.status() for run in find_runs("study")] == ["finished", "unfinished", "finished"]


@pytest.fixture
def submit(monkeypatch):
    """Submits one job to a stand-in for Slurm that runs nothing, and whose accounts go through `states`."""
    scripts = {
        "srun": "",
        "sbatch": "echo Submitted batch job 7",
        "sacct": 'echo "JobID|State"; echo "7|$(head -1 states)"; sed -i 1d states',
    }
    Path("bin").mkdir()
    for name, script in scripts.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    hours = SimpleNamespace(time=count(0, 3600).__next__, sleep=lambda _: None)
    monkeypatch.setattr("submitit.core.core._time", hours)

    def submit(*arguments, states=("FAILED",)):
        Path("states").write_text("".join(f"{state}\n" for state in states))
        monkeypatch.setattr("sys.argv", ["crax", "+cluster=slurm", "output_dir=study", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code

    return submit


def test_a_suspended_job_is_waited_for_and_can_be_requeued(submit):
    states = ["PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "REQUEUE_HOLD", "CANCELLED by 0"]
    assert "CANCELLED by 0" in submit(states=states)
    submitted = pickle.loads(next(Path("study").rglob("*submitted.pkl")).read_bytes())
    again = pickle.loads(cloudpickle.dumps(submitted.function.checkpoint(*submitted.args)))
    assert again.args[0][0] == submitted.args[0][0] and again.function.checkpoint


@pytest.mark.parametrize(
    ("arguments", "device"),
    [
        (["hydra.launcher.gpus_per_node=1"], "cuda"),
        (["hydra.launcher.gres=gpu:a100:1"], "cuda"),
        (["hydra.launcher.gpus_per_node=0"], "auto"),
        (["hydra.launcher.gpus_per_node=1", "device=cpu"], "cpu"),
    ],
)
def test_a_job_that_asks_for_a_gpu_trains_on_it_though_this_machine_has_none(submit, arguments, device):
    submit(*arguments)
    [(sent, _)] = pickle.loads(next(Path("study").rglob("*submitted.pkl")).read_bytes()).args
    assert sent.config["device"] == device
    script = next(Path("study").rglob("*submission.sh")).read_text()
    assert "--cpus-per-task=4" in script and "--requeue" in script
    assert arguments[0].removeprefix("hydra.launcher.").replace("_", "-") in script


def slurm(*words):
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


@pytest.mark.skipif("CRAX_TEST_SLURM" not in os.environ, reason="`make test-slurm` runs it")
def test_slurm_jobs_resume_after_preemption_and_after_their_time_limit():
    def workers(count):
        pids = [update["pid"] for update in updates()]
        return sum(pids.count(pid) > 3 for pid in set(pids)) == count

    def limit(minutes):
        for number in slurm("squeue", "--noheader", "--name=crax", "--array", "--format=%i"):
            slurm("scontrol", "update", f"JobId={number}", f"TimeLimit={minutes}")

    def logs():
        return [log.read_text() for log in Path("study/.submitit").rglob("*_log.out")]

    Path("slow").touch()
    resources = ["hydra.launcher.cpus_per_task=1", "hydra.launcher.timeout_min=10"]
    command = Command("+cluster=slurm", *STUDY, "seed=range(4)", "seeds_per_job=2", *resources)
    command.wait_until(lambda: workers(2))
    slurm("sbatch", "--partition=urgent", "--cpus-per-task=2", "--wrap=true")
    command.wait_until(lambda: workers(4))
    limit(2)  # so that the warning of the time limit is due
    command.wait_until(lambda: all("this job is timed-out" in log for log in logs()))
    limit(10)
    Path("slow").unlink()

    assert command.process.wait(PATIENCE) == 0, command.output
    assert groups() == [[0, 1]] * 3 + [[2, 3]] * 3
    assert all(progress_of(seed) == list(range(UPDATES)) for seed in range(4))
    assert_uninterrupted(range(4))


def test_a_sweep_of_built_in_parts_keeps_its_workers(monkeypatch):
    started, start = [], pool._Process
    monkeypatch.setattr(pool, "_Process", lambda log: started.append(start(log)) or started[-1])
    keys = "steps=300", "env.size=1", "representation=reactive", "workers=1", "output_dir=study", *QUIET
    with pool.reusing_workers():
        outcomes = [run_single(job(*keys, f"representation.memory={n}")) for n in (1, 2)]
        assert [own.errors for own in outcomes] == [[], []] and [own.poll() for own in started] == [None]
    assert [own.returncode for own in started] == [0]
    assert not any(own.job.pending() for own in outcomes)
