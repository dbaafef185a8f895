import json
import re
import shutil

import pytest

import crax
from crax.errors import CraxError
from crax.storage.code import name_of_code
from crax.storage.job import Job
from crax.storage.record import new_record
from crax.storage.results import read_runs
from crax.storage.scores import final_scores
from crax.storage.store import find_runs, save_arrays
from crax.storage.variants import unequal_settings

CODE = name_of_code({})
HEAVEN_HELL = {"name": "heaven_hell", "size": 3, "horizon": 100}


def store(
    folder, values, seed=0, *, method="GRU", label="Maze", status="finished", points=None, logs=(), **settings
):
    """A run with a point every 10 steps. `values` are its discounted returns, and half its returns."""
    settings = {"env": {"name": "gymnasium"}, "steps": 10 * (points or len(values)), "code": CODE} | settings
    settings |= {"representation": {"name": f"{label} {method}"}}
    config = {"output_dir": str(folder), "env": {"path": "absent.pomdp"}}
    job = Job(label, method, [seed], settings, config, {"training": {}, "problem": {}})
    curve = {"step": list(range(10, 10 * len(values) + 1, 10))}
    if values:
        curve |= {"return": [v and 2 * v for v in values], "discounted_return": values, **dict(logs)}
    job.folder.mkdir(parents=True, exist_ok=True)
    error = "diverged" if status == "failed" else None
    job.run(seed).write(new_record(job, seed) | {"status": status, "error": error, "curve": curve})
    save_arrays(job.run(seed).agent, {})
    return job.run(seed)


def variants(folder):
    return sorted(set(crax.load_results(folder)[["method", "variant"]].itertuples(index=False, name=None)))


def test_the_frame_has_a_row_for_each_run_and_point(tmp_path):
    store(tmp_path, [None, 2], 10)
    store(tmp_path, [3], 9, status="unfinished", points=2)
    store(tmp_path, [], 8, status="unfinished", points=2)
    store(tmp_path, [4, 5], method="GRU-RAux", logs={"kl": [7, 8], "seed": [1, 1]})
    frame = crax.load_results(str(tmp_path)).fillna(-1)
    assert frame[["method", "seed", "status", "step", "return", "kl", "logged_seed"]].to_numpy().tolist() == [
        ["GRU", 9, "unfinished", 10, 6, -1, -1],
        ["GRU", 10, "finished", 10, -1, -1, -1],
        ["GRU", 10, "finished", 20, 4, -1, -1],
        ["GRU-RAux", 0, "finished", 10, 8, 7, 1],
        ["GRU-RAux", 0, "finished", 20, 10, 8, 1],
    ]
    assert read_runs(find_runs(tmp_path))[0]["reached"].tolist() == [0, 10, 20, 20]


def test_the_final_score_is_over_the_last_twentieth_of_finished_runs(tmp_path):
    store(tmp_path, list(range(1, 101)))
    store(tmp_path, list(range(99)), 1, status="failed", points=100)
    assert final_scores(crax.load_results(tmp_path))["discounted_return"].tolist() == [98]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"name": "adam", "lr": 1, "eps": 0}, {"name": "adam", "lr": 2, "eps": 0}, ["o.lr=1", "o.lr=2"]),
        ({"name": "adam", "beta": 1}, {"name": "rmsprop", "alpha": 2}, ["o=adam", "o=rmsprop"]),
        ({"lr": 1}, {"lr": 1, "extra": 2}, ["", "o.extra=2"]),
        ({"mode": "1"}, {"mode": 1}, ["o.mode='1'", "o.mode=1"]),
    ],
)
def test_a_variant_names_what_differs(tmp_path, first, second, expected):
    store(tmp_path, [1], o=first)
    store(tmp_path, [1], o=second)
    store(tmp_path, [1], method="React-1", o=second)
    assert variants(tmp_path) == [*(("GRU", variant) for variant in expected), ("React-1", "")]


def test_settings_that_make_a_comparison_unequal_are_named(tmp_path):
    store(tmp_path, [1], lanes=8, o={"lr": 1, "eps": 0})
    store(tmp_path, [1], lanes=8, o={"lr": 2, "eps": 0})
    store(tmp_path, [1], method="GRU-RAux", lanes=64, o={"lr": 1, "eps": 0, "aux_lr": 3})
    assert unequal_settings(read_runs(find_runs(tmp_path))[0]) == ["lanes"]


def test_environments_under_one_label_are_told_apart_across_methods(tmp_path):
    store(tmp_path, [1], env=HEAVEN_HELL)
    store(tmp_path, [1], method="React-1", env=HEAVEN_HELL | {"horizon": 5})
    assert variants(tmp_path) == [("GRU", "env.horizon=100"), ("React-1", "env.horizon=5")]


def test_folders_pool_their_seeds_and_a_run_in_both_counts_once(tmp_path):
    store(tmp_path / "a", [1], status="unfinished", points=2)
    store(tmp_path / "b", [1, 2])
    store(tmp_path / "a", [3, 4], 1)
    frame = crax.load_results(tmp_path / "a", tmp_path / "b")
    assert frame["discounted_return"].tolist() == [1, 2, 3, 4]
    assert set(frame["variant"]) == {""}


@pytest.mark.parametrize(
    "damage",
    [
        {"curve": []},
        {"curve": {}},
        {"curve": {"step": [10, 20], "return": [1]}},
        {"curve": {"step": [10, 20], "return": [1, "x"]}},
        {"curve": {"step": [10, 20], "return": [1, float("inf")]}},
        {"curve": {"step": [20, 20]}},
        {"curve": {"step": [10]}},
        {"status": "done"},
        {"settings": {}},
        {"settings": {"env": {}, "steps": 20}},
        {"method": None},
        {"seed": 0},
    ],
)
def test_a_damaged_record_is_named(tmp_path, damage):
    store(tmp_path, [1, 2])
    path = store(tmp_path, [1, 2], 1).path
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(CraxError, match=re.escape(str(path))):
        crax.load_results(tmp_path)


def test_a_renamed_copy_of_a_folder_is_not_counted_as_more_seeds(tmp_path):
    folder = store(tmp_path, [1]).path.parent
    shutil.copytree(folder, folder.with_name(f"old-{folder.name}"))
    assert len(crax.load_results(tmp_path)) == 1


@pytest.mark.parametrize("link", ["runs", "job", "renamed job"])
def test_linked_folders_are_read_once(tmp_path, link):
    study, far = tmp_path / "study", store(tmp_path / "disk", [2], method="React-1").path.parent
    if link == "runs":
        store(study / "more", [1])
        (study / "runs").symlink_to(far.parent)
    else:
        store(study, [1])
        (study / "runs" / (far.name if link == "job" else "best")).symlink_to(far)
    (study / "loop").symlink_to(study)
    (study / "again").symlink_to(far)
    (study / "stray").symlink_to(tmp_path / "nowhere")
    assert crax.load_results(study)["method"].tolist() == ["GRU", "React-1"]
    assert crax.load_results([study, str(tmp_path / "disk")])["method"].tolist() == ["GRU", "React-1"]


def test_a_link_to_runs_that_are_gone_is_named(tmp_path):
    folder = store(tmp_path, [1]).path.parent
    folder.with_name("Maze_LSTM_0123456789ab").symlink_to(tmp_path / "unmounted")
    with pytest.raises(CraxError, match=r"cannot read .*Maze_LSTM_0123456789ab: No such file"):
        crax.load_results(tmp_path)
