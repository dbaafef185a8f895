import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text
from planning.test_planning import private_cache  # noqa: F401 (an autouse fixture)
from scipy import stats
from storage.test_results import HEAVEN_HELL
from storage.test_results import store as store_run

from crax.cli.report import main
from crax.envs.pomdp_file import pomdp_file
from crax.report import analyse, figures, optima, tables, wording, write_report
from crax.report.statistics import interquartile_mean, probability_of_beating
from crax.storage.store import MODEL_COPY

# The better action pays this reward, so the optimum over h steps is reward · (2 − 2^(1 − h)).
STEADY = """discount: 0.5 values: reward states: 1 actions: 2 observations: 1
T: * identity O: * uniform R: 0:*:*:* {} R: 1:*:*:* -5"""
store = partial(store_run, env={"name": "unknown", "horizon": 100})


def steady_digest(text):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(text)
        return pomdp_file(file.name).digest


def store_on_file(folder, values, seed=0, *, reward=5, horizon=2, **keys):
    """By default the optimum is 7.5, and the target 6.75."""
    text = STEADY.format(reward).encode()
    env = {"name": "pomdp_file", "horizon": horizon, "model": steady_digest(text)}
    copy = store(folder, values, seed, env=env, **keys).path.with_name(MODEL_COPY)
    copy.write_bytes(text)
    return copy


def drawn(folder, metric=None):
    with figures.theme():
        figure = figures.main_figure(analyse([folder], metric))
        figure.draw_without_rendering()
    return figure


def texts(figure):
    return {text.get_text().strip() for text in figure.findobj(Text)}


def lines(axes):
    return [line.get_xydata().tolist() for line in axes.lines]


def curve(report, metric="discounted_return"):
    return report.curves.query("metric == @metric")[["step", "mean", "se", "n"]].fillna(-1).to_numpy()


@pytest.fixture
def ragged(tmp_path):
    for seed, (values, status) in enumerate(
        [
            ([1, 6, 6], "finished"),
            ([3, 8, 8], "finished"),
            ([2], "failed"),
            ([6, 7], "unfinished"),
            ([], "unfinished"),
        ]
    ):
        store_on_file(tmp_path, values, seed, status=status, points=3)
    return tmp_path


