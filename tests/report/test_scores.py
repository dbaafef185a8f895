"""What a final score is, what solves a problem, and what a report makes of repeated points."""

import itertools

import numpy as np
import pandas as pd
import pytest
from planning.test_planning import private_cache  # noqa: F401 (an autouse fixture)
from report.test_report import drawn, store, store_on_file, texts
from storage.test_results import HEAVEN_HELL

from crax import planning
from crax.cli import closing
from crax.envs.heaven_hell import heaven_hell
from crax.envs.pomdp_file import pomdp_file
from crax.envs.shopping import shopping
from crax.report import analyse, contents, figures, page, wording
from crax.report.optima import optimum_of
from crax.report.solving import holds_from, verdicts
from crax.storage.results import read_runs

GYM = {"name": "gymnasium", "id": "Own-v0"}
HORIZON, WEIGHT = 20, sum(0.9**t for t in range(20))


def bandit(folder, *payoffs):
    """Each action pays either of its two rewards, with equal chance."""
    rewards = (f"R: {a}:*:*:{o} {own[o]:.12f}" for a, own in enumerate(payoffs) for o in (0, 1))
    head = f"discount: 0.9 values: reward states: 1 actions: {len(payoffs)} observations: 2"
    (folder / "bandit.pomdp").write_text("\n".join([head, "T: * identity O: * uniform", *rewards]))
    return pomdp_file(str(folder / "bandit.pomdp"))


def evaluated(final, points, *, se=0.0, episodes=100, cut=0.0, ended=None):
    """The logs of a run whose one evaluation is at its end. Greedy actions gain 1."""
    last = {"episodes": episodes, "cut_share": cut, "return_se": 2 * se, "discounted_return_se": se}
    logs = {"episodes": ended or [50] * points}
    for policy, value in ("sampled", final), ("greedy", final + 1):
        own = last | {"discounted_return": value, "return": 2 * value}
        logs |= {f"{policy}_{name}": [None] * (points - 1) + [x] for name, x in own.items()}
    return logs


def judged(optimum, returns):
    """returns: [seeds, episodes]."""
    table = pd.DataFrame(returns)
    runs = pd.DataFrame({"final": table.mean(axis=1), "se": table.sem(axis=1), "episodes": table.shape[1]})
    return verdicts(optimum, runs)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (-3, 1), (-40, 1), (5000, 1), (0, 1e-5), (-3e4, 1e4)])
def test_the_target_follows_any_offset_and_unit_of_reward(tmp_path, offset, unit):
    optimum = optimum_of(bandit(tmp_path, [offset + 3 * unit] * 2, [offset + unit] * 2), HORIZON)
    assert (optimum.target / WEIGHT - offset) / unit == pytest.approx(2.9, abs=1e-3)


@pytest.mark.parametrize("penalty", [100, 2000])
def test_never_daring_does_not_solve_a_problem_on_which_random_actions_are_ruinous(tmp_path, penalty):
    (tmp_path / "doors.pomdp").write_text(
        f"""discount: 0.9 values: reward states: 2 actions: wait a b observations: 2
        T: * uniform T: wait identity O: * uniform O: wait 0.95 0.05 0.05 0.95
        R: *:*:*:* -{penalty} R: wait:*:*:* -1 R: a:0:*:* 4 R: b:1:*:* 4"""
    )
    optimum = optimum_of(pomdp_file(str(tmp_path / "doors.pomdp")), 100)
    assert optimum.target == pytest.approx(0.9 * optimum.low + 0.1 * -10, abs=1e-3)


def test_a_ruinous_action_does_not_lower_the_target(tmp_path):
    optimum = optimum_of(bandit(tmp_path, [4, 4], [2, 2], [-7000, -7000]), HORIZON)
    assert optimum.target == pytest.approx(3.8 * WEIGHT, rel=1e-4)


