import gc
import json
import os
import signal
from pathlib import Path

import pytest

# Compiled kernels go here, for these tests and the commands that they start, not in the user's cache.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / "build" / "test-cache")
os.environ["WANDB_MODE"] = "disabled"  # a developer's key must not upload test runs

SHARED_POMDPS = Path(__file__).parents[2] / "shared" / "pomdp"


def pytest_collection_finish():
    gc.freeze()  # the libraries stay, so no later collection need go through them
    gc.set_threshold(50_000)  # configs and recordings make many small objects


@pytest.fixture(scope="session")
def expected():
    """Exact values of the public .pomdp files, by file name."""
    if not SHARED_POMDPS.is_dir():
        pytest.skip("the public .pomdp files are not beside this checkout")
    return json.loads((SHARED_POMDPS / "expected.json").read_text())


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    import torch

    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def own_signal_handlers():
    """A command that runs in this process sets its own, and Ctrl-C would then fail one test and go on."""
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2
    handlers = {number: signal.getsignal(number) for number in numbers}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def eager_replay(monkeypatch):
    """Acting is recorded in its second window, as a long run's update is."""
    monkeypatch.setattr("crax.training.rollout.PLAIN_WINDOWS", 1)


@pytest.fixture
def short_evaluations(monkeypatch):
    """In a run of a few updates, they would take most of the time."""
    from crax.execution import cohort

    monkeypatch.setattr("crax.training.evaluation.USUAL_LENGTH", 16)
    monkeypatch.setattr(cohort, "SIMULATOR", cohort.SIMULATOR._replace(least=16))


@pytest.fixture(params=["kernels", "torch"])
def backend(request, monkeypatch):
    """Runs a test on the CPU's kernels, and again on the torch definitions that CUDA runs."""
    monkeypatch.setattr("crax.ops.checked.ENABLED", request.param == "kernels")
