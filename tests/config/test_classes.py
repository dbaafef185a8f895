"""Classes from a script or a notebook, passed to crax.train."""

import ast
import linecache
import pickle
import runpy
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from helpers import QUIET, job
from studies import home, numbers, train  # noqa: F401

import crax
from crax.api import job_of
from crax.errors import CraxError
from crax.execution.announce import announce
from crax.execution.cohort import Cohort
from crax.learners.ppo import PPO
from crax.representations.lstm import LSTM
from crax.storage.script import pickled

SOURCE = '''
import dataclasses, functools
import gymnasium, torch
import crax
from crax.topologies import RAux
from gains import gain

SCALE, WORDS, UNUSED = torch.tensor(3.0), {"a", "b", "c"}, 1


@dataclasses.dataclass
class Settings:
    power: int


@functools.cache
def power():
    return Settings(2).power


class Mine(crax.Task):
    """Predicts the reward."""

    def __init__(self, spec, x_width, width, bias=True):
        super().__init__()
        self.layer = torch.nn.Linear(x_width, width, bias)

    def forward(self, x, steps):
        error = torch.mean(self.layer(x), -1) - steps.reward
        return {"aux_loss": (error ** power()).mean(), "shown": gain() * SCALE * len(WORDS) + 0 * error.sum()}


class Wiring(RAux):
    pass


class Pays(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Discrete(2)

    def __init__(self, pay=1):
        self.pay = pay

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 1, self.pay * 10, True, False, {}
'''
TINY = [*QUIET, "lanes=3", "window=7", "steps=105", "aux_task.width=4", "+env.kwargs.pay=7"]


@pytest.fixture(autouse=True)
def gains(home, monkeypatch):  # noqa: F811
    Path("gains.py").write_text("def gain():\n    return 5\n")
    monkeypatch.delitem(sys.modules, "gains", raising=False)


def script(source=SOURCE):
    Path("script.py").write_text(source)
    linecache.clearcache()
    own = runpy.run_path(str(Path("script.py").resolve()), run_name="__main__")
    return {"aux_task": own["Mine"], "aux_topology": own["Wiring"], "env": own["Pays"]}


def notebook(source=SOURCE):
    """As IPython runs a cell: a statement at a time, with its text in the line cache alone."""
    linecache.cache["<cell>"] = len(source), None, source.splitlines(keepends=True), "<cell>"
    own = {"__name__": "__main__"}
    for statement in ast.parse(source).body:
        exec(compile(ast.Module([statement], []), "<cell>", "exec"), own)
    return {"aux_task": own["Mine"], "aux_topology": own["Wiring"], "env": own["Pays"]}


def test_a_script_with_no_guard_trains_and_a_notebook_loads_its_agent():
    call = f"crax.train(*{TINY}, aux_task=Mine, aux_topology=Wiring, env=Pays, output_dir='study')"
    script(SOURCE + call)
    last = crax.load_results("study").iloc[-1]
    assert last[["env", "method", "return", "shown"]].tolist() == ["Pays", "GRU-Wiring-Mine", 70, 45]
    assert not job_of(*TINY, **notebook(), output_dir="study").pending()

    with pytest.raises(CraxError, match=r"Pass classes=\[Mine, Pays, Wiring\]"):
        crax.load_agent("study", trust_code=True)
    agent = crax.load_agent("study", classes=[*notebook().values()])
    assert agent.on("env.kwargs.pay=2").evaluate(1)["return"].item() == 20
    with pytest.raises(CraxError, match=r"^Pays changed"):
        crax.load_agent("study", classes=[*notebook(SOURCE.replace("* 10", "* 11")).values()])


def test_a_run_is_named_by_what_its_classes_use_and_by_nothing_else():
    def key(*change):
        return job_of(*TINY, **notebook(SOURCE.replace(*change))).key

    same = job_of(*TINY, **script("\n\nprint(0)" + SOURCE.replace("Predicts", "Guesses"))).key
    assert key('"c"}, 1', '"c"}, 2  # a comment') == same
    changes = [("(3.0)", "(4.0)"), ("Settings(2)", "Settings(4)"), ('"c"}', '"d"}'), ("pass", "roles = ()")]
    keys = [key(*change) for change in changes]
    Path("gains.py").write_text("def gain():\n    return 66\n")
    assert len({same, *keys, key("", "")}) == 6


def test_a_lazy_import_names_a_run_and_reaches_a_worker_as_a_plain_one_does():
    lazy = script(
        SOURCE.replace("import gymnasium, torch", "lazy import gymnasium, torch").replace(
            "from gains", "lazy from gains"
        )
    )
    assert job_of(*TINY, **lazy).key == job_of(*TINY, **script(SOURCE)).key
    assert pickle.loads(pickled("Mine", lazy["aux_task"])).forward.__globals__["gain"]() > 0


def test_code_with_no_source_is_named_and_resumes():
    def study(source, folder):
        exec(source, own := {"__name__": "__main__"})
        gymnasium.register("Paid-v0", own["Pays"], max_episode_steps=9)
        task = partial(own["Mine"], bias=False)
        own = job_of(
            *TINY, "env.id=Paid-v0", env="gymnasium", aux_topology="raux", aux_task=task, output_dir=folder
        )
        del gymnasium.registry["Paid-v0"]  # as in a worker
        return own

    whole, halves = study(SOURCE, "whole"), study(SOURCE, "halves")
    assert whole.key == halves.key != study(SOURCE.replace("- steps", "+ steps"), "other").key
    announce(halves)
    cohort = Cohort(halves, [0], "cpu")
    cohort.update(), cohort.save_checkpoints()
    assert cohort.trainer.topology.task.stack.module.layer.bias is None
    train(whole), train(halves)
    np.testing.assert_equal(numbers(whole.run(0)), numbers(halves.run(0)))


def test_a_class_takes_the_keys_of_the_built_in_that_it_extends():
    class Longer(PPO):
        pass

    own, built_in = job_of("learner.epochs=5", learner=Longer).config, job("learner=ppo").config
    assert own["learner"].keys() == built_in["learner"].keys() - {"name"}
    assert (own["learner"]["epochs"], own["learner"]["clip"]) == (5, built_in["learner"]["clip"])
    assert (
        job_of(representation=LSTM).settings["representation"]
        == job("representation=lstm").settings["representation"]
    )


def test_mistakes_get_one_line():
    with pytest.raises(CraxError, match=r"Did you mean 'aux_task\.bias'"):
        job_of("aux_task.bais=true", **notebook())
    with pytest.raises(CraxError, match=r"^Mine uses something that cannot be sent to a worker: .*generator"):
        job_of(*TINY, **notebook(SOURCE.replace('{"a", "b", "c"}', "(x for x in 'abc')")))
    with pytest.raises(CraxError, match=r"^lanes takes no class"):
        job_of(lanes=PPO)