@pytest.mark.parametrize(("prize", "slack"), [(7, 0.6), (1, 0.1), (-3, 0.4)])
def test_where_episodes_end_a_policy_that_never_ends_one_is_no_bar(tmp_path, prize, slack):
    """Walk for a cost of 1, and then leave with the prize. Leaving at once is ruinous."""
    (tmp_path / "exit.pomdp").write_text(
        f"""discount: 1 values: reward states: 2 actions: walk leave observations: 1 start: 1 0
        T: walk 0 1 0 1 T: leave:* reset O: * uniform
        R: walk:*:*:* -1 R: leave:0:*:* -900 R: leave:1:*:* {prize}"""
    )
    optimum = optimum_of(pomdp_file(str(tmp_path / "exit.pomdp")), 100)
    assert optimum.target == pytest.approx(prize - 1 - slack, abs=1e-3)


def test_every_policy_solves_a_problem_on_which_all_are_equal(tmp_path):
    optimum = optimum_of(bandit(tmp_path, [0.1, 0.1], [0.1, 0.1]), HORIZON)
    assert judged(optimum, np.full((1, 4), 0.1 * WEIGHT * (1 - 1e-7)))[0].all()


@pytest.mark.parametrize("model", [heaven_hell(2), shopping(3)])
def test_the_papers_targets_are_nine_tenths_of_the_optimum(model):
    optimum = optimum_of(model, 100)
    assert optimum.target == pytest.approx(0.9 * optimum.low, rel=1e-3)


def test_the_random_policys_spread_is_that_of_all_its_episodes(tmp_path):
    returns = [a + 0.9 * b + 0.81 * c for a, b, c in itertools.product([7, -1, 2, 0], repeat=3)]
    assert planning.random_spread(bandit(tmp_path, [7, -1], [2, 0]), 3) == pytest.approx(np.std(returns))


@pytest.mark.parametrize("episodes", [4, 16, 400])
def test_noise_neither_fails_an_optimal_policy_nor_passes_a_random_one(tmp_path, episodes):
    optimum, rng = optimum_of(bandit(tmp_path, [2, -2], [-9, -9]), HORIZON), np.random.default_rng(0)
    best, random = (
        rng.choice(rewards, (200, episodes, HORIZON)) @ 0.9 ** np.arange(HORIZON)
        for rewards in ([2, -2], [2, -2, -9, -9])
    )
    solved, unclear = judged(optimum, best)
    assert (solved | unclear).all()
    assert solved.all() or episodes == 4
    assert not judged(optimum, random)[0].any()


def test_a_few_lucky_episodes_prove_nothing():
    optimum = optimum_of(heaven_hell(1), 100)
    assert [own.item() for own in judged(optimum, np.full((1, 4), 0.97))] == [False, True]
    assert judged(optimum, np.full((1, 40), optimum.low))[0].item()


@pytest.mark.parametrize(
    ("values", "noise", "step"),
    [
        ([12, 0, 0, 11, 11, 11], 0, 4),
        ([11, 11, 11, 9.9, 11, 11], 0, 5),
        ([0, 11, 11, 9.9, 11, 11], 0.5, 2),
        ([10.2, 9, 9, 11, 9.9, 11], 0.5, 4),
        ([0, 11, 11, 11, 11, 5], 0.5, np.nan),
    ],
)
def test_the_target_is_reached_at_the_step_from_which_it_holds(values, noise, step):
    curve = pd.Series(values, range(1, 7))
    np.testing.assert_equal(holds_from(10, curve, 0 * curve + noise), step)


def test_steps_to_the_target_never_contradict_solved(tmp_path):
    for method, values, final in ("A", [7, 1, 1], 1), ("B", [1, 7, 7], 2), ("C", [1, 1, 1], 7):
        store_on_file(tmp_path, values, method=method, logs=evaluated(final, 3))
    store_on_file(tmp_path, [7, 1, 7], method="D")
    summary = analyse([tmp_path]).summary
    assert summary["solved"].tolist() == [0, 0, 1, 1]
    assert summary["steps_to_target"].fillna(-1).tolist() == [-1, -1, 30, 30]


