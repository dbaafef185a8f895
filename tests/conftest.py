import json
import os
from pathlib import Path

import pytest

# Compiled kernels go here, for these tests and the commands that they start, not in the user's cache.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / "build" / "test-cache")
os.environ["WANDB_MODE"] = "disabled"  # a developer's key must not upload test runs

SHARED_POMDPS = Path(__file__).parents[2] / "shared" / "pomdp"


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


@pytest.fixture(params=["kernels", "torch"])
def backend(request, monkeypatch):
    """Runs a test on the CPU's kernels, and again on the torch definitions that CUDA runs."""
    monkeypatch.setattr("crax.ops.checked.ENABLED", request.param == "kernels")