def test_the_files_hold_values_worked_by_hand(tmp_path):
    store_on_file(tmp_path, [0, 7, 5], logs={"kl": [1, 1, 1]})
    store_on_file(tmp_path, [2, 7, 9], 1, logs={"kl": [3, 3, 3]})
    store_on_file(tmp_path, [0, 0, 6], method="React-1")
    out = write_report([tmp_path])
    assert out == tmp_path / "report"
    assert (out / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert (out / "curves.pdf").read_bytes().startswith(b"%PDF")
    assert not list(out.glob("*.partial"))

    curves = (out / "curves.csv").read_text().splitlines()
    assert curves[0] == "env,method,variant,metric,step,mean,se,n"
    assert {"Maze,GRU,,return,30,14.0,4.0,2", "Maze,GRU,,kl,10,2.0,1.0,2"} <= set(curves)
    assert "Maze,React-1,,discounted_return,30,6.0,,1" in curves
    assert len(curves) == 1 + 3 * (3 + 2)

    summary = pd.read_csv(out / "summary.csv", index_col="method").fillna(-1)
    columns = ["n", "final_mean", "final_se", "auc_mean", "auc_se", "gap_low", "solved", "steps_to_target"]
    assert summary.loc["GRU", columns].tolist() == pytest.approx([2, 7, 2, 5, 1, 0.5, 0.5, 20])
    assert summary.loc["React-1", columns].tolist() == pytest.approx([1, 6, -1, 2, -1, 1.5, 0, -1])
    assert "| GRU | 2 | 7.000 ± 4.000 |" in (out / "summary.md").read_text()
    assert r"GRU & 2 & 7.000 $\pm$ 4.000 &" in (out / "summary.tex").read_text()
    assert pd.read_csv(out / "comparisons.csv")["probability"].tolist() == [0.5, 0.5]


def test_the_band_is_two_standard_errors_and_one_seed_has_none(tmp_path):
    store(tmp_path, [1, 10])
    assert not drawn(tmp_path).axes[0].collections
    store(tmp_path, [3, 14], 1)
    (band,) = drawn(tmp_path).axes[0].collections
    assert set(map(tuple, band.get_paths()[0].vertices)) == {(10, 0), (10, 4), (20, 8), (20, 16)}


def test_a_curve_starts_when_every_seed_has_ended_an_episode(tmp_path):
    store(tmp_path, [None, None, 1, 1])
    store(tmp_path, [None, 50, 3, 5], 1)
    report = analyse([tmp_path])
    assert curve(report).tolist() == [[30, 2, 1, 2], [40, 3, 2, 2]]
    assert report.summary["auc_mean"].item() == 2.5


def test_failed_and_unfinished_seeds_are_counted_in_the_tables(ragged):
    report = analyse([ragged])
    assert curve(report)[:, [1, 3]].tolist() == [[3, 4], [7, 3], [7, 2]]
    row = report.summary.iloc[0]
    assert row[["seeds", "n", "failed", "unfinished", "final_mean"]].tolist() == [5, 2, 1, 2, 7]
    assert row["solved"] == pytest.approx(1 / 3)
    for text in wording.printed(report), tables.markdown(report), tables.latex(report):
        assert "2 of 5" in text
        assert "1 failed, 1 unfinished, 1 not started" in text
    assert "Maze GRU, seed 2: diverged" in wording.printed(report)


def test_the_figure_breaks_and_marks_a_curve_where_seeds_leave(ragged):
    figure = drawn(ragged)
    marks = {line.get_marker(): line.get_xydata().tolist() for line in figure.axes[0].lines}
    assert marks["x"] == [[10, 3]]
    assert [20, 7] in marks["|"]
    assert all(part in lines(figure.axes[0]) for part in ([[20, 7]], [[30, 7]]))
    assert {"GRU\n1 failed\n1 unfinished\n1 not started", "7.000 ± 2.000\nn = 2 of 5", "n = 2"} <= texts(
        figure
    )


def test_a_failed_seed_loses_every_comparison(ragged):
    store_on_file(ragged, [0, 0, -100], method="React-1")
    pairs = analyse([ragged]).comparisons.set_index("method")
    assert pairs.loc["GRU", ["n", "probability"]].tolist() == pytest.approx([3, 2 / 3])


@pytest.mark.parametrize(
    ("values", "status", "missing"),
    [([], "unfinished", "not started"), ([], "failed", "failed"), ([None], "finished", "with no value")],
)
def test_a_study_without_any_value_is_reported(tmp_path, capsys, values, status, missing):
    store_on_file(tmp_path, values, status=status, points=1)
    main([str(tmp_path)])
    assert f"1 {missing}" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "report" / "curves.csv").empty


def test_variants_differ_in_colour_and_are_never_averaged(tmp_path):
    for width in 128, 32:
        store(tmp_path, [width, width], method="GRU-CRAux", width=width)
    store(tmp_path, [1, 1], method="Mine")
    figure = drawn(tmp_path)
    narrow, wide, mine = figure.axes[0].lines
    assert [line.get_ydata()[0] for line in (narrow, wide, mine)] == [32, 128, 1]
    assert to_hex(narrow.get_color()) == "#d55e00"
    assert len({to_hex(line.get_color()) for line in (narrow, wide, mine)}) == 3
    assert {"GRU-CRAux (1): width=32", "GRU-CRAux (2): width=128"} <= texts(figure)


