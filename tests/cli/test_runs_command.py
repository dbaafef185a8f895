import io
import re
import shutil
import subprocess
import sys

import pytest
from storage.test_results import HEAVEN_HELL, store

import crax
from crax.cli.runs import main


def files(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "locks" not in path.parts
    }


def answer(monkeypatch, text):
    terminal = io.StringIO(text)
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", terminal)


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "lr=all"
    for seed in 0, 1, 5:
        store(folder, [0, seed], seed, lr=1)
    store(folder, [9], 0, method="React-1", lr=1, points=2, status="failed")
    return folder


def test_the_listing_holds_values_worked_by_hand(tmp_path):
    for seed, final in (0, 1), (1, 3):
        store(tmp_path, [0, 0, 0, final], seed, lr=1, env=HEAVEN_HELL).agent.write_bytes(bytes(1_200_000))
    store(tmp_path, [50], 4, lr=1, env=HEAVEN_HELL, points=4, status="unfinished")
    store(tmp_path, [7], lr=2, method="LSTM", env=HEAVEN_HELL, code="cold")
    script = "import sys, crax.cli.runs as r; r.main(); assert not {'torch', 'matplotlib'} & set(sys.modules)"
    out = subprocess.run([sys.executable, "-c", script, tmp_path], check=True, capture_output=True, text=True)
    title, _, gru, lstm, _, total = (re.split(r"  +", line.strip()) for line in out.stdout.splitlines())
    assert title == ["Maze, scored by its discounted return"]
    assert gru[:7] == [
        "GRU",
        "0-1,4",
        "40",
        "2 finished, 1 at 25%",
        "2.000 ± 2.000 (n = 2)",
        "2.4 MB",
        "current",
    ]
    assert (gru[-1], lstm[-1], lstm[6]) == ("lr=1", "lr=2", "outdated")
    assert len([*tmp_path.glob(f"runs/*_{gru[7]}/*.json")]) == 3
    assert total == ["4 runs, 2.4 MB"]


@pytest.mark.parametrize("reply", [None, "", "\n", "no\n"])
def test_nothing_is_removed_without_a_yes(study, monkeypatch, capsys, reply):
    before = files(study)
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n")) if reply is None else answer(monkeypatch, reply)
    with pytest.raises(SystemExit, match="nothing was removed"):
        main([str(study), "method=GRU", "--remove"])
    assert "3 runs" in capsys.readouterr().out
    assert files(study) == before


def test_removal_leaves_the_other_runs_and_the_users_files_whole(study, monkeypatch):
    gru, react = sorted((study / "runs").iterdir())
    for name in "model.pomdp", "seed_1.checkpoint.npz", "seed_1.json.0a.partial", "seed_10.txt":
        (gru / name).write_text("x")
    kept = {path: content for path, content in files(study).items() if not path.name.startswith("seed_1.")}
    answer(monkeypatch, "y\n")
    main(["seed=1", str(study), "--remove"])
    assert files(study) == kept
    main([str(study), "--remove", "--yes"])
    assert [*files(study)] == [gru / "seed_10.txt"]
    assert not react.exists()


def test_a_job_in_training_keeps_its_runs(study):
    before = files(study)
    with store(study, [1], 7, lr=1, points=2, status="unfinished").lock():
        for chosen in "seed=7", "seed=0":
            with pytest.raises(SystemExit, match="nothing was removed, as a command is training"):
                main([str(study), chosen, "--remove", "--yes"])
        assert before.items() < files(study).items()
        main([str(study), "status=failed", "--remove", "--yes"])
    assert set(crax.load_results(study)["method"]) == {"GRU"}


def test_a_run_that_trained_on_while_the_question_waited_is_kept(study, monkeypatch):
    store(study, [1], 7, lr=1, points=2, status="unfinished")
    answer(monkeypatch, "")
    monkeypatch.setattr("builtins.input", lambda _: store(study, [1, 2], 7, lr=1) and "y")
    with pytest.raises(SystemExit, match="kept 1 run"):
        main([str(study), "status=unfinished", "--remove"])
    assert len(crax.load_results(study, where="seed=7")) == 2


def test_what_lies_behind_a_link_is_named_before_the_question(study, tmp_path, monkeypatch, capsys):
    far = store(tmp_path / "disk", [2], method="LSTM").path
    (study / "runs" / far.parent.name).symlink_to(far.parent)
    answer(monkeypatch, "y\n")
    main([str(study), "method=LSTM", "--remove"])
    assert f"removed from {far.parent}\nRemove 1 run" in capsys.readouterr().out
    assert not far.exists()
    assert set(crax.load_results(study)["method"]) == {"GRU", "React-1"}


def test_a_copy_that_remains_is_named(study, capsys):
    shutil.copytree(study / "runs", study / "saved")
    main([str(study), "status=failed", "--remove", "--yes"])
    assert f"remain in {study / 'saved'}" in capsys.readouterr().out
