"""Where flock fails, as on Lustre, live holders exclude each other and dead ones do not."""

import errno
import os
import re
import threading

import pytest
from filelock import Timeout
from studies import PATIENCE, wait_until

from crax.system import locks


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def path(request, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr("fcntl.flock", flock)
    return tmp_path / "locks" / "seed_3"


def free(path):
    try:
        with locks.lock(path).acquire(blocking=False):
            return True
    except Timeout:
        return False


def held_on_another_node(path):
    with locks.lock(path):
        [marker] = path.parent.iterdir()
        text, replaced = re.subn(r"(?m)^host=.*", "host=node17", marker.read_text())
    assert replaced
    marker.write_text(text)
    return marker


def test_a_holder_excludes_others_until_it_releases(path):
    with locks.lock(path):
        assert not free(path)
    assert free(path)


def test_a_holder_on_another_node_is_waited_for_only_while_it_renews_its_lease(path, monkeypatch):
    marker = held_on_another_node(path)
    monkeypatch.setattr("time.time", lambda: 5000.0)
    for silence, dead in ((0, False), (locks.LEASE_SECONDS - 1, False), (locks.LEASE_SECONDS, True)):
        os.utime(marker, (5000 - silence, 5000 - silence))
        assert free(path) == dead


def test_a_live_holder_renews_its_lease(path, monkeypatch):
    monkeypatch.setattr(locks, "_RENEWALS", 6000)
    with locks.lock(path):
        [marker] = path.parent.iterdir()
        os.utime(marker, (0, 0))
        wait_until(lambda: marker.stat().st_mtime)


def test_a_holder_that_has_lost_its_lease_stops(path, monkeypatch, capsys):
    stopped = threading.Event()
    monkeypatch.setattr(locks, "_RENEWALS", 6000)
    monkeypatch.setattr("os._exit", lambda _: stopped.set())
    with locks.lock(path):
        next(path.parent.iterdir()).unlink()
        assert stopped.wait(PATIENCE)
    assert "lost its lock" in capsys.readouterr().err
