"""What a run is: its identity follows what determines its numbers, and nothing else."""

import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import QUIET, job
from studies import TINY, home, numbers, train  # noqa: F401

import crax
from crax.errors import CraxError
from crax.execution.announce import announce
from crax.execution.cohort import Cohort
from crax.execution.runner import choose_device
from crax.report import analyse
from crax.report.wording import printed
from crax.storage import code
from crax.storage.other_code import other_code
from crax.storage.results import read_runs
from crax.storage.store import find_runs
from crax.system.fingerprint import fingerprint

SHORT = [*TINY, "steps=210", "output_dir=study"]
PAYS = """\
import gymnasium as gym

class Pays(gym.Env):
    action_space = observation_space = gym.spaces.Discrete(2)

    def __init__(self, table=None):
        self.pay = float(open(table).read()) if table else 3.0

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}

gym.register("Pays-v0", Pays)
"""
GYM = ["env=gymnasium", "env.id=pays:Pays-v0", "representation=reactive", "steps=100", "output_dir=study"]
ONE = "discount: 0.5 values: reward states: 1 actions: 1 observations: 1 "
ONE += "T: * identity O: * uniform R: *:*:*:* 2"
pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")


@pytest.fixture
def edit(monkeypatch):
    """Edits a clone of crax, which runs are then named by."""
    clone = shutil.copytree(crax.__path__[0], Path("clone").resolve(), ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(crax.__spec__, "submodule_search_locations", [str(clone)])

    def append(name, text="\nEDITED = True\n"):
        with next(clone.rglob(name)).open("a") as file:
            file.write(text)

    return append


@pytest.fixture
def pays(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(text=PAYS):
        Path("pays.py").write_text(text)
        sys.modules.pop("pays", None)

    write()
    yield write
    sys.modules.pop("pays", None)


def conditions():
    runs = read_runs(find_runs("study"))[0]
    return {variant: own["seed"].tolist() for variant, own in runs.groupby("variant")}


def begin(study, updates=4):
    announce(study)
    cohort = Cohort(study, study.seeds, "cpu")
    for _ in range(updates):
        cohort.update()
    cohort.save_checkpoints()
    cohort.save_records()


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ("def f(x):\n    '''Why.'''\n    return (x  +\n 1) , f\"{x:>3}\"  # why\r\n", True),
        ("def f(x): return x + 1.0, f'{x:>3}'", False),
        ("def f(x): return x + True, f'{x:>3}'", False),
        ("def f(x): return x - 1, f'{x:>3}'", False),
        ("def f(x): return x + 1, f'{x:>4}'", False),
        ("def f(x=None): return x + 1, f'{x:>3}'", False),
    ],
)
def test_a_fingerprint_sees_what_the_interpreter_sees(other, same):
    assert (
        fingerprint(ast.parse("def f(x): return x + 1, f'{x:>3}'")) == fingerprint(ast.parse(other))
    ) == same


def test_a_fingerprint_is_the_one_that_runs_stored_under_python_3_11():
    code = "import a\nfrom .b import c\nclass D(c):\n    def f(self, x: int = 1): "
    assert fingerprint(ast.parse(code + "return [f'{x:>3}!' for x in a]")) == "76fa5a9aa2761ea8"


def test_a_deep_expression_has_a_fingerprint():
    assert fingerprint(ast.parse("1" + " + 1" * 900)) != fingerprint(ast.parse("2" + " + 1" * 900))


def test_fingerprints_are_kept_on_disk_and_survive_damage(tmp_path, monkeypatch):
    def read(source, package="own"):
        code._parse_once.cache_clear()  # as in a new process
        return code._parse_once(source, package)

    parse, parsed = code._parse, []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(code, "_parse", lambda *given: parsed.append(given) or parse(*given))
    source = b"from . import part"
    right = fingerprint(ast.parse(source)), ["own.part"]
    assert read(source) == read(source) == right and len(parsed) == 1
    (file,) = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    file.write_bytes(file.read_bytes().replace(b"part", b"pert"))
    assert read(source) == right and len(parsed) == 2
    assert read(source, "other")[1] == ["other.part"]
    assert read(source + b"s")[0] != right[0]


