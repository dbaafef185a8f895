"""The report's page, in a real browser."""

import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import METHODS, QUIET, SMALL, job
from playwright.sync_api import expect, sync_playwright
from studies import train

import crax
from crax.report import analyse, page, write_report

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
    write_report([folder])
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def tab(browser, study):
    """Fails at any request, dialog or error."""
    tab, faults = browser.new_page(offline=True), []
    address = (study / "report" / "index.html").as_uri()
    tab.on("request", lambda request: request.url == address or faults.append(request.url))
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    tab.goto(address)
    yield tab
    tab.close()
    assert faults == []


def drawn(tab, kind, place="#curves"):
    """The traces on HeavenHell's panel."""
    traces = tab.locator(f"{place} > div").last.evaluate("panel => panel.data")
    return {trace["name"]: trace["y"] for trace in traces if trace.get("meta") == kind}


def test_curves_toggle_and_show_their_values_and_single_seeds(tab, study):
    frame = crax.load_results(study).query("method == 'GRU-CRAux'")
    assert list(drawn(tab, "mean")) == ["TrueBelief", "GRU-CRAux"] and not drawn(tab, "seed")
    tab.get_by_label("TrueBelief", exact=True).uncheck()
    tab.select_option("#metric", "entropy")
    means = frame.groupby("step")["entropy"].mean().dropna()
    assert drawn(tab, "mean") == {"GRU-CRAux": pytest.approx(list(means), rel=1e-4)}
    tab.locator("#curves > div").last.hover()
    expect(tab.locator("#curves .hoverlayer").last).to_contain_text(
        re.compile(r"GRU-CRAux: [\d.]+ ± .*n = 2")
    )
    tab.get_by_label("Single seeds").check()
    own = frame.query("seed == 1")["entropy"].dropna()
    assert drawn(tab, "seed")["GRU-CRAux, seed 1"] == pytest.approx(list(own), rel=1e-3)

    tab.select_option("#measure", "together_aux")
    means = frame.groupby("step")["together_aux"].mean().dropna()
    assert drawn(tab, "mean", "#measure-curves") == {"GRU-CRAux": pytest.approx(list(means), rel=1e-4)}
    expect(tab.locator("#settings tr", has_text="optimizer.lr")).to_contain_text("0.0123")
    expect(tab.locator("#summary")).to_contain_text("HeavenHell-1: optimum")
    expect(tab.locator("#measures tr", has_text="TrueBelief")).to_contain_text("1.000")


def test_an_episode_can_be_stepped_through_on_a_grid(tab):
    tab.select_option("#agent", label="HeavenHell-1: TrueBelief")
    expect(tab.locator("#true-grid text")).to_have_text(["0.50", "Heaven"] * 2)
    expect(tab.locator("#true-grid rect[stroke]")).to_have_count(6)
    steps = int(tab.locator("#step").get_attribute("max")) + 1
    for step in range(1, steps + 1):
        expect(tab.locator("#event")).to_contain_text(f"Step {step} of {steps}: action ")
        assert (
            tab.locator("#decoded-grid text").all_text_contents()
            == tab.locator("#true-grid text").all_text_contents()
        )
        if step < steps:
            tab.get_by_label("Next step").click()
    expect(tab.get_by_label("Next step")).to_be_disabled()

    tab.select_option("#agent", label="HeavenHell-1: GRU-CRAux")
    expect(tab.locator("#encoder option")).to_have_text(["all that the policy reads", "rl", "aux"])
    expect(tab.locator("#map .legendtext")).to_have_text(["west", "east"])
    expect(tab.locator("#outcome-bars .legendtext")).to_have_text(["Exact", "Predicted"])


def test_a_files_names_stay_text_and_it_needs_no_grid(tab):
    expect(tab.locator("#curves .gtitle").first).to_have_text(HOSTILE)
    expect(tab.locator("#summary h3").first).to_contain_text(HOSTILE)
    expect(tab.locator("#methods label").last).to_have_text(f"GRU-{ENDS_SCRIPT}")
    tab.locator("#curves > div").first.hover()
    expect(tab.locator("#curves .hoverlayer").first).to_contain_text(f"GRU-{ENDS_SCRIPT}: ")
    expect(tab.locator("img")).to_have_count(0)
    tab.select_option("#agent", index=0)
    expect(tab.locator("#true-grid")).to_be_hidden()
    assert sorted(tab.locator("#belief-bars .ytick").all_text_contents()) == ["left", "right"]
    expect(tab.locator("#event")).to_contain_text(re.compile("action (listen|open), then observation growl-"))


def test_the_episodes_beliefs_and_predictions_are_exact(study):
    episode, left = page.page_data(analyse([study]), False)["conditions"][0]["agent"]["episode"], 0.5
    for step in episode:
        (belief,), following = (
            step["beliefs"],
            dict(zip(step["next"]["labels"], step["next"]["exact"], strict=True)),
        )
        assert dict(zip(belief["at"], belief["exact"], strict=True))[0] == pytest.approx(left, abs=1e-3)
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
    assert {step["action"] for step in episode} == {"listen", "open"}


def test_a_page_imports_nothing_that_a_study_names_and_outlives_a_damaged_agent(study, tmp_path):
    shutil.copytree(study / "runs", tmp_path / "runs")
    for path in tmp_path.glob("runs/*CRAux*/seed_?.json"):
        record = json.loads(path.read_text())
        for part in ("settings", "config"):
            record[part]["learner"]["_target_"] = "someones.Trap"
        path.write_text(json.dumps(record))
    next(tmp_path.glob("runs/*TrueBelief*/seed_0.agent.npz")).write_text("damaged")
    _, belief, craux = (
        own["agent"] for own in page.page_data(analyse([Path(tmp_path)]), False)["conditions"]
    )
    assert belief == {"absent": "seed_0.agent.npz is damaged"}
    assert "--trust-code" in craux["absent"]