def test_the_final_scores_axis_is_zoomed_on_the_best(tmp_path):
    for method, final in {"A": 3.6, "B": 3.5, "C": 3.3, "D": -0.2, "E": -78}.items():
        store(tmp_path, [-90, final], method=method)
    figure = drawn(tmp_path)
    left, right = figure.axes[1].get_xlim()
    assert 3.2 < left < 3.3 < 3.6 < right < 3.7
    assert "−78.000" in texts(figure)


def test_labels_stay_text(tmp_path):
    for method in "_a$\\nope$ é", "[5%|x--y]":
        store(tmp_path, [-1], method=method, label="=1+1")
    assert {"_a$\\nope$ é", "=1+1"} <= texts(drawn(tmp_path))
    report = analyse([tmp_path])
    assert "'=1+1,[5%|x--y],,discounted_return,10,-1.0,,1" in tables.csv(report.curves)
    assert r"| \_a\$\\nope\$ é | 1 |" in tables.markdown(report)
    assert r"| \[5%\|x--y\] | 1 |" in tables.markdown(report)
    assert r"\_a\$\textbackslash{}nope\$ é & 1 & $-$1.000" in tables.latex(report)
    assert r"{[}5\%\textbar{}x-{}-y{]} & 1" in tables.latex(report)


def test_each_model_and_horizon_under_one_label_has_its_own_optimum(tmp_path):
    store_on_file(tmp_path, [1])
    store_on_file(tmp_path, [2], horizon=1, method="React-1")
    store_on_file(tmp_path, [3], reward=-2, method="React-2")
    report = analyse([tmp_path])
    summary = report.summary.sort_values("final_mean")
    assert summary["optimum_high"].tolist() == pytest.approx([7.5, 5, -3])
    assert summary["target"].tolist() == pytest.approx([6.75, 4.5, -3.225])
    assert report.comparisons.empty
    panels = [[round(line[0][1], 6) for line in lines(axes)] for axes in drawn(tmp_path).axes[::2]]
    assert sorted(panels) == [[1, 7.5], [2, 5], [3, -3]]


def test_a_built_in_domain_has_its_optimum_on_the_discounted_return_only(tmp_path):
    store(tmp_path, [0.5], env=HEAVEN_HELL)
    assert analyse([tmp_path]).summary["gap_low"].item() == pytest.approx(0.99**14 - 0.5)
    assert analyse([tmp_path], "return").summary["gap_low"].isna().all()
    assert lines(drawn(tmp_path, "return").axes[0]) == [[[10, 1]]]


@pytest.mark.parametrize(("high", "target"), [(10.5, 9), (1000, np.nan)])
def test_loose_bounds_are_a_band_that_does_not_flatten_the_curves(tmp_path, monkeypatch, high, target):
    monkeypatch.setattr(optima.planning, "optimum", lambda *_: (10, high))
    store_on_file(tmp_path, [0, 8], reward=0)
    report, axes = analyse([tmp_path]), drawn(tmp_path).axes[0]
    assert report.summary.loc[0, ["gap_low", "gap_high", "target"]].tolist() == pytest.approx(
        [2, high - 8, target], nan_ok=True
    )
    assert "--solve" in wording.printed(report)
    assert len(axes.patches) == 1
    assert 10 < axes.get_ylim()[1] < 12


def test_a_changed_model_copy_gives_no_optimum(tmp_path):
    store_on_file(tmp_path, [1]).write_text(STEADY.format(9))
    assert not analyse([tmp_path]).optima


def test_a_built_in_domain_that_has_changed_since_gives_no_optimum(tmp_path):
    for label, size in ("Same", 3), ("Changed", 2):
        store(tmp_path, [1], label=label, env=HEAVEN_HELL | {"model": optima.heaven_hell(size).digest})
    assert list(analyse([tmp_path]).optima) == ["Same"]


