"""Which torch `make` installs. Stand-ins for Python, pip, uv and the machine record what it asks for."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

INDEX = "http://127.0.0.1:1/cpu"
TOOLS = {
    "python3": 'mkdir -p .venv/bin && cp "$(dirname "$0")/pip" "$(dirname "$0")/uv" .venv/bin',
    "uname": "echo $SYSTEM",
    "nvidia-smi": 'test "$GPU"',
    "uv": 'echo "uv $*" >> asked; case "$REACHED" in *uv*) ;; *) exit 1 ;; esac',
    "pip": """case "$*" in
        *" uv") exit ;;
        *--no-index*) source=disk ;; *--index-url*) source=cpu ;; *) source=pypi ;;
    esac
    echo "$source $*" >> asked
    case "$REACHED" in *$source*) ;; *) exit 1 ;; esac""",
}


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("system", "gpu", "reached", "sources"),
    [
        ("Linux", "", "cpu uv", ["disk", "cpu", "uv"]),
        ("Linux", "", "uv", ["disk", "cpu", "uv"]),
        ("Linux", "", "disk cpu uv", ["disk", "uv"]),
        ("Linux", "yes", "cpu uv", ["uv"]),
        ("Darwin", "", "cpu uv", ["uv"]),
        ("Darwin", "", "pypi", ["uv", "pypi"]),  # as behind a mirror that only pip knows
    ],
)
def test_only_linux_without_a_gpu_tries_the_cpu_build(tmp_path, system, gpu, reached, sources):
    shutil.copy(Path(__file__).parents[1] / "Makefile", tmp_path)
    (tmp_path / "pyproject.toml").touch()
    for name, script in TOOLS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SYSTEM": system, "GPU": gpu, "REACHED": reached}
    subprocess.run(
        ["make", ".venv/.installed", f"TORCH_CPU_INDEX={INDEX}"], cwd=tmp_path, env=env, check=True
    )
    asked = (tmp_path / "asked").read_text().splitlines()
    assert [line.split()[0] for line in asked] == sources
    assert all("torch==" in line and "--quiet" not in line for line in asked)
    assert all(INDEX in line and "--retries 0" in line for line in asked if line.startswith("cpu"))
