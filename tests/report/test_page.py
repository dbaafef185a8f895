"""The report's page, in a real browser."""

import itertools
import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import METHODS, QUIET, SMALL, job
from playwright.sync_api import expect, sync_playwright
from scipy.sparse import csr_array
from storage.test_results import store
from studies import train

import crax
from crax.envs.finite import FiniteEnvironment
from crax.envs.shopping import shopping
from crax.envs.window import Window
from crax.measures.suite import Suite
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.report import analyse, page, write_report
from crax.report.page import episode
from crax.report.page.display import Display
from crax.report.page.numbers import short, style_for
from crax.report.page.portrait import Gallery
from crax.report.page.verdict import verdicts
from crax.storage.store import find_runs

HOSTILE = "<img src=x onerror=alert(1)><b>$x$ &amp; é"
ENDS_SCRIPT = "</script><script>alert(2)</script>%{x}"
TIGER = """discount: 0.95 values: reward
states: left right actions: listen open observations: growl-left growl-right
T: listen identity T: open uniform O: listen 0.85 0.15 0.15 0.85 O: open uniform
R: listen : * : * : * -1 R: open : left : * : * -100 R: open : right : * : * 10
"""
COMMON = [*SMALL, *QUIET, "steps=420", "env.horizon=12"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / f"{HOSTILE}.pomdp").write_text(TIGER)
    tiger = ["env=pomdp_file", f"env.path='{folder}/{HOSTILE}.pomdp'"]
    for overrides in (
        ["env.size=1", *METHODS["TrueBelief"], "seed=[0,1]", "measures=true"],
        ["env.size=1", *METHODS["GRU-CRAux"], "seed=[0,1]", "measures=true", "optimizer.lr=0.0123"],
        [*tiger, *METHODS["GRU-RAux"], f"aux_topology.label='{ENDS_SCRIPT}'"],
    ):
        train(job(*COMMON, *overrides, f"output_dir='{folder}'"))
    # A problem with no model, whose name comes first. It has variants, and seeds that failed or go on.
    for seed, rate in itertools.product(range(5), (1, 2)):
        values = [1.0, 0.617249 * rate + seed * (rate - 1)]
        status = {(0, 2): "failed", (1, 2): "unfinished"}.get((seed, rate), "finished")
        own = {"status": status, "points": 2, "optimizer": {"lr": rate}}
        store(folder, values[: 2 if status == "finished" else 1], seed, label="0-Pole", **own)
    write_report([folder])
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@contextmanager
def opened(browser, study, **options):
    """Fails at any request, dialog or error."""
    tab, faults = browser.new_page(offline=True, **options), []
    address = (study / "report" / "index.html").as_uri()
    allowed = (address, "about:blank", "blob:")
    tab.on("request", lambda request: request.url.startswith(allowed) or faults.append(request.url))
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    tab.goto(address)
    yield tab
    tab.close()
    assert faults == []


@pytest.fixture
def tab(browser, study):
    with opened(browser, study) as tab:
        yield tab


@pytest.fixture(scope="module")
def agents(study):
    """Those of the problem with no model, twice, of the tiger, and of HeavenHell's TrueBelief and CRAux."""
    text = (study / "report" / "index.html").read_text()
    return [own["agent"] for own in json.loads(re.search('id="data">(.*?)</script>', text)[1])["conditions"]]


POLE, OWN_FILE, HEAVEN_HELL = range(3)


def chart(tab, problem=HEAVEN_HELL, place="#curves"):
    return tab.locator(f"{place} .chart").nth(problem)


def drawn(tab, kind, place="#curves"):
    """The traces on HeavenHell's panel."""
    traces = chart(tab, place=place).evaluate("panel => panel.data")
    return {trace["name"]: trace["y"] for trace in traces if trace.get("meta") == kind}


def hovered(panel):
    """At the right end of a chart."""
    area = panel.locator(".nsewdrag")
    area.hover(position={"x": area.bounding_box()["width"] - 22, "y": 40}, force=True)
    return expect(panel.locator(".hoverlayer"))


