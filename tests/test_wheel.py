"""The built wheel works from any folder, with nothing from the checkout."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from helpers import QUIET

CHECKOUT = Path(__file__).parents[1]


def test_the_wheel_works_outside_the_checkout(tmp_path):
    def run(*words):
        result = subprocess.run(words, cwd=work, capture_output=True, text=True, timeout=900)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    work, scripts = tmp_path / "work", tmp_path / "venv" / "bin"
    work.mkdir()
    venv.create(scripts.parent, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", scripts / "python"]
    run(*pip[:3], "wheel", "--no-deps", "--no-index", "--no-build-isolation", "-w", tmp_path, CHECKOUT)
    run(*pip, "install", "--no-deps", "--no-index", "--no-compile", *tmp_path.glob("*.whl"))
    # Borrows the dependencies, but not the .pth file among them that points to the checkout.
    (packages,) = scripts.parent.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert str(CHECKOUT) not in run(scripts / "python", "-c", "import sys; print(*sys.path)").split()

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.yaml")}

    assert files(packages / "crax" / "conf") == files(CHECKOUT / "conf")
    assert json.loads(run(scripts / "crax-env", "heaven_hell", "--json"))["n_actions"] == 4
    small = ["steps=300", "seed=range(2)", "representation=reactive", "workers=1", *QUIET]
    run(scripts / "crax", "-m", "+experiment=bench", *small)
    run(scripts / "crax-report", "multirun_outputs/bench")
    assert "HeavenHell-3" in (work / "multirun_outputs/bench/report/summary.csv").read_text()
