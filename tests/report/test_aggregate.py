"""Scores over several problems."""

import numpy as np
import pandas as pd
import pytest
from planning.test_planning import private_cache  # noqa: F401 (an autouse fixture)
from report.test_report import store, store_on_file
from scipy import stats

from crax.errors import CraxError
from crax.report import analyse, statistics, tables, wording

ENDS = {"floors": {"P": 0, "Q": -100}, "ceilings": {"P": 10, "Q": 100}}


def fill(folder, method, **finals):
    """None stands for a failed seed."""
    for label, own in finals.items():
        for seed, final in enumerate(own):
            status = "failed" if final is None else "finished"
            store(folder, [0, final or 0], seed, method=method, label=label, status=status)


def overall(folder, **keys):
    return analyse([folder], **ENDS | keys).aggregate


def share(aggregate, method, threshold):
    own = aggregate.profiles.query("method == @method")
    return own.loc[np.isclose(own["threshold"], threshold), "share"].iloc[0]


def test_values_worked_by_hand(tmp_path):
    fill(tmp_path, "A", P=[1, 4, 6, 20], Q=[-100, 0, 60, 100])  # 0.1 0.4 0.6 2, and 0 0.5 0.8 1
    fill(tmp_path, "B", P=[4, 5], Q=[-60] * 6)  # 0.4 0.5, and 0.2, which weigh half each
    report = analyse([tmp_path], **ENDS)
    scores = report.aggregate.scores.set_index("method")
    assert scores.loc["A", ["iqm", "mean"]].tolist() == pytest.approx([2.3 / 4, 5.4 / 8])
    assert scores.loc["B", ["iqm", "mean"]].tolist() == pytest.approx([0.3, 0.325])
    assert scores["iqm_low"].notna().tolist() == [True, False]
    assert [share(report.aggregate, method, 0.45) for method in "AB"] == pytest.approx([5 / 8, 1 / 4])
    odds = (4.5 / 8 + 3 / 4) / 2
    assert report.aggregate.improvement["probability"].tolist() == pytest.approx([odds, 1 - odds])
    for text in wording.printed(report), tables.markdown(report):
        assert "0.575" in text
        assert "−100.0 (given)" in text


def test_failing_is_no_better_than_any_score(tmp_path):
    fill(tmp_path, "A", P=[10, None], Q=[100, None])
    fill(tmp_path, "B", P=[10, 1], Q=[100, -300])
    both = overall(tmp_path)
    assert both.normalised.query("method == 'A'")["normalised"].tolist() == [1, 0, 1, -1]
    assert both.scores["missing"].tolist() == ["2 failed", ""]
    assert [share(both, method, 0) for method in "AB"] == [0.5, 0.75]
    assert both.improvement["probability"].tolist() == [0.375, 0.625]


def test_a_method_that_lacks_a_problem_has_no_score_and_changes_no_other(tmp_path):
    fill(tmp_path, "A", P=[10], Q=[-100])
    fill(tmp_path, "B", P=[10])
    store(tmp_path, [100], method="B", label="Q", points=2, status="unfinished")
    both = overall(tmp_path)
    assert both.scores[["iqm", "lacks"]].fillna(-1).to_numpy().tolist() == [[0.5, ""], [-1, "Q"]]
    assert both.improvement.empty
    assert set(both.profiles["method"]) == {"A"}
    fill(tmp_path, "C", R=[1])
    assert "No method or variant has a score on every problem" in wording.printed(analyse([tmp_path], **ENDS))


def test_each_problem_says_what_it_is_normalised_by(tmp_path):
    store_on_file(tmp_path, [0, 6], label="Known")  # random actions earn 0, and the best 7.5
    store_on_file(tmp_path, [0, 6], label="Known", horizon=1)
    store_on_file(tmp_path, [-7, -8], label="Moot", reward=-5)
    for seed, values in enumerate([[1, 5], [3, 12]]):
        store(tmp_path, values, seed, label="Open")
    report = analyse([tmp_path])
    scales = report.aggregate.scales
    assert scales[["floor", "ceiling"]].to_numpy() == pytest.approx(
        np.array([[0, 5], [0, 7.5], [-7.5, -7.5], [2, 12]])
    )
    assert scales["ceiling_from"].tolist()[1:] == ["the optimum", "every blind policy", "the best seed here"]
    assert "left out" in wording.printed(report)
    assert report.aggregate.scores["mean"].item() == pytest.approx((1.2 + 0.8 + 0.65) / 3)


@pytest.mark.parametrize(
    ("floors", "message"),
    [
        ({"p": 0}, "no problem 'p'. Choose from: P, Q"),
        ({"P": 10}, "must lie below"),
        ({"P": np.nan}, "finite"),
    ],
)
def test_a_wrong_floor_is_refused(tmp_path, floors, message):
    fill(tmp_path, "A", P=[1], Q=[1])
    with pytest.raises(CraxError, match=message):
        overall(tmp_path, floors=floors)


def test_the_bootstrap_resamples_within_each_problem():
    strata = np.random.default_rng(0).normal([[0], [1], [30]], 1, (3, 41))

    def iqm(*own, axis=-1):
        return stats.trim_mean(np.concatenate(own, axis), 0.25, axis)

    low, high = stats.bootstrap(strata, iqm, method="percentile", random_state=1).confidence_interval
    estimate = statistics.interquartile_mean(*strata)
    assert estimate.value == pytest.approx(iqm(*strata))
    assert estimate[1:] == pytest.approx((low, high), abs=0.1 * (high - low))
    assert np.ptp(statistics.profile(strata, np.array([15]))) < 1e-12  # always a third


@pytest.mark.parametrize("n", [3, 6])
def test_intervals_over_problems_cover_the_truth(n):
    draws = np.random.default_rng(n).normal(size=(150, 2, 3, n))
    iqms = pd.DataFrame(statistics.interquartile_mean(*x + np.array([[-1], [0], [1]])) for x, _ in draws)
    odds = pd.DataFrame(statistics.probability_of_improvement(x + 1, y) for x, y in draws)
    for table, truth in (iqms, 0), (odds, stats.norm.cdf(0.5**0.5)):
        assert (table["low"].le(truth) & table["high"].ge(truth)).mean() > 0.92