def test_curves_toggle_and_show_their_values_and_single_seeds(tab, study):
    frame = crax.load_results(study).query("method == 'GRU-CRAux'")
    assert list(drawn(tab, "mean")) == ["TrueBelief", "GRU-CRAux"] and not drawn(tab, "seed")
    tab.get_by_label("TrueBelief", exact=True).last.uncheck()
    tab.select_option("#metric", "entropy")
    means = frame.groupby("step")["entropy"].mean().dropna()
    assert drawn(tab, "mean") == {"GRU-CRAux": pytest.approx(list(means), rel=1e-3)}
    hovered(chart(tab)).to_contain_text(re.compile(r"GRU-CRAux: [\d.]+ ± .*n = 2\) at step \d+"))
    tab.get_by_label("Single seeds").check()
    own = frame.query("seed == 1")["entropy"].dropna()
    assert drawn(tab, "seed")["GRU-CRAux, seed 1"] == pytest.approx(list(own), rel=1e-3)

    tab.select_option("#measure", "together_aux")
    means = frame.groupby("step")["together_aux"].mean().dropna()
    assert drawn(tab, "mean", "#measure-curves") == {"GRU-CRAux": pytest.approx(list(means), rel=1e-3)}
    untrained = chart(tab, place="#measure-curves").evaluate(
        "own => own.data.find(t => t.meta == 'untrained')"
    )
    assert untrained["mode"] == "markers"  # so that no line's dashes can be taken for it
    expect(tab.locator("#settings tr", has_text="optimizer.lr").last).to_contain_text("0.0123")
    expect(tab.locator("#summary")).to_contain_text("HeavenHell-1: optimum")
    expect(tab.locator("#measures tr", has_text="TrueBelief")).to_contain_text("1.000")


def test_charts_keep_the_zoom_say_what_they_lack_and_agree_with_the_controls_after_back(tab):
    hovered(chart(tab, POLE)).to_contain_text(
        "GRU (1): 1.234 ± 0 (n = 5) at step 20"
    )  # not 1.2345, then 1.235
    stops = chart(tab, POLE).evaluate("own => own.data.filter(t => t.meta in STOPS).map(t => [t.meta, t.x])")
    assert stops == [["failed", [10]], ["unfinished", [10]]]

    area = chart(tab).locator(".nsewdrag")
    area.drag_to(area, source_position={"x": 50, "y": 50}, target_position={"x": 150, "y": 150}, force=True)
    zoom = chart(tab).evaluate("own => own.layout.xaxis.range")
    tab.select_option("#metric", "entropy")
    axes = chart(tab).evaluate("own => own.layout")
    assert axes["xaxis"]["range"] == zoom and zoom[1] < 300 and axes["yaxis"]["autorange"]

    tab.locator("#learning .methods input").last.uncheck()
    tab.select_option("#agent", label="HeavenHell-1: TrueBelief")
    for _ in "before", "after":
        expect(tab.locator("#metric")).to_have_value("entropy")
        expect(chart(tab).locator(".ytitle")).to_have_text("Entropy")
        expect(tab.locator("#curves .empty:visible")).to_have_text(
            ["0-PoleNo run has a value for “Entropy”.", f"{HOSTILE}Its methods are switched off."]
        )
        expect(tab.locator("#curves .chart:visible")).to_have_count(1)
        expect(tab.locator("#true-grid")).to_be_visible()
        if _ == "before":
            tab.goto("about:blank")
            tab.go_back()

    tab.evaluate("Plotly.downloadImage = (figure) => { window.saved = figure }; 0")
    chart(tab).locator("[data-title^=Download]").dispatch_event("click")
    saved = tab.evaluate("saved")
    assert saved["layout"]["showlegend"]
    assert [own["name"] for own in saved["data"] if own["showlegend"]] == ["TrueBelief", "GRU-CRAux"]


