"""Running a command again goes on exactly where it stopped, and only with runs that are the same."""

import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import job
from studies import (
    STUDY,
    TINY,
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

from crax.cli.train import main
from crax.errors import CraxError
from crax.execution.announce import announce
from crax.storage.store import find_runs

COIN = """discount: 0.9
values: reward
states: 2
actions: 2
observations: 2
T: * uniform
O: * uniform
R: 0 : * : * : * 1
"""


def test_a_stopped_command_goes_on_exactly_with_other_workers():
    Path("slow").touch()
    command = Command("-m", *STUDY, "seed=range(5,8)", "workers=2")
    command.wait_for_training([5, 6, 7])
    command.signal(signal.SIGINT, group=True)
    assert "Run the same command again" in command.end(130)
    Path("slow").unlink()

    assert (
        "3 of 4 runs go on from a checkpoint" in Command("-m", *STUDY, "seed=range(4,8)", "workers=1").end()
    )
    assert all(progress_of(seed) == list(range(UPDATES)) for seed in range(4, 8))
    assert_uninterrupted(range(4, 8))


def test_a_seed_alone_equals_itself_among_others():
    train(job(*STUDY, "seed=7"))
    assert_uninterrupted([7])
    assert uninterrupted()[6][0] != uninterrupted()[7][0]


def test_seeds_stopped_at_different_updates_are_regrouped():
    for seeds, count in (([0, 1], 10), ([1, 2], 4), ([3], 19)):
        train(job(*STUDY, f"seed={seeds}"), stop_after=count)
    train(job(*STUDY, "seed=[0,1,2,3,4]"))
    assert all(progress_of(seed) == list(range(UPDATES)) for seed in range(5))
    assert updates()[-1]["seeds"] == [0, 1, 2, 3, 4]
    assert_uninterrupted(range(5))


def test_more_seeds_train_only_the_new_ones(monkeypatch, capsys):
    short = [*STUDY, "steps=210", "workers=1"]
    train(job(*short, f"seed={list(range(10))}"))
    before = {path: path.stat().st_mtime_ns for path in Path("study").rglob("seed_*.*")}
    Path("updates").unlink()
    monkeypatch.setattr("sys.argv", ["crax", "-m", *short, "seed=range(40)"])
    main()
    assert "10 of 40 runs have already ended" in capsys.readouterr().err
    assert {seed for update in updates() for seed in update["seeds"]} == set(range(10, 40))
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert [run.status() for run in find_runs("study")] == ["finished"] * 40


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("", "workers=3 seeds_per_job=2 checkpoint_seconds=1 wandb.mode=offline wandb.project=x", True),
        ("output_dir=a", "output_dir=./b/../a/ device=auto seed=[4,5]", True),
        ("optimizer.lr=1 steps=1000", "optimizer.lr=1.0 steps=1e3", True),
        (
            "aux_topology=none",
            "aux_topology=none aux_task.latent=5 optimizer.aux_lr=1 replay.segments=1",
            True,
        ),
        ("replay.updates=0", "replay.updates=0 replay.capacity=999", True),
        ("", "representation.label=Mine learner.name=mine fast_paths=false", True),
        ("", "optimizer.aux_lr=0.123", False),
        ("", "replay.segments=1", False),
        ("", "env.horizon=13", False),
        ("steps=1000", "steps=1001", False),
        ("", "representation._target_=crax.representations.reactive.Reactive", False),
    ],
)
def test_what_makes_a_new_run(one, other, same):
    assert (job(*TINY, *one.split()).key == job(*TINY, *other.split()).key) == same


def test_a_pomdp_file_counts_by_its_content(monkeypatch):
    def name(path):
        return job("env=pomdp_file", f"env.path='{path}'").name

    Path("a").mkdir()
    for path in ("coin.pomdp", "a/coin.pomdp"):
        Path(path).write_text(COIN)
    monkeypatch.setenv("HOME", str(Path.cwd()))
    assert name("coin.pomdp") == name("a/coin.pomdp") == name("~/coin.pomdp")
    Path("a/coin.pomdp").write_text(COIN.replace("* 1", "* 2"))
    assert name("coin.pomdp") != name("a/coin.pomdp")


def test_the_copy_of_a_pomdp_file_is_always_the_one_that_named_the_run():
    Path("coin.pomdp").write_text(COIN)
    study = job("env=pomdp_file", "env.path=coin.pomdp")
    announce(study)
    study.model.write_text("damaged")
    announce(study)
    assert study.model.read_text() == COIN
    study.model.unlink()
    Path("coin.pomdp").write_text(COIN.replace("* 1", "* 2"))
    with pytest.raises(CraxError, match=r"coin\.pomdp has changed"):
        announce(study)


def test_a_component_counts_by_all_the_source_that_it_imports():
    files = {
        "mine/__init__.py": "from .inner.learner import Learner\n",
        "mine/inner/learner.py": "import torch\nfrom .. import near\ndef later():\n    import far\n",
        "mine/near.py": "import mine\n",
        "far.py": "raise SystemExit('naming a run must not run its code')\n",
        "mine/unused.py": "",
    }
    Path("mine/inner").mkdir(parents=True)
    for path, text in files.items():
        Path(path).write_text(text)
    names = [job("learner._target_=mine.Learner").name]
    for path, text in files.items():
        Path(path).write_text(text + "x = 1\n")
        names.append(job("learner._target_=mine.Learner").name)
    assert len(set(names)) == len(files) and names[-1] == names[-2]
    assert "mine" not in sys.modules


def test_edits_during_a_sweep_never_reach_its_runs():
    Path("coin.pomdp").write_text(COIN)
    Path("slow").touch()
    Path("second.py").write_text("from own_learner import Watched\n")
    study = [word for word in STUDY if word != "env.size=1"]
    targets = "learner._target_=own_learner.Watched,second.Watched,crax.learners.a2c.A2C"
    sweep = ["env=pomdp_file", "env.path=coin.pomdp", "--config-dir=conf"]
    command = Command("-m", *study, "learner=own", targets, *sweep)
    command.wait_for_training([0])
    Path("coin.pomdp").write_text(COIN.replace("* 1", "* -1"))
    Path("second.py").write_text("from own_learner import Watched\nedited = 1\n")
    Path("conf/learner/own.yaml").write_text("not: [yaml")
    Path("slow").unlink()

    output = command.end(1)
    assert "1 of 3 jobs failed" in output and "second has changed since this command began" in output
    records = [run.read() for run in find_runs("study")]
    assert sorted(record["status"] for record in records) == ["finished", "finished", "unfinished"]
    assert all(record["curve"]["return"][-1] > 0 for record in records if record["status"] == "finished")


@pytest.mark.parametrize(
    ("overrides", "state"),
    [(["seed=[0,1]"], "table"), ([], "counter"), (["learner._target_=own_learner.Chatty"], None)],
)
def test_state_without_a_seed_axis_is_refused_before_training(overrides, state):
    with pytest.raises(CraxError, match=r"learner\.\w+ must be a tensor with a leading seed axis"):
        train(own_job(*overrides, **{"state": state} if state else {}))
    assert not updates()


def test_a_component_with_a_constant_and_torchs_own_randomness_resumes_exactly():
    whole, halves = (own_job(f"output_dir={name}", state="constant", noise=1.0) for name in ("a", "b"))
    train(whole)
    train(halves, stop_after=16)
    train(halves)
    np.testing.assert_equal(numbers(whole.run(0)), numbers(halves.run(0)))
    assert numbers(whole.run(0))[0] != uninterrupted()[0][0]