def test_only_the_code_that_a_run_uses_renames_it(edit):
    key = job(*SHORT).key
    for name in ("ppo.py", "lstm.py", "figures.py", "store.py", "pool.py", "halving.py", "shopping.py"):
        edit(name)
    edit("a2c.py", "\n# A comment.\n'''A string.'''\n")
    keys = [job(*SHORT).key]
    for name in ("a2c.py", "vae.py", "trainer.py", "matrix.py", "finite.py", "evaluation.py"):
        edit(name)
        keys.append(job(*SHORT).key)
    assert keys[0] == key and len(set(keys)) == len(keys)


def test_a_users_class_counts_the_part_of_crax_that_runs_it(edit):
    Path("mine.py").write_text("import crax\nclass Mine(crax.Encoder): ...\ncrax.load_results\n")
    key = job("representation._target_=mine.Mine").key
    edit("results.py")
    Path("mine.py").write_text(Path("mine.py").read_text() + "if __name__ == '__main__':\n    crax.train()\n")
    assert job("representation._target_=mine.Mine").key == key
    edit("stack.py")
    assert job("representation._target_=mine.Mine").key != key


def test_other_code_is_not_reused_resumed_or_averaged(edit):
    train(old := job(*SHORT))
    begin(job(*SHORT, "seed=1"))
    before = {path: path.read_bytes() for path in old.folder.glob("seed_*")}
    edit("a2c.py")
    assert read_runs(find_runs("study"))[0]["current"].tolist() == [False, False]
    new = job(*SHORT, "seed=[0,1]")
    assert new.pending() == [0, 1] and not new.run(1).checkpoint.exists()
    (notice,) = other_code(new)
    assert "crax.learners.a2c" in notice and f"accept_code={old.settings['code']}" in notice
    train(new)
    assert before == {path: path.read_bytes() for path in before}
    assert conditions() == {
        f"code {old.settings['code']} (outdated)": [0, 1],
        f"code {new.settings['code']} (current)": [0, 1],
    }


def test_other_code_is_resumed_when_it_is_named(edit):
    begin(old := job(*SHORT))
    train(whole := job(*SHORT, "output_dir=whole"))
    first = old.run(0).read()["id"]
    edit("a2c.py")
    assert job(*SHORT, "accept_code=c0000").folder != old.folder
    assert job(*SHORT, "optimizer.lr=1", f"accept_code={old.settings['code']}").folder != old.folder
    train(job(*SHORT, "seed=[0,1]", f"accept_code={old.settings['code']}"))
    np.testing.assert_equal(numbers(old.run(0)), numbers(whole.run(0)))
    assert conditions() == {"": [0, 1]} and old.run(0).read()["id"] == first
    assert not read_runs(find_runs("study"))[0]["current"].any()


def test_an_edit_after_a_command_began_trains_nothing(edit):
    study = job(*SHORT)
    edit("trainer.py")
    with pytest.raises(CraxError, match=r"trainer has changed since this command began"):
        train(study)


def test_a_new_label_renames_the_stored_runs_and_trains_none():
    train(job(*SHORT, "seed=[0,1]"))
    relabelled = job(*SHORT, "representation.label='Mémoire'")
    announce(relabelled)
    assert relabelled.pending() == [] and len([*Path("study/runs").iterdir()]) == 1
    assert [run.read()["method"] for run in find_runs("study")] == ["Mémoire-CRAux"] * 2


def test_a_model_counts_by_its_numbers():
    def key(name, text):
        Path(name).write_text(text)
        return job("env=pomdp_file", f"env.path={name}").key

    assert key("a.pomdp", ONE) == key("b.pomdp", f"# Why.\r\n{ONE}.0\r\n") != key("a.pomdp", f"{ONE}.5")


def test_a_report_says_which_version_of_a_model_is_current():
    for reward in ("", "5", ""):
        Path("one.pomdp").write_text(ONE + reward)
        announce(job("env=pomdp_file", "env.path=one.pomdp", "output_dir=study", f"seed={len(reward)}"))
    assert {variant.split()[-1]: seeds for variant, seeds in conditions().items()} == {
        "(current)": [0],
        "(earlier)": [1],
    }
    Path("one.pomdp").unlink()
    assert [seeds for variant, seeds in conditions().items() if variant.endswith("(latest)")] == [[1]]


