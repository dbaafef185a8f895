"""The format on disk."""

import errno
import json
import math
import weakref
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import job
from studies import home, train  # noqa: F401

from crax.errors import CraxError
from crax.execution.announce import announce
from crax.execution.cohort import Cohort
from crax.execution.worker import MAX_COHORT
from crax.storage.store import FORMAT, Damaged, load_arrays, save_arrays
from crax.system.files import replacing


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
    study.run(0).path.write_text(newer := json.dumps({"format": FORMAT + 1}))
    with pytest.raises(CraxError, match="from a newer crax"):
        train(study)
    assert study.run(0).path.read_text() == newer
    np.savez("a.npz", format=FORMAT + 1)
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


def test_large_seeds_train_in_smaller_groups(monkeypatch):
    study, sizes, update = job("output_dir=study", "steps=100", "seed=[0,1,2,3]"), [], Cohort.update
    monkeypatch.setitem(MAX_COHORT, "cpu", (40, 2.5 * Cohort(study, [0], "cpu").memory()))
    monkeypatch.setattr(Cohort, "update", lambda self: (sizes.append(len(self.seeds)), update(self)))
    assert not train(study)
    assert sizes == [2, 2]


def test_a_group_of_seeds_is_freed_before_the_next_one_trains(monkeypatch):
    trainers, update = weakref.WeakSet(), Cohort.update

    def watched(self):
        trainers.add(self.trainer)
        assert len(trainers) == 1
        update(self)

    monkeypatch.setitem(MAX_COHORT, "cpu", (1, 1e9))
    monkeypatch.setattr(Cohort, "update", watched)
    assert not train(job("output_dir=study", "steps=100", "seed=[0,1]"))
