"""Finds and fingerprints the modules behind a run's numbers, without running any of them."""

import ast
import importlib.util
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from itertools import accumulate
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from crax import HOMES
from crax.errors import CraxError, require
from crax.system.cache import keep, recall
from crax.system.fingerprint import digest, fingerprint

Modules = dict[str, str]  # each one's fingerprint, by its dotted name

SCRIPT = "__main__"  # a script or a notebook, whose classes count one by one and not as a module
TRAINING = "crax.execution.cohort"  # what it imports, and the components, make all of a run's numbers
# The parts of crax that only name, store, launch or show runs.
_NO_NUMBERS = ("errors", "system", "storage", "agents", "report", "tracking", "tuning", "api", "cli")
_INSTALLED = re.compile(r"/(?:site|dist)-packages/([^/]+)")
# All that `_parse` depends on, besides its arguments.
_PARSER = digest(Path(__file__).read_bytes() + Path(fingerprint.__code__.co_filename).read_bytes())
_VERSION = _PARSER, HOMES, sys.version


def modules_of(names: Iterable[str]) -> Modules:
    """The modules that these dotted names lie in, and all that they import, except from other libraries."""
    found: Modules = {}
    locate = cache(_locate)  # for this call only, as files may come and go
    waiting = [module for name in names for module in _modules_along(name)]
    while waiting:
        name, file = waiting.pop(0)
        if name not in found and not (is_crax(name) and f"{name}.".split(".")[1] in ("", *_NO_NUMBERS)):
            found[name], imports = _read(name, file)
            waiting += [
                (module, path)
                for imported in imports
                for module, path in _modules_along(imported, locate)
                if module not in found and (is_crax(module) or _library(path) in (None, _library(file)))
            ]
    return found


def own_modules(imported: Iterable[str]) -> Modules:
    """`modules_of` those of these dotted names that lie in crax, or in no library."""
    return modules_of(
        module
        for name in map(_home, imported)
        if name.partition(".")[0] not in sys.stdlib_module_names
        for module, path in _modules_along(name)
        if is_crax(module) or not _library(path)
    )


def modules_of_targets(targets: Sequence[str]) -> Modules:
    for target in targets:
        require(any(_modules_along(target)), f"cannot find the module of _target_ {target}")
    return modules_of(targets)


def name_of_code(modules: Modules) -> str:
    """It begins with a letter, so that an override never reads it as a number."""
    return "c" + digest(repr(sorted(modules.items())).encode())[:9]


def is_crax(module: str) -> bool:
    return module.partition(".")[0] == "crax"


def is_passed(name: str) -> bool:
    """Whether an entry of Modules stands for a class that was passed to `crax.train`."""
    return name.startswith(f"{SCRIPT}.")


def is_unchanged(module: str, before: str) -> bool | None:
    """None for one of the user's that cannot be found from here."""
    try:
        return _read(module, files_of([module])[0])[0] == before
    except KeyError:
        return False if is_crax(module) else None
    except CraxError:  # it does not even parse
        return False


def files_of(modules: Iterable[str]) -> list[Path]:
    return [dict(_modules_along(name))[name] for name in modules]


def _read(name: str, file: Path) -> tuple[str, list[str]]:
    if file.suffix != ".py":
        return digest(file.read_bytes()), []
    try:
        return _parse_once(file.read_bytes(), name if file.stem == "__init__" else name.rpartition(".")[0])
    except SyntaxError as error:
        raise CraxError(f"{file}, line {error.lineno}: {error.msg}") from error


@cache
def _parse_once(source: bytes, package: str) -> tuple[str, list[str]]:
    """The answer is kept on disk, as every command and every worker asks about a hundred modules."""
    file = user_cache_path("crax") / "modules" / digest(source + repr([package, _VERSION]).encode())
    if not (content := recall(file)):
        keep(file, content := json.dumps(_parse(source, package)).encode())
    return tuple(json.loads(content))


def _parse(source: bytes, package: str) -> tuple[str, list[str]]:
    """A module's fingerprint, and the dotted names that it imports."""
    tree = ast.parse(source)
    tree.body = [part for node in tree.body for part in _on_import(node)]
    names = [name for node in ast.walk(tree) for name in _imported(node, package)]
    return fingerprint(tree), [
        _home(name) for name in names if name.partition(".")[0] not in sys.stdlib_module_names
    ]


def _home(name: str) -> str:
    """A name such as crax.Encoder stands for the module that defines it."""
    return HOMES.get(name.removeprefix("crax."), name) if is_crax(name) else name


def _on_import(node: ast.stmt) -> list[ast.stmt]:
    is_script = isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
    return node.orelse if is_script else [node]


def _imported(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        parents = package.rsplit(".", node.level - 1)[:1] if node.level else []
        module = [name for name in (*parents, node.module) if name]
        yield from (".".join([*module, alias.name]) for alias in node.names)
    elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "crax":
        yield f"crax.{node.attr}"


def _locate(module: str, folders: tuple[str, ...] | None) -> tuple[Path | None, tuple[str, ...]]:
    """A module's file, and the folders of its submodules. `folders` are its parent's, if it has one."""
    if folders is not None:
        stems = [Path(folder, module.rpartition(".")[2]) for folder in folders]
        files = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
        return next(filter(Path.is_file, files), None), tuple(map(str, filter(Path.is_dir, stems)))
    with suppress(ValueError):  # no name, or a module with no file
        top = importlib.util.find_spec(module) or PathFinder.find_spec(module, [str(Path.cwd())])
        if top and module != SCRIPT:
            file = Path(top.origin) if top.origin and top.has_location else None
            return file, tuple(top.submodule_search_locations or ())
    return None, ()


def _modules_along(name: str, locate: Callable[..., Any] = _locate) -> Iterator[tuple[str, Path]]:
    """The modules that importing a dotted name would run, and their files."""
    folders = None
    for module in accumulate(name.replace(":", ".").split("."), "{}.{}".format):
        file, folders = locate(module, folders)
        if file:
            yield module, file


def _library(file: Path) -> str | None:
    """The installed package that a file belongs to."""
    return match[1] if (match := _INSTALLED.search(file.as_posix())) else None
