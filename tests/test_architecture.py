"""The architecture page is true of the code."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "architecture.md").read_text()
# The first column of its table of layers, lowest first.
ORDER = re.findall(
    r"`(\w+)", "".join(re.findall(r"^\| [^|]*", PAGE.partition("## The layers")[2], re.MULTILINE))
)
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "crax").rglob("*.py")
}


def imported(path):
    """Also inside functions, and for types alone."""
    for node in ast.walk(ast.parse(path.read_text())):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            names = [f"{node.module}.{alias.name}", node.module] if hasattr(node, "module") else [alias.name]
            yield from [name for name in names if name in MODULES and name != "crax"][:1]


def test_imports_go_one_way():
    graph = {module: set(imported(path)) for module, path in MODULES.items()}
    graphlib.TopologicalSorter(graph).prepare()  # raises at a circle
    for module in graph.keys() - {"crax", "crax.__main__"}:
        own, *others = (ORDER.index(name.split(".")[1]) for name in (module, *graph[module]))
        assert max(others, default=0) <= own, module


def test_few_modules_lie_loose():
    assert len([*(ROOT / "crax").glob("*.py")]) <= 7


def test_the_page_names_files_that_exist():
    names = re.findall(r"`([\w/]+(?:\.py|/))`", PAGE)
    assert len(names) > 30
    assert [name for name in names if not ((ROOT / "crax" / name).exists() or (ROOT / name).exists())] == []