def test_an_environment_counts_by_its_code_and_its_agent_is_refused_after_an_edit(pays):
    train(first := job(*GYM))
    pays(f'"""What it is."""\n{PAYS}# Why.\n')
    assert job(*GYM).key == first.key
    assert crax.load_agent("study", trust_code=True).evaluate(1)["return"].item() == 3
    pays(PAYS.replace("3.0", "700.0"))
    with pytest.raises(CraxError, match=r"the module pays changed after .* allow_changes=True"):
        crax.load_agent("study", trust_code=True)
    assert crax.load_agent("study", trust_code=True, allow_changes=True).evaluate(1)["return"].item() == 700
    train(job(*GYM, "seed=1"))
    runs = read_runs(find_runs("study"))[0].set_index("seed")
    assert [problem.split()[-1] for problem in runs["problem"].sort_index()] == ["(outdated))", "(current))"]


def test_an_agent_is_refused_if_its_model_or_its_policy_has_changed(edit, monkeypatch):
    Path("one.pomdp").write_text(ONE)
    train(on_file := job("env=pomdp_file", "env.path=one.pomdp", "steps=100", "output_dir=file", *QUIET))
    on_file.model.write_text(f"{ONE}0")
    with pytest.raises(CraxError, match="the problem one changed"):
        crax.load_agent("file")

    train(job(*SHORT, "optimizer.lr=0.1"))
    edit("networks.py")
    crax.load_agent("study")
    monkeypatch.setattr("crax.representations.gru.GRU.features", lambda self, memory: -memory[0])
    with pytest.raises(CraxError, match="the code of its encoder or actor changed"):
        crax.load_agent("study")


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[:999]), Path.unlink])
def test_a_damaged_agent_is_named_and_trained_again(damage, capsys):
    train(study := job(*SHORT, "seed=[0,1]"))
    before, ids = numbers(study.run(1)), [study.run(seed).read()["id"] for seed in (0, 1)]
    damage(study.run(1).agent)
    with pytest.raises(CraxError, match=r"seed_1\.agent\.npz is (damaged|missing)"):
        crax.load_agent("study", seed=1)
    assert "seed_1.agent.npz is" in printed(analyse([Path("study")]))
    train(study)
    assert "seed_1.agent.npz is" in capsys.readouterr().err
    np.testing.assert_equal(numbers(study.run(1)), before)
    assert [study.run(seed).read()["id"] == ids[seed] for seed in (0, 1)] == [True, False]


def test_a_training_that_starts_again_has_a_new_id():
    begin(study := job(*SHORT))
    first = study.run(0).read()["id"]
    study.run(0).checkpoint.unlink()
    train(study)
    assert study.run(0).read()["id"] != first


def test_the_seeds_of_a_search_are_not_pooled_with_fresh_ones():
    announce(job(*SHORT, "seed=[1000,1001]"), tuning=True)
    train(job(*SHORT, "seed=[0,1,1001]"))
    assert conditions() == {"": [0, 1], "tuning seeds": [1000, 1001]}


def test_no_absolute_path_is_stored(pays, tmp_path):
    Path("private").mkdir()
    Path("private/one.pomdp").write_text(ONE)
    Path("private/pay.txt").write_text("8")
    out = f"output_dir={tmp_path}/study"
    train(job("env=pomdp_file", f"env.path={tmp_path}/private/one.pomdp", "steps=100", out, *QUIET))
    train(job(*GYM, f"+env.kwargs.table={tmp_path}/private/pay.txt", out))
    for run in find_runs("study"):
        assert tmp_path.name not in json.dumps(run.read()) and "private" not in json.dumps(run.read())
    assert crax.load_agent("study", env="Pays-v0", trust_code=True).evaluate(1)["return"].item() == 8


def test_a_script_that_would_wait_for_itself_is_told_what_to_do():
    Path("script.py").write_text(
        "import crax\ncrax.train('learner._target_=script.Mine', steps=100)\nclass Mine: ...\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and 'under `if __name__ == "__main__":`' in done.stderr


def test_auto_stays_on_the_cpu_beside_a_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert (choose_device("auto"), choose_device("cuda")) == ("cpu", "cuda")


def test_an_outdated_problem_is_not_averaged_with_todays(pays):
    train(job(*GYM))
    pays(PAYS.replace("3.0", "5.0"))
    train(job(*GYM))
    report = analyse([Path("study")])
    assert (
        report.summary["final_mean"].sort_values().tolist() == pytest.approx([3, 5])
        and report.aggregate is None
    )