def test_the_result_and_the_tables_need_no_script(browser, study):
    with opened(browser, study, java_script_enabled=False) as tab:
        for headline in tab.locator(".headline").all():
            expect(headline).to_be_in_viewport()
        expect(tab.locator(".verdict", has_text="0-Pole")).to_contain_text(
            "GRU (2) (1 failed, 1 unfinished, of 5)"
        )
        expect(tab.locator("#summary table").first.locator("[scope=row]")).to_have_text(
            ["GRU (2) leads", "GRU (1)"]
        )
        expect(tab.locator("#measures")).to_be_visible()
        expect(tab.locator("#metric")).to_be_hidden()
        assert "hold no measures" not in tab.inner_text("body") and "need JavaScript" in tab.inner_text(
            "body"
        )


def test_a_phone_can_jump_read_tables_and_scroll_over_charts(browser, study):
    with opened(
        browser, study, viewport={"width": 400, "height": 700}, has_touch=True, is_mobile=True
    ) as tab:
        assert tab.evaluate("document.documentElement.scrollWidth") == 400
        for link in tab.locator("nav a").all():
            link.tap()
            top, bar = (tab.locator(own).bounding_box() for own in (link.get_attribute("href"), "nav"))
            assert top["y"] >= bar["y"] + bar["height"]
        table = tab.locator("#summary .scroll").last
        assert table.evaluate("own => (own.scrollLeft = 1000, own.scrollLeft)") > 100
        assert table.locator("[scope=row]").first.bounding_box()["x"] >= 0

        chart(tab).evaluate("own => own.scrollIntoView()")
        before, session = tab.evaluate("scrollY"), tab.context.new_cdp_session(tab)
        for kind, y in ("Start", 280), ("Move", 230), ("Move", 180), ("Move", 130):
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": [{"x": 200, "y": y}]}
            )
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        tab.wait_for_function(f"() => scrollY > {before + 50}")
        assert chart(tab).evaluate("own => own.layout.yaxis.autorange")


def test_an_episode_can_be_stepped_through_on_a_grid(tab):
    expect(tab.locator("#portrait")).to_be_visible()  # though the first problem has none
    tab.select_option("#agent", label="HeavenHell-1: TrueBelief")
    expect(tab.locator("#agent-note")).to_contain_text("Seed 0, one of 2. It was picked by its number")
    expect(tab.locator("#true-grid .chance")).to_have_text(["0.50"] * 2)
    expect(tab.locator("#true-grid .name")).to_have_text(["Start", "Priest", "Heaven", "Heaven"])
    expect(tab.locator("#true-grid .coordinate")).to_have_count(6)
    expect(tab.locator("#true-grid .name").nth(1)).to_have_attribute("x", "1")
    tab.get_by_label("Next step").focus()
    expect(tab.locator("#true-grid rect[stroke]")).to_have_count(6)
    steps = int(tab.locator("#step").get_attribute("max")) + 1
    for step in range(1, steps + 1):
        expect(tab.locator("#event")).to_contain_text(f"Step {step} of {steps}: action ")
        assert (
            tab.locator("#decoded-grid text").all_text_contents()
            == tab.locator("#true-grid text").all_text_contents()
        )
        tab.keyboard.press("Enter")
    expect(tab.get_by_label("Next step")).to_be_disabled()
    expect(tab.get_by_label("Next step")).to_be_focused()

    tab.select_option("#agent", label="HeavenHell-1: GRU-CRAux")
    expect(tab.locator("#encoder option")).to_have_text(
        [re.compile(f"^{own}") for own in ("all ", "rl, ", "aux, ")]
    )
    expect(tab.locator("#map .legendtext")).to_have_text(["west", "east", "in doubt"])
    expect(tab.locator("#outcome-bars .legendtext")).to_have_text(["Exact", "Predicted"])

    tab.select_option("#encoder", "aux")
    tab.select_option("#variable", "Agent")
    for label in "HeavenHell-1: TrueBelief", "HeavenHell-1: GRU-CRAux":
        tab.select_option("#agent", label=label)
    assert (tab.input_value("#encoder"), tab.input_value("#variable")) == ("aux", "Agent")
    key = tab.locator("#map").evaluate("own => own.data.find(t => t.type == 'heatmap')")
    assert [f"({x}, {y})" for x, y in zip(key["x"], key["y"], strict=True)] == key["text"]
    assert len({colour for _, colour in key["colorscale"]}) == 6


