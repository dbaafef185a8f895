"""A user's own parts, as the manual shows them."""

import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import hydra
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import QUIET, REPLAY, SMALL, job, trainer
from studies import home, numbers, train  # noqa: F401
from torch import nn

import crax
from crax.aux_tasks.vae import VAE
from crax.config.build import build_env
from crax.config.compose import compose, use_own_folder
from crax.config.constants import check_constants
from crax.envs.base import Spec
from crax.envs.heaven_hell import heaven_hell
from crax.errors import CraxError
from crax.execution.cohort import Cohort
from crax.population import Population
from crax.population.stack import Stack
from crax.report import analyse
from crax.report.page import page_data
from crax.representations.lstm import LSTM
from crax.training.rollout import Rollout

DOCS = Path(__file__).parents[1] / "docs"
SPEC = Spec(n_actions=2, categories=(3,), n_reals=0, rewards=None, discount=0.9)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def test_a_changed_copy_of_a_built_in_encoder_runs_as_written_once_for_each_step():
    class Counting(LSTM):
        def __init__(self, spec):
            super().__init__(spec, 4, 0)
            self.calls = nn.Buffer(torch.zeros(()))

        def forward(self, token, state):
            self.calls += 1
            with torch.no_grad():
                return super().forward(token, state)

    population = Population([0], 3)
    env = build_env(job("env.size=1").config, heaven_hell(1), population)
    encoder = Counting.for_population(population, env.spec)
    rollout = Rollout(population, env, [encoder], lambda features: features.contiguous(), 7)
    rollout.collect()
    assert not rollout.features()[0].requires_grad
    assert encoder.stack.module.calls.tolist() == [7]


def test_two_parts_cannot_log_one_name(monkeypatch):
    monkeypatch.setattr(
        VAE, "forward", lambda *_: dict.fromkeys(["aux_loss", "clipped_share"], torch.zeros(2))
    )
    with pytest.raises(CraxError, match="two parts of the method log 'clipped_share'"):
        trainer(*SMALL, "aux_topology=raux", "learner=ppo").update()


def test_a_seed_starts_from_its_own_weights_and_keeps_its_own_buffers():
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.one, self.other, self.total = nn.Linear(2, 2), nn.Linear(2, 2), nn.Buffer(torch.zeros(()))
            self.other.weight = self.one.weight

    state, population = torch.get_rng_state(), Population([3, 4], 1)
    both, second, alone = Stack(population, Tied), Stack(population, Tied), Stack(Population([4], 1), Tied)
    assert torch.equal(state, torch.get_rng_state())
    weight = both.module.one.weight
    assert torch.equal(weight[1], alone.module.one.weight[0]) and weight is both.module.other.weight
    assert not torch.equal(weight[0], weight[1]) and not torch.equal(weight, second.module.one.weight)
    both.run(lambda module, x: module.total.add_(x), torch.tensor([1.0, 2]))
    assert both.module.total.tolist() == [1, 2]


