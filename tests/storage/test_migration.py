"""Studies that released versions stored open whole. Never write those in stored/ anew."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import QUIET, job
from studies import home, train  # noqa: F401

import crax
from crax.config.job import OPERATIONAL
from crax.config.schema import OPTIONS
from crax.errors import CraxError
from crax.execution.announce import announce
from crax.metrics.curves import Curves
from crax.storage.other_code import other_code
from crax.storage.results import read_runs
from crax.storage.settings import flatten
from crax.storage.store import MODEL_COPY, Run, find_runs, load_arrays
from crax.system.fingerprint import digest

STORED = Path(__file__).parents[1] / "stored"
# In each, seed 0 has finished, and seed 1 has a checkpoint at 200 of 400 steps.
FOLDERS = pytest.mark.parametrize("folder", sorted(STORED.glob("*/runs/*")), ids=lambda path: path.name[:-13])


def copied(folder):
    """The stored runs in a study here, and every setting of theirs, so that no default matters."""
    copy = shutil.copytree(folder, Path("study/runs", folder.name))
    config = Run.of(copy, 0).read()["config"]
    if "path" in config["env"]:
        shutil.copy(copy / MODEL_COPY, config["env"]["path"])
    chosen = flatten({key: value for key, value in config.items() if key not in OPERATIONAL})
    overrides = [
        f"{key}={'null' if value is None else value}" for key, value in chosen if not key.endswith("_target_")
    ]
    overrides.sort(key=lambda text: text.partition("=")[0] not in OPTIONS)
    return copy, [*overrides, *QUIET, "seed=[0,1]", "output_dir=study"]


@FOLDERS
def test_curves_and_agents_open(folder):
    run = Run.of(folder, 0)
    points = crax.load_results(folder)
    assert points.groupby(["seed", "status"])["step"].max().to_dict() == {
        (0, "finished"): 400,
        (1, "unfinished"): 200,
    }
    agent = crax.load_agent(run.path)
    stored = np.load(run.agent)["learner.actor.hidden"]
    np.testing.assert_array_equal(agent.learner.actor.hidden[0].detach(), stored)
    assert len(agent.evaluate(10)) == 10


@FOLDERS
def test_checkpoints_go_on_only_when_their_release_is_named(folder, monkeypatch):
    copy, overrides = copied(folder)
    (notice,) = other_code(job(*overrides))
    assert job(*overrides).pending() == [0, 1] and "accept_code=" in notice

    release = Run.of(copy, 0).read()["versions"]["crax"]
    study = job(*overrides, f"accept_code={release}")
    finished, half = study.run(0).path.read_bytes(), study.run(1).read()
    starts, add = [], Curves.add
    monkeypatch.setattr(Curves, "add", lambda *given: (starts.append(given[3]), add(*given)))
    assert not train(study)
    assert starts == list(range(200, 400, 40))
    assert study.run(0).path.read_bytes() == finished and study.run(1).status() == "finished"
    record = study.run(1).read()
    assert {name: record["curve"][name][:50] for name in half["curve"]} == half["curve"]
    assert record["id"] == half["id"] and record["curve"]["sampled_return"][-1] is not None
    old, new = ({k: v.shape for k, v in load_arrays(study.run(n).agent).items()} for n in (0, 1))
    assert old.items() <= new.items()
    assert len(crax.load_agent("study", seed=1).evaluate(2)) == 2


@FOLDERS
def test_old_and_new_runs_share_their_problem_and_not_their_mean(folder):
    announce(job(*copied(folder)[1]))
    runs = read_runs(find_runs("study"))[0]
    assert runs["problem"].nunique() == 1
    assert sorted(variant.split()[-1] for variant in runs["variant"].unique()) == ["(current)", "(outdated)"]


def test_the_report_opens():
    report = crax.write_report(STORED, "report")
    assert (report / "index.html").read_text().count('"episode":') == len([*STORED.rglob(MODEL_COPY)]) + 1
    assert len((report / "summary.csv").read_text().splitlines()) == 1 + len([*STORED.glob("*/runs/*")])


def test_an_old_agent_is_refused_once_its_environment_is_edited():
    Path("cart.py").write_text(source := "import gymnasium\n")
    path = copied(next(STORED.glob("0.3.0/runs/CartPole*")))[0] / "seed_0.json"
    digests = f'"sources": ["{digest(source.encode())}"], "id": "cart:CartPole-v1"'
    text = path.read_text().replace('"id": "CartPole-v1"', digests, 1)
    path.write_text(text.replace('"id": "CartPole-v1"', '"id": "cart:CartPole-v1"'))
    crax.load_agent(path, trust_code=True)
    Path("cart.py").write_text(f"{source}SCALE = 100\n")
    with pytest.raises(CraxError, match="a file of its env changed"):
        crax.load_agent(path, trust_code=True)