def test_a_files_names_stay_text_and_it_needs_no_grid(tab):
    expect(tab.locator("#curves .gtitle").nth(OWN_FILE)).to_have_text(HOSTILE)
    expect(tab.locator("#summary h3").nth(OWN_FILE)).to_contain_text(HOSTILE)
    expect(tab.locator(".methods label").last).to_have_text(f"GRU-{ENDS_SCRIPT}")
    hovered(chart(tab, OWN_FILE)).to_contain_text(f"GRU-{ENDS_SCRIPT}: ")
    expect(tab.locator("img")).to_have_count(0)
    tab.select_option("#agent", index=2)
    expect(tab.locator("#true-grid")).to_be_hidden()
    assert sorted(tab.locator("#belief-bars .ytick").all_text_contents()) == ["left", "right"]
    expect(tab.locator("#event")).to_contain_text(re.compile("action (listen|open), then observation growl-"))


def test_the_episodes_beliefs_and_predictions_are_exact(agents):
    steps, left = agents[2]["episode"], 0.5
    for step in steps:
        (belief,), following = (
            step["beliefs"],
            dict(zip(step["next"]["labels"], step["next"]["exact"], strict=True)),
        )
        assert dict(zip(belief["labels"], belief["exact"], strict=True))["left"] == pytest.approx(
            left, abs=1e-3
        )
        hears_left = 0.85 * left + 0.15 * (1 - left)
        if step["action"] == "open":
            assert following["growl-left, reward -100"] == pytest.approx(left / 2, abs=1e-3)
            left = 0.5
        else:
            assert following["growl-left, reward -1"] == pytest.approx(hears_left, abs=1e-3)
            left = (
                0.85 * left / hears_left
                if step["observation"] == "growl-left"
                else 0.15 * left / (1 - hears_left)
            )
    assert {step["action"] for step in steps} == {"listen", "open"}


def test_an_episodes_end_has_no_observation_and_the_chart_of_outcomes_leaves_nothing_out():
    model = shopping(4)
    suite = Suite(FiniteEnvironment(Population([0], 1), model, 4).spec, 4)
    belief, display = csr_array(model.start[None]), Display(suite.histories)
    query, buy, last_cell = 0, 5, 31
    index = torch.tensor([[query, last_cell], [buy, 0]]) + torch.tensor([0, suite.spec.first_observation])
    ends = torch.tensor([False, True])
    window = Window(None, None, Sparse(index, None), torch.tensor([-2.0, 10]), ends, ends)
    asked, bought = episode.steps(window, belief[[0, 0]], [None] * 2, [lambda _: None] * 2, suite, display)
    bars = asked["next"]
    assert bars["labels"][bars["happened"]] == "item at (3, 3), reward -2"
    assert (len(bars["labels"]), bars["labels"][-1], bars["exact"][-1]) == (11, "6 more", 6 / 16)
    assert bought["observation"] is None
    assert bought["next"]["labels"] == ["at (0, 0), reward -5", "the episode ends, reward 10"]
    assert bought["next"]["exact"] == pytest.approx([15 / 16, 1 / 16], abs=1e-3)


def test_the_true_belief_is_decoded_rightly_or_not_at_all(tmp_path):
    rocks = ["env=rock_sample", "env.size=3", "env.rocks=6", "env.version=2", *METHODS["TrueBelief"]]
    train(job(*SMALL, *QUIET, *rocks, "steps=105", f"output_dir='{tmp_path}'"))
    steps = Gallery(False).portrait(*find_runs(tmp_path), "rocks")["episode"]
    decoded = [own for step in steps for own in step["beliefs"] if own["own"]]
    assert len(decoded) > 7 * len(steps) / 2
    assert max(abs(np.subtract(own["exact"], own["own"])).max() for own in decoded) < 0.04


def test_an_offset_does_not_flatten_a_curve():
    values = [70000.125, 70000.5, np.nan]
    assert short(values, style_for(values)) == [70000.125, 70000.5, None]


