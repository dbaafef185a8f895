"""Real runs that are built to fail in one way each, and made-up curves."""

import re
import threading

import numpy as np
import pytest
from helpers import job
from report.test_report import store, store_on_file

from crax.execution.announce import announce
from crax.execution.worker import Worker
from crax.report import analyse, tables, wording


def corridor(length, actions, wrong_way, step_reward):
    """Only action 0 leads on, and the end pays 50. The others stay in the first cell or lead back to it."""
    lines = [f"states: {length} actions: {actions} observations: {length} start include: 0"]
    lines += [f"T: *:*:0 1 R: *:*:*:* {wrong_way} R: 0:*:*:* {step_reward} R: 0:{length - 1}:*:* 50"]
    lines += [f"O: *:{cell}:{cell} 1" for cell in range(length)]
    return lines + [f"T: 0:{cell}:0 0 T: 0:{cell}:{cell + 1} 1" for cell in range(length - 1)]


def recall(delay):
    """The second cell shows a cue, which is asked for in the last. Until then, answering costs."""
    size = delay + 1
    lines = [f"states: {2 * size} actions: a b on observations: a b dark ask start include: 0 {size}"]
    lines += ["O: *:*:dark 1 R: *:*:*:* -0.5 R: on:*:*:* 0"]
    for first, cue in (0, "a"), (size, "b"):
        last = first + delay
        lines += [f"T: *:{cell}:{cell + 1} 1" for cell in range(first, last)]
        lines += [
            f"O: *:{cell}:dark 0 O: *:{cell}:{seen} 1" for cell, seen in [(first + 1, cue), (last, "ask")]
        ]
        lines += [f"T: *:{last} reset R: {cue}:{last}:*:* 2"]
    return lines


EASY = corridor(1, 2, 0, 0)
REACTIVE = ["representation=reactive"]
FORGETFUL = ["representation.width=4", "representation.keep_bias=0", "window=1", "lanes=64"]


def trained(folder, lines, *overrides, weights=(1e-3, 1e-3), measures=False):
    """Whatever the defaults, the entropy's weight moves between the `weights`, and nothing else explores."""
    (folder / "own.pomdp").write_text("\n".join(["discount: 0.95 values: reward", *lines]))
    keys = ["env=pomdp_file", f"env.path={folder / 'own.pomdp'}", "env.horizon=20", f"output_dir={folder}"]
    keys += [
        "steps=6400",
        "lanes=8",
        "window=8",
        "learner.width=8",
        "optimizer.lr=0.02",
        f"measures={measures}",
    ]
    keys += [f"learner.entropy_weight={weights[0]}", f"learner.final_entropy_weight={weights[1]}"]
    keys = [*{key.partition("=")[0]: key for key in [*keys, *overrides]}.values()]
    own = job(*keys, "wandb.mode=disabled")
    own.config["learner"] |= {
        key: 0.0 for key in own.config["learner"] if re.search("(barrier|bonus)_weight", key)
    }
    announce(own)
    Worker(own, "cpu", lambda **_: None, threading.Event()).train()
    return analyse([folder])


