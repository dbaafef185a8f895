import json
import subprocess
import sys

import gymnasium
import pytest
from conftest import SHARED_POMDPS
from planning.test_planning import private_cache  # noqa: F401 (an autouse fixture)

from crax.cli.env import main

# Each step pays 2 and the episode never ends, so every value is a plain sum.
STEADY = """discount: 0.5 values: reward states: 1 actions: 3 observations: 2
T: * identity O: * uniform R: *:*:*:* 2"""


@pytest.fixture
def facts(capsys):
    def facts(*arguments):
        main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return facts


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("heaven_hell", "heavenhell_3.pomdp"),
        ("shopping", "shopping_5.v1.pomdp"),
        ("rock_sample", "rock_sample_5_6.v2.pomdp"),
    ],
)
def test_a_domain_and_its_file_give_the_expected_facts(facts, expected, name, file):
    for found in facts(name), facts(SHARED_POMDPS / "files" / file):
        for key in "n_states", "n_actions", "n_observations", "discount":
            assert found[key] == expected[file][key]
        for key in "random_return", "random_discounted_return", "random_episode_length":
            assert found[key] == pytest.approx(expected[file][f"{key}_100"], 1e-6, 1e-6)
        assert "optimal_discounted_return" not in found


def test_settings(facts):
    assert facts("shopping", "size=3") == facts("shopping", "--gap", "1", "env.size=3")
    assert facts("shopping", "size=3")["n_states"] == 81
    assert facts("rock_sample", "size=2", "rocks=[[0,1]]", "version=0")["name"] == "RockSample-2-1-v0"


def test_a_file_with_an_awkward_name(facts, tmp_path):
    file = tmp_path / "l'été ${x}, a=b.pomdp"
    file.write_text(STEADY)
    found = facts(file, "horizon=3", "--solve")
    assert found["name"] == file.stem
    assert [found["random_return"], found["random_discounted_return"]] == pytest.approx([6, 3.5])
    assert found["optimal_discounted_return"] == pytest.approx([4, 4])


def test_plain_text(capsys):
    main(["heaven_hell", "--solve"])
    text = capsys.readouterr().out
    assert text.startswith("HeavenHell-3: 28 states, 4 actions, 15 observations, discount 0.99\n")
    assert text.endswith("0.868746 to 0.868746\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("shoping", "neither a file nor a built-in domain .heaven_hell, shopping, rock_sample"),
        ("shopping 7", "KEY=VALUE"),
        ("shopping sise=7", "env.sise"),
        ("shopping size=big", "env.size"),
        ("shopping size=[", "size=\\["),
        ("shopping size=???", "env.size needs a value"),
        ("shopping size=0", "env.size must be"),
        ("shopping horizon=0", "env.horizon must be"),
        ("shopping size=900", "too large"),
        ("shopping --solve --gap nan", "the gap must be"),
        ("shopping --solve --time-limit 0", "the time limit must be"),
        ("undiscounted.pomdp --solve", "discount of 1"),
        ("undiscounted.pomdp size=3", "env.size"),
        ("broken.pomdp", "broken.pomdp, line 2: unknown action 'go'"),
    ],
)
def test_an_error_is_one_line(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "undiscounted.pomdp").write_text(STEADY.replace("0.5", "1"))
    (tmp_path / "broken.pomdp").write_text(STEADY.replace("T: *", "T: go"))
    with pytest.raises(SystemExit, match=f"^crax-env: .*{cause}.*$"):
        main(arguments.split())
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("argument", "unused"), [("--help", {"numpy", "hydra"}), ("shopping", {"numba", "torch"})]
)
def test_heavy_imports_are_avoided(argument, unused):
    script = f"""
import contextlib, sys
from crax.cli.env import main
with contextlib.suppress(SystemExit):
    main([{argument!r}])
assert not {unused} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout


@pytest.mark.parametrize("name", ["HeavenHell", "Shopping", "RockSample"])
def test_an_exported_domain_refuses_to_render_as_other_libraries_expect(name):
    with pytest.raises(TypeError, match="cannot be rendered"):
        gymnasium.make(f"crax.envs.gym:crax/{name}-v0", render_mode="rgb_array")
    env = gymnasium.make(f"crax.envs.gym:crax/{name}-v0", render_mode=None)
    assert env.reset(seed=0)[0] == env.observation_space.n - 1