def test_the_command_imports_neither_torch_nor_a_stored_target(tmp_path):
    (tmp_path / "mine.py").write_text("")
    store(tmp_path / "a", [1], env=HEAVEN_HELL | {"_target_": "mine.heaven_hell"})
    store(tmp_path / "b", [3], 1, env=HEAVEN_HELL | {"_target_": "mine.heaven_hell"})
    for agent in tmp_path.rglob("*.agent.npz"):  # showing one on the page takes torch
        agent.unlink()
    script = "import sys, crax.cli.report as r; r.main(); assert not {'torch', 'mine'} & set(sys.modules)"
    command = [sys.executable, "-c", script, "a", "--output", "out/here", "b"]
    printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert "2.000 ± 2.000" in printed
    assert "optimum" not in printed
    assert (tmp_path / "out" / "here" / "curves.png").exists()


def test_mistakes_get_one_message(tmp_path):
    with pytest.raises(SystemExit, match="holds no crax runs"):
        main([str(tmp_path)])
    path = store(tmp_path, [1]).path
    with pytest.raises(SystemExit, match=r"no run logs 'reward'\. Choose from: return, discounted_return"):
        main([str(tmp_path), "--metric", "reward"])
    with pytest.raises(SystemExit, match="File exists"):
        main([str(tmp_path), "--output", str(path)])
    path.write_text(path.read_text()[:50])
    with pytest.raises(SystemExit, match=r"seed_0\.json is damaged"):
        main([str(tmp_path)])


def test_estimates_worked_by_hand():
    assert interquartile_mean(np.array([100, 1, 2, 3, 6, -50, 7, 0.0])).value == 3
    assert probability_of_beating(np.array([1, 3, 5.0]), np.array([3, 2.0])).value == 3.5 / 6
    assert np.isnan(interquartile_mean(np.ones(1)).low)


def test_the_iqms_interval_agrees_with_scipys_bootstrap_for_many_seeds():
    scores = np.random.default_rng(0).normal(0.5, 1, 60).round(1)
    iqm = partial(stats.trim_mean, proportiontocut=0.25)
    low, high = stats.bootstrap([scores], iqm, method="percentile", random_state=1).confidence_interval
    assert interquartile_mean(scores)[1:] == pytest.approx((low, high), abs=0.07 * (high - low))


@pytest.mark.parametrize("n", [2, 3, 5, 10, 40])
def test_seeds_that_do_not_overlap_prove_no_certainty(n):
    wilson = stats.binomtest(n, n).proportion_ci(method="wilson")
    assert probability_of_beating(np.arange(n) + 99.0, np.arange(n + 3.0)) == pytest.approx((1, *wilson))
    assert np.isnan(interquartile_mean(np.arange(n + 0.0)).low) == (n < 6)
    assert np.isnan(interquartile_mean(np.ones(n)).low)


@pytest.mark.parametrize("n", [3, 6, 10])
def test_intervals_from_few_seeds_cover_the_truth(n):
    draws = np.random.default_rng(n).normal(size=(200, 2, n))
    odds = np.array([probability_of_beating(x + 2, y) for x, y in draws])
    truth = stats.norm.cdf(2**0.5)
    assert ((odds[:, 1] <= truth) & (truth <= odds[:, 2])).mean() > 0.92
    iqms = np.array([interquartile_mean(x) for x, _ in draws])
    assert ((iqms[:, 1] > 0) | (iqms[:, 2] < 0)).mean() < 0.08


@pytest.mark.parametrize("env", [HEAVEN_HELL, {"name": "unknown", "horizon": 100}])
def test_a_tie_looks_like_a_tie(tmp_path, env):
    for method, final in {"A": 0.86871, "B": 0.86869, "C": 0.864}.items():
        store(tmp_path, [0, final], method=method, env=env)
    figure = drawn(tmp_path)
    assert np.ptp(figure.axes[1].get_xlim()) > 15 * (0.86871 - 0.864)
    assert "<" not in [line.get_marker() for line in figure.axes[1].lines]
    assert not any("◁" in text for text in texts(figure))
