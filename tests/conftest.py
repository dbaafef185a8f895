import json
import os
from pathlib import Path

import pytest

# Compiled kernels go here, for these tests and the commands that they start, not in the user's cache.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / "build" / "test-cache")

SHARED_POMDPS = Path(__file__).parents[2] / "shared" / "pomdp"


@pytest.fixture(scope="session")
def expected():
    """Exact values of the public .pomdp files, by file name."""
    if not SHARED_POMDPS.is_dir():
        pytest.skip("the public .pomdp files are not beside this checkout")
    return json.loads((SHARED_POMDPS / "expected.json").read_text())
