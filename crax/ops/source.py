"""The code that a call would run, found by following names as the interpreter would."""

import ast
import dis
import marshal
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from crax.system.fingerprint import digest, fingerprint

Namespace = Mapping[str, Any]
_LIBRARIES = {"torch", "numpy", "numba", *sys.stdlib_module_names}
_fingerprint_once = cache(fingerprint)


class Source:
    """`lines` has one for each function, class or constant that was reached, whichever file holds it."""

    def __init__(self) -> None:
        self.lines: set[str] = set()
        self.reached: list[Any] = []
        self._lookups: list[tuple[Namespace, str, Any]] = []
        self._functions: list[FunctionType] = []
        self._codes: list[CodeType] = []
        self._seen: set[tuple[int, str]] = set()

    def is_current(self) -> bool:
        """Whether every name still means what it did."""
        for namespace, name, value in self._lookups:
            if namespace.get(name) is not value:
                return False
        return [function.__code__ for function in self._functions] == self._codes

    def watch(self, namespace: Namespace, name: str) -> Any:
        """The name's value, or None if it has none or is watched already."""
        if (id(namespace), name) in self._seen:
            return None
        self._seen.add((id(namespace), name))
        self._lookups.append((namespace, name, namespace.get(name)))
        return namespace.get(name)

    def add_global(self, module: Namespace, name: str) -> None:
        if (value := self.watch(module, name)) is not None:
            self.add(name, value)

    def add_attributes(self, owner: Sequence[Namespace], names: Iterable[str]) -> None:
        """`owner` is an object's namespace and those of its classes. Its data is watched, but has no line."""
        for name in names:
            for namespace in owner:
                value = self.watch(namespace, name)
                if callable(value) or hasattr(value, "__get__"):
                    self.add(name, value, owner)

    def add(self, name: str, value: Any, owner: Sequence[Namespace] = ()) -> None:
        value = getattr(value, "py_func", value)  # what Numba compiles
        while (
            isinstance(value, FunctionType) and is_library(value.__globals__) and "__wrapped__" in vars(value)
        ):
            value = vars(value)["__wrapped__"]  # as under `torch.no_grad()`
        self.reached.append(value)
        if not isinstance(value, FunctionType) or is_library(value.__globals__):
            self.lines.add(f"{name} {_label(value)}")
            return
        code = value.__code__
        self._functions.append(value)
        self._codes.append(code)
        self.lines.add(f"{name} {_fingerprint(code)}")
        variables, attributes = names_in(code)
        self.add_attributes(owner, attributes)
        for variable in variables:
            found = value.__globals__.get(variable)
            if isinstance(found, ModuleType):
                self.lines.add(f"{variable} {found.__name__}")
                for attribute in () if is_library(vars(found)) else attributes:
                    self.add_global(vars(found), attribute)
            elif found is not None:  # or it is built into Python
                self.add_global(value.__globals__, variable)


def line_of(code: CodeType) -> str:
    """What stands for a function in a list. A lambda or a comprehension counts as the function around it."""
    name = next((part for part in reversed(code.co_qualname.split(".")) if part[0] != "<"), "")
    return f"{name} {_fingerprint(code)}"


def _fingerprint(code: CodeType) -> str:
    node = _definitions(code.co_filename).get(code)
    return _fingerprint_once(node) if node else digest(marshal.dumps(code))


def is_library(module: Namespace) -> bool:
    return module.get("__name__", "").partition(".")[0] in _LIBRARIES


def _label(value: Any) -> str:
    if isinstance(value, int | float | str | tuple):
        return repr(value)
    return getattr(value, "__qualname__", type(value).__qualname__)


@cache
def names_in(code: CodeType) -> tuple[set[str], set[str]]:
    """The global variables and the attributes that it reads."""
    steps = [step for part in nested(code) for step in dis.get_instructions(part)]
    variables = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    return variables, {step.argval for step in steps if step.opname.endswith(("_ATTR", "_METHOD"))}


@cache
def _definitions(path: str) -> dict[CodeType, ast.FunctionDef]:
    """By each function's compiled code, so that a file edited since its import is not taken for what runs."""
    try:
        tree = ast.parse(Path(path).read_bytes())
    except OSError, SyntaxError:
        return {}
    functions = {
        (node.name, min([node.lineno, *(part.lineno for part in node.decorator_list)])): node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }
    codes = nested(compile(tree, path, "exec", dont_inherit=True))
    found = {code: functions.get((code.co_name, code.co_firstlineno)) for code in codes}
    return {part: node for code, node in found.items() if node for part in nested(code)}


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)
