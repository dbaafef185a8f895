"""crax-tune: its trials are ordinary runs, its rule is the stated one, and the defaults come from it."""

import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import METHODS, QUIET, SMALL, job
from studies import home, numbers, train  # noqa: F401

from crax.cli.train import tune
from crax.config.compose import CONF, compose
from crax.config.schema import OPTIONS
from crax.errors import CraxError
from crax.execution.announce import announce
from crax.storage.record import new_record
from crax.storage.settings import flatten
from crax.storage.store import find_runs
from crax.tuning import halving, trials
from crax.tuning.space import points

KEPT = Path(__file__).parents[2] / "experiments" / "tuning"
TINY = [*SMALL, *QUIET, "env.size=1", "env.horizon=12", "steps=2100"]


@pytest.fixture
def populations(monkeypatch):
    """Trains in this process. Lists each population's size and goal."""
    seen = []

    def here(job, seeds):
        if seeds:
            seen.append((len(seeds), job.goal))
            train(job, announced=True)
        return []

    monkeypatch.setattr(trials, "train", here)
    return seen


def command(monkeypatch, *arguments):
    monkeypatch.setattr("sys.argv", ["crax-tune", *arguments])
    tune()


def test_points_cover_each_range_evenly_and_a_larger_search_begins_with_a_smaller():
    space = {"a": {"rate": [0.001, 0.1], "left_out": None}, "width": [10, 160]}
    drawn = points(space, 16)
    assert drawn == points(space, 21)[:16]
    assert np.histogram([p["a.rate"] for p in drawn], [0.001, 0.01, 0.1])[0].tolist() == [8, 8]
    assert all(type(p["width"]) is int and 10 <= p["width"] <= 160 and len(p) == 2 for p in drawn)


def test_trials_that_share_a_population_have_the_bits_of_their_own_runs(populations):
    def jobs(folder):
        common = [*TINY, *METHODS["GRU-CRAux"], "seed=[3,4]", f"output_dir={folder}"]
        keys = [f"{group}.{key}" for group, own in trials.PER_SEED.items() for key in own]
        sets = ([f"{key}={0.01 * n * (k + 1)}" for k, key in enumerate(keys)] for n in (1, 2))
        return [job(*common, *own) for own in (*sets, ["lanes=2"])]

    shared, alone = jobs("shared"), jobs("alone")
    trials.advance(shared, 840)
    assert [max(run.read()["curve"]["step"]) for run in map(shared[0].run, (3, 4))] == [840, 840]
    trials.advance(shared, 2100)
    assert populations == [(4, 840), (2, 840), (4, 2100), (2, 2100)]
    for one, other in zip(shared, alone, strict=True):
        train(other)
        for seed in (3, 4):
            np.testing.assert_equal(numbers(one.run(seed)), numbers(other.run(seed)))


def test_the_rule_by_hand(monkeypatch):
    """Each round scores the later half of its steps: 300 and 400, then 600 to 1000."""
    returns = {
        "early start, never looked at": [99, 99, 0, 0, 9, 9, 9, 9, 9, 9],
        "quick, and low": [0, 0, 5, 5, 5, 5, 5, 5, 5, 5],
        "slower, and high": [0, 0, 1, 3, 0, 6, 6, 6, 8, 9],
        "quickest, but diverges": [0, 0, 7, 7, 7, 7],
        "no episode": [None] * 10,
        "diverges at once": [9],
    }
    jobs = [
        job("steps=1000", "seed=[0,1]", f"lanes={n + 1}", "output_dir=study") for n in range(len(returns))
    ]
    for trial, values in zip(jobs, returns.values(), strict=True):
        announce(trial)
        for seed in trial.seeds:
            own = [value and value + seed for value in values]
            curve = {"step": [*range(100, 100 * len(own) + 1, 100)], "discounted_return": own}
            status = "finished" if len(own) == 10 else "failed"
            trial.run(seed).write(new_record(trial, seed) | {"status": status, "curve": curve})
    monkeypatch.setattr(halving, "advance", lambda *_: None)
    winner, scores = halving.halve(jobs, [40, 100], keep_one_in=2)
    assert winner == 2
    np.testing.assert_equal(
        scores.T, [[0, 5.5, 2.5, 7.5, np.nan, -np.inf], [np.nan, 5.5, 7.5, -np.inf, -np.inf, np.nan]]
    )