@pytest.mark.parametrize(
    ("lines", "overrides", "keys", "expected"),
    [
        (corridor(12, 5, 0, 0), REACTIVE, {}, "stuck: no reward"),
        (EASY, [*REACTIVE, "optimizer.lr=1e-9"], {}, "stuck: uniform policy"),
        (EASY, REACTIVE, {"weights": (1e-6, 1e9)}, "collapsed: uniform policy"),
        (corridor(10, 3, 0, -1), REACTIVE, {}, "stuck: action given up"),
        (recall(12), FORGETFUL, {"measures": True}, "stuck: long episodes"),
        (recall(4), REACTIVE, {"measures": True}, "stuck: no hidden state"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_run_that_is_built_to_fail_gets_its_cause(tmp_path, lines, overrides, keys, expected):
    found = trained(tmp_path, lines, *overrides, **keys).diagnoses
    assert (found["symptom"] + ": " + found["sign"]).tolist() == [expected]


def test_an_optimal_policy_that_gave_up_an_action_gets_none(tmp_path):
    report = trained(tmp_path, EASY, *REACTIVE)
    assert report.points["rarest_action"].iloc[-1] < 0.005
    assert report.diagnoses.empty
    assert "did not learn" not in wording.printed(report) + tables.markdown(report)


def noisy(seed, *levels, noise=0.2):
    """100 points along straight lines between the levels."""
    line = np.interp(range(100), np.linspace(0, 99, len(levels)), levels)
    return (line + np.random.default_rng(seed).normal(0, noise, 100)).tolist()


def symptoms(folder):
    found = analyse([folder]).diagnoses
    return dict(zip(found["seed"], found["symptom"], strict=True))


COURSES = [
    (0, 7.5, 7.5, 7.5),
    (0, 6.5, 6.5, 6.5),  # a little short
    (0, 0, 0, 3),  # still rising
    (0, 7.5, 0, 7.5, 7.5),  # recovered
    (7.5, 7.5),  # learned before its first point
    (0, 2, 2, 2),
    (0, 0),
    (0, 7.5, 7.5, 1, 1),
]


@pytest.mark.parametrize("keep", [store_on_file, store], ids=["optimum", "peers"])
def test_which_curves_are_stuck_or_collapsed(tmp_path, keep):
    for seed, levels in enumerate(COURSES):
        keep(tmp_path, noisy(seed, *levels), seed)
    keep(tmp_path, noisy(0, 0, 0), 8, status="unfinished", points=100 + 1)
    assert symptoms(tmp_path) == {5: "stuck", 6: "stuck", 7: "collapsed"}


def test_noise_alone_makes_no_seed_sick(tmp_path):
    for seed in range(30):
        logs = {"relative_entropy": noisy(0, 1, 0, 0, noise=0)}
        store(tmp_path, noisy(seed, -500, -490, -490, -490, noise=3), seed, logs=logs)
    assert symptoms(tmp_path) == {}


def test_with_no_peer_a_flat_curve_is_stuck_if_it_began_at_chance(tmp_path):
    store(tmp_path, noisy(0, 5, 5), 0, logs={"relative_entropy": [0.3] * 100})
    store(tmp_path, noisy(1, 5, 5), 1, logs={"relative_entropy": noisy(0, 1, 0.3, noise=0)})
    store(tmp_path, [-200] * 100, 2, label="Hill", logs={"relative_entropy": [1] * 100})
    found = analyse([tmp_path]).diagnoses
    assert found[["seed", "sign"]].to_numpy().tolist() == [[2, "one return"], [1, ""]]
    assert set(found["symptom"]) == {"stuck"}


def test_a_seed_that_learned_before_its_first_point_may_waver_but_not_fall(tmp_path):
    for seed, levels in enumerate([(9.8, 10, 9.8, 9.8), (9.8, 9.8), (9.8, 10, 10), (10, 10, 3, 3)]):
        store(tmp_path, noisy(seed, *levels, noise=0.01), seed, logs={"relative_entropy": [0.1] * 100})
    assert symptoms(tmp_path) == {3: "collapsed"}


def test_a_sign_that_healthy_seeds_share_comes_last(tmp_path):
    for seed, (level, variance) in enumerate([(7.5, 1), (1, -3), (1, -3)]):
        logs = {"rarest_action": [0] * 100, "explained_variance": [variance] * 100}
        store_on_file(tmp_path, noisy(seed, level, level), seed, logs=logs)
    report = analyse([tmp_path])
    assert report.diagnoses["other_signs"].tolist() == ["action given up"] * 2
    assert "Maze GRU, seeds 1-2: stuck. Its critic predicts returns worse" in wording.printed(report)
    assert "| Maze | GRU | 1-2 | stuck | Its critic" in tables.markdown(report)