def test_the_final_score_is_the_last_evaluation_and_an_older_run_says_what_it_has(tmp_path):
    store(tmp_path, [1, 2], logs=evaluated(-5, 2, cut=0.25) | {"entropy": [3, 4]})
    store(tmp_path, [1, 2], method="Old")
    report = analyse([tmp_path])
    assert report.summary[["final_mean", "scored_by"]].to_numpy().tolist() == [
        [-5, "evaluation"],
        [2, "training"],
    ]
    new, old = wording.printed(report).splitlines()[-2:]
    assert "−5.000 −4.000" in new and "25% of episodes cut short" in new and "no evaluation" in old
    assert analyse([tmp_path], "entropy").summary["final_mean"][0] == 4
    assert not [name for name in report.metrics if name.endswith(("_se", "episodes", "cut_share"))]
    rows = [axes.get_ylabel().split()[0] for axes in figures.diagnostics_figure(report).axes]
    assert rows == ["Return", "Episode", "Sampled", "Greedy", "Entropy"]


def test_repeated_points_are_neither_drawn_nor_counted(tmp_path):
    store(tmp_path, [1, 1, 3, 3, 3], logs=evaluated(9, 5, ended=[2, 0, 1, 0, 0]))
    report = analyse([tmp_path])
    curve = report.curves.query("metric == 'discounted_return'")
    assert curve[["step", "mean"]].to_numpy().tolist() == [[10, 1], [30, 3]]
    assert report.summary["auc_mean"].item() == np.mean([1, 2, 3, 6, 9])
    figure = drawn(tmp_path)
    assert [line.get_xydata().tolist() for line in figure.axes[0].lines] == [[[10, 1], [30, 3]], [[50, 9]]]
    assert "Evaluation" in texts(figure)

    store(tmp_path, [5] * 5, 1, logs=evaluated(5, 5))
    curve = analyse([tmp_path]).curves.query("metric == 'discounted_return'")
    assert curve[["mean", "n"]].to_numpy().tolist() == [[3, 2], [3.5, 2], [4, 2], [5, 1], [5, 1]]


def test_a_curve_of_one_measured_point_is_visible(tmp_path):
    store(tmp_path, [4, 4, 4], logs=evaluated(9, 3, ended=[1, 0, 0]))
    line = drawn(tmp_path).axes[0].lines[0]
    assert (line.get_xydata().tolist(), line.get_marker(), line.get_markevery()) == ([[10, 4]], "o", None)


def test_each_problem_has_the_return_that_its_users_quote(tmp_path):
    store(tmp_path, [0.25], env=HEAVEN_HELL, label="A")
    store(tmp_path, [30], env=GYM, label="B")
    report = analyse([tmp_path])
    assert report.summary["final_mean"].tolist() == [0.25, 60]
    assert [axes.get_ylabel() for axes in drawn(tmp_path).axes[::2]] == ["Discounted return", "Return"]
    assert [own[1] for own in page.page_data(report, False)["problems"]] == ["discounted_return", "return"]
    assert "\nReturn over the last 5% of training" in wording.printed(report)
    assert analyse([tmp_path], "discounted_return").summary["final_mean"].tolist() == [0.25, 30]


def test_other_code_and_tuning_seeds_are_named(tmp_path, monkeypatch):
    def marked(*found):
        runs, points = read_runs(*found)
        return runs.assign(current=[False, None, True], tuning=[False, True, False]), points

    for method in "ABC":
        store(tmp_path, [1], method=method)
    monkeypatch.setattr(contents, "read_runs", marked)
    report = analyse([tmp_path])
    assert report.summary["note"].tolist() == ["made by other code", "tuning seeds", ""]
    assert "made by other code" in wording.printed(report)
    assert "tuning seeds" in page.page_data(report, False)["tables"]["summary"][0]["rows"][1]


def test_the_closing_table_states_the_n_behind_each_mean(tmp_path):
    runs = [store(tmp_path, [value], seed) for seed, value in enumerate([1, None, 3])]
    runs.append(store(tmp_path, [1], method="New", logs=evaluated(7, 1)))
    lines = [" ".join(line.split()) for line in closing._table(runs).splitlines()]
    assert lines[2] == "Maze New 1 14.000 7.000 16.000"
    assert lines[3].endswith("last 5% of training")
    assert lines[5] == "Maze GRU 3 4.000 ± 4.000 (n = 2) 2.000 ± 2.000 (n = 2)"