def test_a_search_is_equal_resumable_and_obeys_overrides(populations, monkeypatch, capsys):
    arguments = [*TINY, "+method=react_2,gru_raux", "search.trials=4", "learner.gae_lambda=0.5"]
    command(monkeypatch, *arguments)
    assert populations == [(32, 840), (16, 1260), (8, 2100)] * 2
    path = Path("multirun_outputs/tuning/trials.csv")
    table, text = pd.read_csv(path), path.read_text()
    react, raux = (table[table["method"] == method] for method in ("React-2", "GRU-RAux"))
    assert list(react["optimizer.lr"]) == list(raux["optimizer.lr"]) and react["optimizer.lr"].nunique() == 4
    assert react["optimizer.aux_lr"].isna().all() and raux["optimizer.aux_lr"].notna().all()
    assert "learner.gae_lambda" not in table
    assert not list(path.parent.rglob("*.checkpoint.npz"))

    printed = capsys.readouterr().out
    for line in table.loc[table["chosen"], "command"]:
        assert line in printed
        chosen = job(*shlex.split(line)[1:], "output_dir=multirun_outputs/tuning")
        assert [chosen.run(seed).status() for seed in (1000, 1007)] == ["finished"] * 2
    assert {run.read()["settings"]["learner"]["gae_lambda"] for run in find_runs(path.parent)} == {0.5}

    command(monkeypatch, *arguments)
    assert len(populations) == 6 and path.read_text() == text


def test_a_second_search_keeps_the_trials_of_the_first(monkeypatch):
    monkeypatch.setattr(halving, "advance", lambda trials, _: [announce(trial) for trial in trials])
    monkeypatch.setattr(halving, "score", lambda *_: -1.5)
    path = Path("multirun_outputs/tuning/trials.csv")
    path.parent.mkdir(parents=True)
    path.write_bytes(b"\xef\xbb\xbfenv,trial,score_at_40%,command\r\nNA,007,-2.50,crax\r\n")
    for own in "+method=react_2", "+method=gru_raux", "+method=react_2 seed=7", "+method=gru_raux":
        command(monkeypatch, *TINY, "search.trials=2", *own.split())
    table = pd.read_csv(path)
    assert table.groupby("method").size().to_dict() == {"React-2": 4, "GRU-RAux": 2}
    assert table["score_at_40%"].tolist() == [-2.5] + [-1.5] * 6
    assert path.read_text().splitlines()[1].startswith("NA,007,-2.50,")

    path.write_bytes(b"\xff")
    with pytest.raises(SystemExit, match=r"trials\.csv is not a table"):
        command(monkeypatch, *TINY)
    assert path.read_bytes() == b"\xff"