FOUR, FAILED, GOING = [4.0, 4.5, 5.0, 5.5], "failed", "unfinished"
RESULTS = {  # each method's seeds: a final score, or a status
    "B wins": ([1, 2, 3, 3.9], FOUR),
    "A and B tie": ([5.02] * 6, [5.01] * 6, [1] * 6),  # each seed of A beats each of B, by next to nothing
    "No clear winner: B leads, but does not reliably beat A": ([1, 2, 3, 5.2], FOUR),
    "B leads, but one seed is too few to be sure": ([1], [2]),
    "B leads, but 3 seeds are too few to be sure": ([1, 2, 3], FOUR),
    "B is ahead so far": ([1, 2, 3, 3.9, GOING], FOUR),
    "Too early to say": ([GOING], FOUR),
    "No result yet": ([GOING], [FAILED]),
    "No result": ([FAILED], [FAILED]),
    "Nothing to compare": (FOUR,),
    "A wins": (FOUR * 3, [9, *[FAILED] * 11]),  # B's one survivor has the highest mean
}


def test_a_verdict_claims_no_more_than_the_seeds_show(tmp_path):
    for headline, methods in RESULTS.items():
        for method, seeds in zip("ABC", methods, strict=False):
            for seed, own in enumerate(seeds):
                values, status = ([0], own) if own in (FAILED, GOING) else ([0, own], "finished")
                store(tmp_path, values, seed, method=method, label=headline, status=status, points=2)
    report = analyse([tmp_path])
    found = verdicts(report, report.summary["method"])
    assert {problem: own.headline for problem, own in found.items()} == {own: own for own in RESULTS}
    marks = {row: mark for own in found.values() for row, mark in own.marks.items()}
    winners = report.summary.loc[[row for row in marks if marks[row] == "winner"]]
    assert winners[["problem", "method"]].to_numpy().tolist() == [["A wins", "A"], ["B wins", "B"]]
    # Wilson's interval for four of four begins at 4 / (4 + 1.96²).
    assert "100% of the time (95% interval: 51% to 100%)" in found["B wins"].evidence


def test_a_seed_that_did_not_learn_is_on_the_page(tmp_path):
    for seed in range(4):
        store(tmp_path, [min(step, 10) if seed != 2 else 0 for step in range(40)], seed)
    (table,) = page.page_data(analyse([tmp_path]), False)["tables"]["diagnoses"]
    (row,) = (dict(zip(table["head"], own, strict=True)) for own in table["rows"])
    assert (row["Method"], row["Seeds"], row["Symptom"]) == ("GRU", "2", "stuck")


def test_several_problems_also_get_one_verdict_and_one_ranking(tmp_path):
    for problem, method, seed in itertools.product(("One", "Two"), "AB", range(3)):
        store(tmp_path, [0, seed + 6 * (method == "B")], seed, method=method, label=problem)
    store(tmp_path, [0, 8], method="C", label="Two")
    data = page.page_data(analyse([tmp_path]), False)
    overall, one, _ = data["verdicts"]
    assert (overall["headline"], one["headline"]) == ("B wins", "B leads, but 3 seeds are too few to be sure")
    assert overall["cautions"] == ["Not scored on every problem, and so left out: C."]
    table = data["tables"]["aggregate"][0]
    assert ([row[0] for row in table["rows"]], table["marks"]) == ([*"BAC"], ["winner", None, None])


def test_a_page_imports_nothing_that_a_study_names_and_outlives_a_damaged_agent(study, tmp_path):
    shutil.copytree(study / "runs", tmp_path / "runs")
    for path in tmp_path.glob("runs/*CRAux*/seed_?.json"):
        record = json.loads(path.read_text())
        for part in ("settings", "config"):
            record[part]["learner"]["_target_"] = "someones.Trap"
        path.write_text(json.dumps(record))
    next(tmp_path.glob("runs/*TrueBelief*/seed_0.agent.npz")).write_text("damaged")
    *_, belief, craux = (
        own["agent"] for own in page.page_data(analyse([Path(tmp_path)]), False)["conditions"]
    )
    assert belief["absent"].startswith("seed_0.agent.npz is damaged")
    assert "--trust-code" in craux["absent"]
