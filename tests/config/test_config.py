"""Every option composes and trains, and what is wrong is said in one line."""

import re
from pathlib import Path

import pytest
import torch
from helpers import QUIET, SMALL, crax, job, trainer
from omegaconf import OmegaConf

from crax import load_results
from crax.cli.help import HELP, help_text
from crax.cli.train import main, tune
from crax.config.compose import CONF, compose
from crax.config.schema import OPTIONS

CHOICES = [(group, path.stem) for group in OPTIONS for path in sorted((CONF / group).glob("*.yaml"))]
REPLAYING = "aux_topology=raux replay.updates=2"
FILE = """discount: {discount} values: reward states: {n} actions: 2 observations: 2
T: * identity O: * uniform
"""


@pytest.fixture
def needs(tmp_path):
    """What an option cannot do without."""
    (tmp_path / "coin.pomdp").write_text(FILE.format(discount=0.9, n=2) + "R: 0 : * : * : * 1")
    return {
        "pobax_t_maze": ["env.size=1"],
        "pobax_rock_sample": ["env.size=2", "env.rocks=1"],
        "pomdp_file": [f"env.path='{tmp_path}/coin.pomdp'"],
        "gymnasium": ["env.id=CartPole-v1"],
        "heaven_hell": ["env.size=1"],  # or so few steps would meet no reward
    }


def assert_trains(built):
    before = [weight.clone() for weight in built.weights]
    for _ in range(3):
        assert all(value.isfinite().all() for value in built.update()[1].values())
    assert not any(torch.equal(old, new) for old, new in zip(before, built.weights, strict=True))


@pytest.mark.parametrize(("group", "option"), CHOICES)
def test_every_option_trains(group, option, needs):
    choices = {
        "env": "shopping",
        "aux_topology": "none" if group == "representation" else "craux",
        group: option,
    }
    assert_trains(
        trainer(*SMALL, *(f"{key}={value}" for key, value in choices.items()), *needs.get(option, []))
    )


def test_the_seven_methods_have_the_papers_labels():
    labels = {job(f"+method={path.stem}").method for path in (CONF / "method").glob("*.yaml")}
    assert labels == {"TrueBelief", "React-1", "React-2", "React-4", "GRU", "GRU-RAux", "GRU-CRAux"}


@pytest.mark.parametrize("method", ["true_belief", "react_2", "gru", "gru_raux", "gru_craux"])
@pytest.mark.parametrize("reward", [0, 1e-6, 1e6])
def test_a_file_with_no_end_no_discount_and_hundreds_of_rewards_of_any_scale(tmp_path, method, reward):
    rewards = "".join(f"R: 1 : {n} : * : * {reward * (1 + n / 200):.9e}\n" for n in range(200))
    (tmp_path / "odd.pomdp").write_text(FILE.format(discount=1, n=200) + rewards)
    built = trainer(
        "env=pomdp_file",
        f"env.path='{tmp_path}/odd.pomdp'",
        f"+method={method}",
        "steps=25600",
        "learner.cooling_steps=2000",
        seeds=[0],
    )
    for _ in range(built.total_updates):
        window, logs = built.update()
        assert all(value.isfinite().all() for value in logs.values())
    # Action 1 is the one that pays. Where neither does, the barrier keeps the policy even.
    assert window.action.float().mean().item() == (
        pytest.approx(1, abs=0.1) if reward else pytest.approx(0.5, abs=0.15)
    )


def test_steps_may_be_written_with_an_exponent():
    assert job("steps=2e6").name == job("steps=2000000").name