def test_a_score_rests_on_neither_repeated_nor_selected_points(monkeypatch):
    """Episodes last 10 steps, so 10 of them fill a point. Only the last point has an evaluation."""
    curves = {
        "steady": ([10] * 10, [3] * 10),
        "in bursts": ([10] * 5 + [25, 0, 0, 0, 25], [1] * 5 + [2, 2, 2, 2, 6]),
        "a few short ones": ([1] * 10, [99] * 10),
        "no longer fails": ([10] + [0] * 9, [0] * 10),
    }
    jobs = [
        job("env=gymnasium", "env.id=CartPole-v1", "steps=1000", f"lanes={n + 1}", "output_dir=study")
        for n in range(len(curves))
    ]
    for trial, (episodes, values), final in zip(jobs, curves.values(), (50, 50, -7, 8), strict=True):
        announce(trial)
        curve = {"step": [*range(100, 1001, 100)], "episodes": episodes, "episode_length": [10] * 10}
        curve |= {"return": values, "discounted_return": [0] * 10, "sampled_return": [None] * 9 + [final]}
        trial.run(0).write(new_record(trial, 0) | {"status": "finished", "curve": curve})
    monkeypatch.setattr(halving, "advance", lambda *_: None)
    assert [halving.score(trial, 1000) for trial in jobs] == [3, 4, -7, 8]
    winner, scores = halving.halve(jobs, [40, 100], keep_one_in=2)
    assert winner == 3
    np.testing.assert_equal(scores.T, [[3, 1, np.nan, np.nan], [3, np.nan, -7, 8]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("search.trials=0", "search.trials must be from 1"),
        ("search.rounds=[50,40]", "search.rounds must be rising percentages"),
        ("search.space.optimizer.lr=[0,1]", "search.space.optimizer.lr must be [low, high]"),
        ("+search.space.optimizer.lrr=[0.1,0.2]", "names optimizer.lrr"),
        ("search.space.learner.gae_lambda=[0.5,9.0]", "learner.gae_lambda must be from 0 to 1"),
        ("search.trials=4000 seed=range(1000)", "at most"),
    ],
)
def test_a_mistake_gets_one_line_and_nothing_is_written(arguments, message, monkeypatch):
    with pytest.raises(SystemExit) as stop:
        command(monkeypatch, *arguments.split())
    assert message in stop.value.code and "\n" not in stop.value.code
    assert not list(Path().rglob("*.json"))


def test_the_papers_table_is_what_adopt_makes_of_an_equal_search():
    text = runpy.run_path(str(KEPT / "adopt.py"))["with_winners"](KEPT / "trials.csv")
    assert text == (CONF / "tuned" / "paper.yaml").read_text()
    table = pd.read_csv(KEPT / "trials.csv")
    assert table.groupby(["trial", "seeds"]).size().tolist() == [21] * 16
    winner = table[table["chosen"]].iloc[-1]
    words = [word for word in shlex.split(winner["command"])[1:] if word.startswith(("env=", "+method"))]
    cfg = compose([*words, "+tuned=paper"])
    assert (cfg.optimizer.lr, cfg.optimizer.aux_lr) == (winner["optimizer.lr"], winner["optimizer.aux_lr"])


@pytest.mark.parametrize("alternative", [path.stem for path in sorted((CONF / "alternative").iterdir())])
def test_an_alternative_changes_one_part_of_craux(alternative):
    plain, changed = (
        job("env=shopping", own) for own in ("+method=gru_craux", f"+alternative={alternative}")
    )
    before, after = (dict(flatten(own.settings)) for own in (plain, changed))
    parts = [group for group in OPTIONS if before.get(group) != after.get(group)]
    assert [after[group] for group in parts] == [alternative] * (alternative != "gru_craux")
    differing = {key for key in before.keys() & after.keys() if before[key] != after[key]}
    assert differing - {"code"} == {*parts}


def test_a_table_needs_a_method_and_yields_to_overrides():
    assert job("+tuned=paper", "+method=react_4", "optimizer.lr=0.5").settings["optimizer"]["lr"] == 0.5
    with pytest.raises(CraxError, match=r"needs \+method"):
        job("+tuned=paper")


@pytest.mark.parametrize(
    ("ablation", "like", "label"),
    [
        ("wide", "gru", "WideGRU"),
        ("twin", "gru", "GRU-Twin"),
        ("no_keep_bias", "gru", "GRU-NoKeepBias"),
        ("aux_only", "gru_craux", "GRU-AuxOnly"),
        ("replay", "gru_craux", "GRU-CRAux-Replay"),
    ],
)
def test_an_ablation_has_the_settings_of_the_method_that_it_changes(ablation, like, label):
    changed, plain = (
        job("env=shopping", f"+ablation={ablation}"),
        job("env=shopping", f"+method={like}"),
    )
    assert changed.method == label
    assert all(changed.settings[group] == plain.settings[group] for group in ("learner", "optimizer"))
    assert job("env=shopping", f"+ablation={like}").name == plain.name
