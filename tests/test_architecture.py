"""The architecture page is true of the code."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "architecture.md").read_text()
# Lowest first. A part imports only from those before it.
ORDER = """errors files fingerprint locks metrics losses tensors ops population networks stack
window envs representations aux_tasks learners topologies optimizers replay rollout trainer
curves evaluation measures agent planning runs variants results scores config loading
report tracking study tuning api cli __main__ __init__""".split()  # noqa: SIM905


def test_imports_go_one_way():
    for path in (ROOT / "crax").rglob("*.py"):
        part = path.relative_to(ROOT / "crax").parts[0].removesuffix(".py")
        imported = re.findall(
            r"^ *(?:from crax import |(?:from|import) crax\.)([a-z_]+)", path.read_text(), re.MULTILINE
        )
        assert [name for name in imported if ORDER.index(name) > ORDER.index(part)] == [], path


def test_the_page_names_files_that_exist():
    names = re.findall(r"`([\w/]+(?:\.py|/))`", PAGE)
    assert len(names) > 30
    assert [name for name in names if not ((ROOT / "crax" / name).exists() or (ROOT / name).exists())] == []
