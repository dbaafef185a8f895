"""Where flock fails, as on Lustre, live holders exclude each other and dead ones do not."""

import errno
import os
import re
import threading
from itertools import count
from types import SimpleNamespace

import pytest
from filelock import Timeout

from crax import locks


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def path(request, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr("fcntl.flock", flock)
    return tmp_path / "locks" / "seed_3"


@pytest.fixture
def clock(monkeypatch):
    """The waiters' time, which moves only when the test says so."""
    now = SimpleNamespace(seconds=0)
    monkeypatch.setattr("time.monotonic", lambda: now.seconds)
    return now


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


def test_a_holder_on_another_node_is_waited_for_only_while_it_renews_its_lease(path, clock):
    marker = held_on_another_node(path)
    for renewal in range(5):
        os.utime(marker, (renewal, renewal))  # that node's clock is decades off
        clock.seconds += 2 * locks.LEASE_SECONDS
        assert not free(path)
    killed = clock.seconds
    for clock.seconds in count(killed, 2):  # a worker tries again and again, each time with a new lock
        if free(path) or clock.seconds > killed + 2 * locks.LEASE_SECONDS:
            break
    assert clock.seconds == killed + locks.LEASE_SECONDS


def test_a_holder_that_has_lost_its_lease_stops(path, monkeypatch, capsys):
    stopped = threading.Event()
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.1)
    monkeypatch.setattr("os._exit", lambda _: stopped.set())
    with locks.lock(path):
        next(path.parent.iterdir()).unlink()
        assert stopped.wait(240)
    assert "lost its lock" in capsys.readouterr().err