def test_every_example_of_the_manual_at_once_trains_resumes_and_is_measured(monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    write("my_file.py", "\n".join([*blocks("extending.md", "python"), blocks("tutorial.md", "python")[0]]))
    write("conf/learner/mine.yaml", blocks("extending.md", "yaml")[1])
    write("conf/representation/mine.yaml", "_target_: my_file.Leaky\nwidth: 6")
    write("conf/aux_task/mine.yaml", "_target_: my_file.RewardTask\nlabel: Reward\nwidth: 5")
    write("conf/aux_topology/mine.yaml", "_target_: my_file.LeakyCRAux")
    write("conf/env/mine.yaml", "_target_: my_file.doors\naccuracy: 0.8\nhorizon: 9")
    use_own_folder()
    own = [f"{group}=mine" for group in ("env", "representation", "aux_topology", "aux_task", "learner")]
    common = [*own, *QUIET, *REPLAY, "lanes=3", "window=7", "steps=210", "seed=[0,1]", "measures=true"]
    whole, resumed = job(*common, "output_dir=whole"), job(*common, "output_dir=resumed")
    assert (whole.env, whole.method) == ("Doors", "Leaky-LeakyCRAux-Reward-Praise")
    cohort = Cohort(resumed, [0, 1], "cpu")
    for _ in range(4):
        cohort.update()
    resumed.folder.mkdir(parents=True)
    cohort.save_checkpoints()
    train(whole), train(resumed)
    np.testing.assert_equal(numbers(whole.run(1)), numbers(resumed.run(1)))
    assert crax.load_results("whole").iloc[-1][["aux_loss", "rl_loss", "hidden_r2_aux"]].notna().all()
    assert len(crax.load_agent("whole", seed=0, trust_code=True).evaluate(5)) == 5
    longer = Cohort(job(*common, "steps=21000"), [0, 1], "cpu").trainer
    for _ in range(3):  # two fill the buffer for replay
        longer.update()
    assert longer._update_quickly.calls, longer.refusal


def test_the_tutorial():
    def short(text):
        text = text.replace("'seed=range(8)'", "seed=0 steps=512")
        return text.replace("seed=range(8)", "seed=0, steps=512")

    for name, text in re.findall(
        r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL
    ):
        write(name, short(text))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for script in blocks("tutorial.md", "sh"):
        command = ["sh", "-ec", short(script)]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
        assert done.returncode == 0, done.stderr
        assert list(pd.read_csv("study/report/summary.csv")["method"]) == ["GRU-CRAux", "GRU-CRAux-Reward"]
        assert Path("study/report/index.html").read_text().count('"episode":') == 2
    assert done.stderr.count("1 of 1 runs have already ended") == 2

    write("reward_task.py", Path("reward_task.py").read_text() + "edited = 1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.path", [*sys.path])
        edited = page_data(analyse([Path("study")]), trust_code=True)["conditions"][1]
    assert "the module reward_task changed after" in edited["agent"]["absent"]


def test_own_files_beat_tuned_values_and_are_never_passed_over():
    write("conf/optimizer/slow.yaml", "defaults: [adam]\nlr: 1.0e-5")
    assert job("env=shopping", "optimizer=slow").config["optimizer"]["lr"] == 1e-5
    write("conf/search/mine.yaml", "space: {optimizer: {lr: [0.1, 0.2]}}")
    assert list(compose(["env=shopping", "search=mine"], "tune").search.space) == ["optimizer"]
    write("conf/representation/lstm.yaml", "_target_: mine.LSTM")
    with pytest.raises(CraxError, match=r"lstm\.yaml has the name of one of crax's own options"):
        crax.train(representation="lstm")


def test_train_works_inside_a_hydra_program():
    with hydra.initialize_config_dir(str(Path.cwd()), version_base="1.3"):
        with pytest.raises(CraxError, match="one job, not a sweep"):
            crax.train("+experiment=paper")
        assert hydra.compose(overrides=["+mine=1"]) == {"mine": 1}


def test_common_mistakes_are_named():
    class Cudnn(crax.Encoder):
        def __init__(self, spec):
            super().__init__(4)
            self.gru = nn.GRU(6, 4)

    class Forgetful(crax.Encoder):
        def __init__(self, spec):
            super().__init__(4)

        def forward(self, token, state):
            return state

    population, window = Population([0], 3), trainer(*SMALL, seeds=[0]).rollout.collect()
    with pytest.raises(CraxError, match=r"Cudnn uses nn\.GRU"):
        Cudnn.for_population(population, SPEC)
    encoder = Forgetful.for_population(population, Spec(4, (15,), 0, None, 0.9))
    with pytest.raises(CraxError, match=r"Forgetful\.forward must return φ"):
        encoder.unroll(encoder.blank(3), window.token, window.first)
    with pytest.raises(CraxError, match="Did you mean 'steps'"):
        crax.train(stpes=100)
    write("conf/aux_task/mine.yaml", "_target_: mine.Task\n\twidth: 3")
    with pytest.raises(CraxError, match=r'^not valid YAML: .*mine\.yaml", line 2, column 1$'):
        crax.train(aux_task="mine")


def test_a_constant_that_the_script_changed_in_a_module_is_refused(monkeypatch):
    write("sizes.py", "SIZE: int = -1\nSEEN = 0\nclass Maze:\n    arm = 2\n    made = 0\nMaze.made += 1\n")
    imports = "import sizes\nfrom crax.envs.heaven_hell import heaven_hell\n"
    write("mazes.py", f"{imports}sizes.SEEN = 1\ndef maze(): return heaven_hell(sizes.Maze.arm)")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("crax.config.constants._BEGAN", np.inf)
    mazes = importlib.import_module("mazes")
    check_constants(["mazes"])
    for owner, name, cause in (
        (mazes.sizes.Maze, "arm", "sizes.Maze.arm"),
        (mazes.sizes, "SIZE", "sizes.SIZE"),
    ):
        with (
            monkeypatch.context() as patch,
            pytest.raises(CraxError, match=f"^{cause} was changed after its import"),
        ):
            patch.setattr(owner, name, 5)
            crax.train(env=mazes.maze, steps=256)
