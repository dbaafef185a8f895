"""Finds the source files of a user's component, without running any of them."""

import ast
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from crax.errors import CraxError, require

_INSTALLED = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]


def target_files(target: str) -> list[Path]:
    parts = target.replace(":", ".").split(".")
    files = _absolute(parts)
    require(bool(files), f"cannot find the module of _target_ {target}")
    # A module added to a checkout of crax is the user's, but the packages around it are not.
    return with_imports(files[-1:] if parts[0] == "crax" else files)


def with_imports(files: Iterable[Path]) -> list[Path]:
    """The files, and all that they import, except from crax and from other installed packages."""
    found = list(dict.fromkeys(files))
    for file in found:
        if file.suffix == ".py":
            found += [path for path in dict.fromkeys(_imported(file)) if path not in found]
    return found


def _imported(file: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise CraxError(f"{file}, line {error.lineno}: {error.msg}") from error
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            parts = [*filter(None, (getattr(node, "module", "") or "").split(".")), *alias.name.split(".")]
            if level := getattr(node, "level", 0):
                yield from _below(file.parents[level - 1 : level], ["__init__"])
                yield from _below(file.parents[level - 1 : level], parts)
            elif parts[0] not in ("crax", *sys.stdlib_module_names):
                yield from (path for path in _absolute(parts) if _library(path) in (None, _library(file)))


def _absolute(parts: Sequence[str]) -> list[Path]:
    """The files that importing a dotted name would run."""
    try:
        top = importlib.util.find_spec(parts[0])
    except ValueError:  # no name, or a module with no file
        top = None
    if top is None:
        return []
    own = [Path(top.origin)] if top.origin and top.has_location else []
    return own + list(_below(list(map(Path, top.submodule_search_locations or ())), parts[1:]))


def _below(folders: Sequence[Path], parts: Sequence[str]) -> Iterator[Path]:
    for part in parts:
        files = (folder / name for folder in folders for name in (f"{part}/__init__.py", f"{part}.py"))
        yield from filter(Path.is_file, files)
        folders = [folder / part for folder in folders]


def _library(file: Path) -> str | None:
    """The installed package that a file belongs to."""
    return next((file.relative_to(root).parts[0] for root in _INSTALLED if file.is_relative_to(root)), None)
