"""The format on disk. stored_study/ was written by the first release: never write it anew."""

import errno
import json
import math
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import QUIET, job
from studies import home, train  # noqa: F401

from crax import load_results
from crax.config.job import OPERATIONAL
from crax.config.schema import OPTIONS
from crax.errors import CraxError
from crax.files import replacing
from crax.runs.settings import NEUTRAL
from crax.runs.store import Damaged, find_runs, load_arrays, save_arrays
from crax.study.cohort import Cohort
from crax.study.runner import announce, run_job
from crax.study.worker import MAX_COHORT

STORED = Path(__file__).with_name("stored_study")
NAME = "HeavenHell-1_GRU-CRAux_a2c28cc016fa"


def stored_overrides(*without):
    """Every setting of the stored study, so that a changed default does not matter."""
    config = find_runs(STORED)[0].read()["config"]
    for key, value in config.items():
        if key in (*OPERATIONAL, *without):
            continue
        if key in OPTIONS:
            yield f"{key}={value.pop('name')}"
            del value["_target_"]
        yield from (
            (f"{key}.{k}={v}" for k, v in value.items()) if isinstance(value, dict) else [f"{key}={value}"]
        )
    yield from (
        f"{group}.{key}={value}"
        for group, options, key, value in NEUTRAL
        if {"gru", "a2c", "adam"}.intersection(options) and group not in without  # the stored options
    )


def test_the_stored_study_loads():
    points = load_results(STORED)
    assert points.groupby(["env", "method", "seed", "status"])["step"].max().to_dict() == {
        ("HeavenHell-1", "GRU-CRAux", 0, "finished"): 400,
        ("HeavenHell-1", "GRU-CRAux", 1, "unfinished"): 200,
    }


def test_the_stored_study_resumes(monkeypatch):
    shutil.copytree(STORED, "study")
    study = job(*stored_overrides(), "seed=[0,1]", "output_dir=study")
    finished, half = study.run(0).path.read_bytes(), study.run(1).read()["curve"]
    starts, update = [], Cohort.update
    monkeypatch.setattr(Cohort, "update", lambda self: (starts.append(self.steps), update(self)))
    assert not train(study)
    assert starts == list(range(200, 400, 40))
    assert study.run(0).path.read_bytes() == finished and study.run(1).status() == "finished"
    curve = study.run(1).read()["curve"]
    assert {name: curve[name][:50] for name in half} == half
    old, new = ({k: v.shape for k, v in load_arrays(study.run(n).agent).items()} for n in (0, 1))
    assert old == new


@pytest.mark.parametrize(
    ("group", "overrides", "name"),
    [
        ("", "", NAME),
        ("aux_topology", "aux_topology=none", "HeavenHell-1_GRU_28df81ea6b0f"),
        ("aux_topology", "aux_topology=raux aux_topology.weight=1", "HeavenHell-1_GRU-RAux_320a98ef58db"),
        ("aux_topology representation", "representation=belief", "HeavenHell-1_TrueBelief_98af31840160"),
        (
            "aux_topology representation",
            "representation=reactive representation.memory=2",
            "HeavenHell-1_React-2_fb083aadb9ce",
        ),
        ("env", "env=shopping env.size=2 env.horizon=9", "Shopping-2_GRU-CRAux_9613d9bb4a15"),
        (
            "env",
            "env=rock_sample env.size=5 env.rocks=6 env.version=2 env.horizon=9",
            "RockSample-5-6_GRU-CRAux_08c13f03dc69",
        ),
        ("env", "env=pomdp_file env.path=one.pomdp env.horizon=9", "one_GRU-CRAux_3ca8867ee171"),
        ("env", "env=gymnasium env.id=CartPole-v1 env.discount=0.9", "CartPole-v1_GRU-CRAux_dd4dcb283524"),
    ],
)
def test_names_never_change(group, overrides, name):
    header = "discount: 0.9\nvalues: reward\nstates: 1\nactions: 2\nobservations: 1\n"
    Path("one.pomdp").write_text(f"{header}T: * uniform\nO: * uniform\n")
    assert job(*stored_overrides(*group.split()), *overrides.split()).name == name


def test_no_cut_or_flipped_bit_changes_what_is_loaded():
    # The second's entry in the zip's index is 64 bytes long, so that one bit can skip it.
    path, arrays = Path("a.npz"), {"a": np.arange(3.0), "fourteen_bytes": np.arange(2), "z": np.array(True)}
    save_arrays(path, arrays)
    whole = path.read_bytes()
    flips = (
        whole[:n] + bytes([whole[n] ^ 1 << bit]) + whole[n + 1 :]
        for n in range(len(whole))
        for bit in range(8)
    )
    for content in (*flips, *(whole[:n] for n in range(len(whole)))):
        path.unlink()  # some file systems flush a file that is overwritten
        path.write_bytes(content)
        with suppress(Damaged):
            np.testing.assert_equal(load_arrays(path), arrays)


def test_loading_runs_no_code():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung"),)

    np.savez("a.npz", format=1, weights=np.array([Trap()]))
    with pytest.raises(Damaged):
        load_arrays(Path("a.npz"))
    assert not Path("sprung").exists()


def test_a_newer_format_is_refused_and_left_alone():
    study = job("output_dir=study")
    study.folder.mkdir(parents=True)
    study.run(0).path.write_text(newer := json.dumps({"format": 2}))
    with pytest.raises(CraxError, match="from a newer crax"):
        train(study)
    assert study.run(0).path.read_text() == newer
    np.savez("a.npz", format=2)
    with pytest.raises(CraxError, match="from a newer crax"):
        load_arrays(Path("a.npz"))


def test_a_failed_write_keeps_the_old_file():
    path = Path("folder/file")
    path.parent.mkdir()
    path.write_text("old")
    with pytest.raises(CraxError, match="cannot write folder/file: No space"), replacing(path) as file:
        file.write(b"new")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(each, each.read_text()) for each in path.parent.iterdir()] == [(path, "old")]


def test_an_infinite_setting_can_be_stored():
    study = job("output_dir=study")
    study.settings["learner"]["clip"] = math.inf
    announce(study)
    assert study.run(0).read()["settings"] == study.settings


def test_runs_from_other_source_code_are_kept_with_a_notice(capsys):
    shutil.copytree(STORED, "study")
    assert run_job(job(*stored_overrides(), *QUIET, "seed=0", "output_dir=study")).errors == []
    assert "1 stored runs were made by other crax source code" in capsys.readouterr().err


def test_large_seeds_train_in_smaller_groups(monkeypatch):
    study, sizes, update = job("output_dir=study", "steps=100", "seed=[0,1,2,3]"), [], Cohort.update
    monkeypatch.setitem(MAX_COHORT, "cpu", (40, 2.5 * Cohort(study, [0], "cpu").memory()))
    monkeypatch.setattr(Cohort, "update", lambda self: (sizes.append(len(self.seeds)), update(self)))
    assert not train(study)
    assert sizes == [2, 2]


def test_new_defaults_in_an_old_study_come_with_a_notice(capsys, monkeypatch):
    shutil.copytree(STORED, "study")
    monkeypatch.setattr("crax.study.runner.train", lambda *_: [])
    study = job("env.size=1", "aux_topology=craux", "output_dir=study", *QUIET)
    announce(study)
    run_job(study)
    assert "crax 0.1.0 stored runs of it here with other settings" in capsys.readouterr().err


def test_an_lru_without_its_norm_keeps_the_name_that_it_had_before_that_key():
    assert (
        job("representation=lru", "representation.layer_norm=false").name == "HeavenHell-3_LRU_0e750e89451a"
    )
