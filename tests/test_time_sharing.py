"""The benchmark's contestants take turns, and none is left stopped or running."""

import os
import runpy
import signal
import subprocess
from pathlib import Path

import pytest

taking_turns = runpy.run_path(str(Path(__file__).parents[1] / "experiments/time_sharing.py"))["taking_turns"]


@pytest.fixture
def contestants():
    processes = [subprocess.Popen(["sleep", "100"], process_group=0) for _ in range(2)]
    yield processes
    for process in processes:
        process.kill(), process.wait()


def test_each_is_stopped_in_turn_and_both_go_on_afterwards(contestants):
    first, second = (process.pid for process in contestants)
    with taking_turns(first, second):
        for pid in (second, first, second):
            assert os.WIFSTOPPED(os.waitpid(pid, os.WUNTRACED)[1])
    for process in contestants:
        process.terminate()  # a stopped one would not end
        assert process.wait(20) == -signal.SIGTERM


def test_ctrl_c_ends_both(contestants):
    with pytest.raises(KeyboardInterrupt), taking_turns(*(process.pid for process in contestants)):
        raise KeyboardInterrupt
    assert [process.wait(20) for process in contestants] == [-signal.SIGKILL] * 2
