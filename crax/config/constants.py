"""Refuses constants that a script has changed in an imported module, as workers import it afresh."""

import ast
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from crax.errors import require
from crax.storage.code import is_crax, own_modules

_BEGAN = time.time()
_PLAIN = bool, int, float, str


def check_constants(modules: Iterable[str]) -> None:
    """It looks at numbers and texts that these modules' own code assigns only once."""
    trees: dict[str, ast.Module] = {}
    for name in own_modules(name for name in modules if not is_crax(name)):
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        # In a file that has been edited meanwhile, the new value is the one that is meant.
        if not is_crax(name) and file.endswith(".py") and Path(file).stat().st_mtime < _BEGAN:
            trees[name] = ast.parse(Path(file).read_bytes())
    nodes = (node for tree in trees.values() for node in ast.walk(tree))
    stores = Counter(
        node.id if isinstance(node, ast.Name) else node.attr
        for node in nodes
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store)
    )
    for name, tree in trees.items():
        for path, written, now in _constants(name, tree.body, sys.modules[name]):
            require(
                stores[path.rpartition(".")[2]] > 1 or type(now) not in _PLAIN or now == written,
                f"{path} was changed after its import, but workers would take the value in its file. "
                "Make it an argument, and set that with an override",
            )


def _constants(path: str, body: list[ast.stmt], owner: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each one's dotted name, its value in the file, and its value now."""
    for node in body:
        match node:
            case ast.ClassDef(name=name):
                yield from _constants(f"{path}.{name}", node.body, getattr(owner, name, None))
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if value:
                with suppress(ValueError, TypeError):  # it is computed
                    yield f"{path}.{name}", ast.literal_eval(value), getattr(owner, name, None)
