"""Chosen methods, in a chosen order, under own labels, at a chosen width."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from report.test_report import store

from crax.cli.report import main
from crax.errors import CraxError
from crax.report import analyse, figures, paper
from crax.report.looks import colours


@pytest.fixture
def study(tmp_path):
    for label in "P", "Q":
        for final, (method, lr) in enumerate([("React-1", 1), ("GRU", 1), ("GRU", 2), ("LSTM", 1)], 1):
            store(tmp_path, [0, final], method=method, label=label, lr=lr)
    return tmp_path


def test_the_command_draws_what_was_chosen_at_exactly_that_width(study):
    (study / "report").mkdir()
    (study / "report" / "measures.png").write_text("of an earlier report")
    chosen = ["method=LSTM,GRU", "lr=1", "problem=Q,P", "--label", "GRU", "Ours, 5%", "--label", "Q", "Hard"]
    main([str(study), *chosen, "--width", "8.89cm", "--ceiling", "Q=8", "--ceiling", "P=8"])
    summary = pd.read_csv(study / "report" / "summary.csv")
    rows = [[problem, *own] for problem in ("Hard", "P") for own in (["LSTM", 4], ["Ours, 5%", 2])]
    assert summary[["problem", "method", "final_mean"]].to_numpy().tolist() == rows
    assert summary["variant"].isna().all()
    assert summary["colour"][1] == "#009E73"
    assert pd.read_csv(study / "report" / "aggregate.csv")["iqm"].tolist() == [0.5, 0.25]
    assert not (study / "report" / "measures.png").exists()
    for name in "curves.pdf", "aggregate.pdf":
        box = re.search(rb"/MediaBox \[ 0 0 (\S+)", (study / "report" / name).read_bytes())
        assert float(box[1]) == pytest.approx(3.5 * 72)


@pytest.mark.parametrize("width", [2.5, 5])
def test_all_text_is_legible_and_on_the_page(study, width):
    report = analyse([study], where="lr=2,1", labels={"lr=2": "fast", "LSTM": "A long label, " * 4})
    with figures.theme(), paper.theme():
        curves = paper.curves_figure(report, width)
        for figure in curves, paper.aggregate_figure(report, report.aggregate, width):
            figure.draw_without_rendering()
            assert min(text.get_size() for text in figure.findobj(Text) if text.get_text()) >= 7
            box = figure.get_tightbbox()
            assert (box.min >= 0).all() and (box.max <= figure.get_size_inches()).all()
    keys = [text.get_text().strip() for text in curves.legends[0].get_texts()]
    assert keys[:3] == ["React-1", "GRU: fast", "GRU: lr=1"]
    assert [line.get_ydata()[-1] for line in curves.axes[0].lines] == [1, 3, 2, 4]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"GRU": "LSTM"}, "'LSTM' would stand for different runs"),
        ({"lr=1": "x", "lr=2": "x"}, "'x' would stand"),
        ({"P": "Q"}, "'Q' would stand"),
        ({"gru": "x"}, "no 'gru' to label. Choose from: 'P', 'Q', 'React-1', 'GRU'"),
    ],
)
def test_a_label_never_merges_runs(study, labels, message):
    with pytest.raises(CraxError, match=message):
        analyse([study], labels=labels)


def test_widths():
    assert [paper.inches(width) for width in (3, "3in", "76.2mm", "216.81pt")] == pytest.approx([3] * 4)
    for width in 0, "234", "wide", "-3in":
        with pytest.raises(CraxError, match="a width is 2 to 20 inches"):
            paper.inches(width)


@pytest.mark.parametrize(
    "methods", [["GRU"] * 5, ["GRU"] * 9, ["GRU"] * 4 + ["GRU-RAux"] * 4, [*"abcdefghijklmnopqrst"]]
)
def test_no_two_lines_look_alike(methods):
    shades = np.array([to_rgb(colour) for colour in [*colours(methods), "white"]])
    assert min(np.linalg.norm(a - b) for a, b in combinations(shades, 2)) > 0.19