def test_the_help_and_the_docs_cover_every_option_and_key():
    assert "rocks: 6" in help_text(["--help", "env=rock_sample", "seed=range(3)"])
    docs = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    for group, option in CHOICES:
        assert re.search(rf"\b{option}\b", HELP)
        for key, value in OmegaConf.to_container(compose([f"{group}={option}"])).items():
            names = [f"{key}.{part}" for part in value] if isinstance(value, dict) else [key]
            assert [n for n in names if f"`{n}`" not in docs and not n.endswith((".name", "._target_"))] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("stpes=500", "there is no key 'stpes'. Did you mean 'steps'?"),
        ("+optimizer.lrr=1", "Did you mean 'optimizer.lr'?"),
        ("representation.memory=2", "there is no key 'representation.memory'"),
        ("env=heavenhell", "env has no option 'heavenhell'"),
        ("optimizer=null", "optimizer has no option 'null'"),
        ("lanes=many", "lanes: Value 'many'"),
        ("steps=1500.5", "steps must be a whole number"),
        ("optimizer.lr=nan", "optimizer.lr must be a positive number"),
        ("learner.gae_lambda=1.5", "learner.gae_lambda must be from 0 to 1"),
        ("learner.final_entropy_weight=0.1", "must both be 0 or both be positive"),
        ("lanes=4096 window=64 representation.width=4096", "lanes × window × width must be at most"),
        ("lanes=512 window=256 aux_topology=raux aux_task.latent=600", "window × latent must be at most"),
        ("lanes=512 representation=attention representation.memory=900", "memory × head_width must be at"),
        (f"{REPLAYING} replay.segments=3000 replay.length=200", "replay.length must be at most 262,144"),
        (
            f"{REPLAYING} replay.segments=900 representation.width=900",
            "replay.length × width must be at most",
        ),
        ("-m lanes=2,3 --cfg job", "--multirun and --cfg exclude each other"),
        ("lanes=2,3 --cfg job", "--cfg shows one job, so lanes=2,3 must have one value"),
        ("--resolve", "--resolve needs --cfg"),
        ("seed=-1", "seed must be an integer from 0 up"),
        ("seed=0,1", "add -m"),
        ("~steps", "cannot be deleted"),
        ("steps", "Write key=value"),
        ("env=pomdp_file", "env.path needs a value"),
        ("env=shopping env.size=1000", "Shopping-1000 is too large"),
        ("env=rock_sample env.rocks=26", "env.rocks must be from 1 to 25"),
        ("representation=belief aux_topology=craux", "representation=belief has none"),
        ("aux_topology=raux replay.updates=1 replay.capacity=100", "replay.capacity must be at least"),
        ("-m optimizer.lr=0.1,-1", "optimizer.lr must be a positive number"),
        ("-m seed=range(1000000000)", "at most 10,000 seeds"),
    ],
)
def test_a_mistake_gets_one_line_and_nothing_is_written(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["crax", *arguments.split()])
    with pytest.raises(SystemExit) as stop:
        main()
    assert message in stop.value.code
    assert "\n" not in stop.value.code
    assert capsys.readouterr() == ("", "")
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def own_file(tmp_path, monkeypatch):
    """What `+experiment=mine` reads."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conf/experiment").mkdir(parents=True)
    return tmp_path / "conf/experiment/mine.yaml"


@pytest.mark.parametrize("header", ["\ufeff# @package _global_", "#\t@package\t_global_"])
def test_a_file_from_another_editor_loads(own_file, header):
    own_file.write_bytes(f"{header}\r\nsteps: 700\r\noutput_dir: été\r\n".encode())
    config = job("+experiment=mine").config
    assert (config["steps"], config["output_dir"]) == (700, "été")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"steps: 700", "mine.yaml needs '# @package _global_' as its first line"),
        (b"# Mine.\n# @package _global_\nsteps: 700", "as its first line"),
        (b"defaults:\n  - override /env: shopping", "as its first line"),
        (b"# @package\nsteps: 700", "mine.yaml: a header must be like"),
        ("# @package _global_\n# café".encode("cp1252"), "mine.yaml, line 2: this is not UTF-8"),
        ("# @package _global_".encode("utf-16"), "mine.yaml, line 1: this is not UTF-8"),
        (b"# @package _global_\nstpes: 700", "mine.yaml: there is no key 'stpes'. Did you mean 'steps'?"),
        (b"# @package _global_\nlanes: many", "mine.yaml: lanes: Value 'many'"),
        (b"# @package _global_\nlanes: [", 'mine.yaml", line'),
    ],
)
def test_a_mistake_in_a_file_is_named_with_the_file(own_file, content, message, monkeypatch):
    own_file.write_bytes(content)
    monkeypatch.setattr("sys.argv", ["crax", "+experiment=mine"])
    with pytest.raises(SystemExit) as stop:
        main()
    assert message in stop.value.code and "\n" not in stop.value.code


def test_the_tuner_prints_its_config(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["crax-tune", "search.trials=5", "--cfg", "job"])
    tune()
    printed = OmegaConf.create(capsys.readouterr().out)
    assert (printed.search.trials, printed.seed) == (5, list(range(1000, 1008)))


def test_a_sweep_skips_what_means_nothing_and_stores_the_rest(tmp_path):
    sweep = "representation=belief,gru", "aux_topology=none,craux", "seed=range(2)"
    done = crax("-m", *sweep, "steps=1234", "workers=1", "output_dir=study", *QUIET, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("skipping") == 1
    finished = {line.partition(":")[0] for line in done.stderr.splitlines() if "100%" in line}
    assert finished == {f"HeavenHell-3 {method}" for method in ("TrueBelief", "GRU", "GRU-CRAux")}
    assert "crax-report study" in done.stdout

    frame = load_results(tmp_path / "study")
    assert frame.groupby("method").size().to_dict() == {"GRU": 200, "GRU-CRAux": 200, "TrueBelief": 200}
    last = frame[(frame["step"] == 1234) & (frame["method"] == "GRU-CRAux")]
    logged = [
        "return",
        "entropy",
        "policy_loss",
        "value_loss",
        "entropy_loss",
        "grad_norm",
        "kl",
        "reconstruction",
    ]
    assert last[logged].notna().all(axis=None)
    assert list(last["aux_loss"]) == pytest.approx(list(last["reconstruction"] + last["kl"]))


def test_the_auxiliary_task_solves_heaven_hell_where_one_step_of_memory_cannot():
    def final_reward(method):
        built = trainer("env.size=1", f"+method={method}", "steps=128000")
        windows = (built.update()[0] for _ in range(built.total_updates))
        sums = [torch.stack([window.reward, window.done]).sum((2, 3)) for window in windows]
        reward, episodes = sum(sums[-20:])
        return (reward / episodes.clamp(min=200)).tolist()

    assert min(final_reward("gru_craux")) > 0.9
    assert max(final_reward("react_1")) < 0.5


@pytest.mark.parametrize("task", OPTIONS["aux_task"])
def test_the_benchmarks_work_takes_any_task(task):
    assert (
        job("+experiment=bench", "aux_topology=craux", f"aux_task={task}").settings["aux_task"]["name"]
        == task
    )
