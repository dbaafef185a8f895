"""Classes and functions that no worker could import, as a script or a notebook defined them.

They reach the workers pickled, through a pipe. A study holds only their names and fingerprints.
"""

import ast
import dis
import io
import linecache
import sys
from collections.abc import Iterator
from functools import cache, reduce
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any

import cloudpickle

from crax.errors import CraxError
from crax.storage.code import SCRIPT, Modules, own_modules
from crax.system.fingerprint import digest, fingerprint

# What Python adds to a class, or what changes nothing that it does.
_INERT = {"__doc__", "__module__", "__dict__", "__weakref__", "__annotations__", "__slotnames__", "_abc_impl"}
_INERT |= {"__firstlineno__", "__static_attributes__", "__parameters__", "__orig_bases__"}
_INERT |= {"__annotate_func__", "__annotations_cache__"}


def is_importable(thing: Any) -> bool:
    """Whether another process would find this class or function by its name."""
    module = sys.modules.get(thing.__module__)
    found = reduce(lambda owner, name: getattr(owner, name, None), thing.__qualname__.split("."), module)
    return thing.__module__ != SCRIPT and found is thing


def pickled(name: str, thing: Any) -> bytes:
    try:
        _Pickler(file := io.BytesIO()).dump(thing)
    except Exception as error:
        raise CraxError(f"{name} uses something that cannot be sent to a worker: {error}") from error
    return file.getvalue()


def modules_of_object(name: str, thing: Any) -> Modules:
    """A fingerprint of it and of the helpers and constants that it uses, and the modules that they import."""
    pickled(name, thing)  # what cannot be sent cannot be read either
    reader = _Reader()
    return {f"{SCRIPT}.{name}": reader.read(thing)} | own_modules(sorted(reader.imports))


def _resolved(value: Any) -> Any:
    return value.resolve() if isinstance(value, LazyImportType) else value


class _Pickler(cloudpickle.Pickler):
    """cloudpickle would send a cached function by its name, and fail at a lazy import."""

    dispatch_table = cloudpickle.Pickler.dispatch_table.new_child(
        {
            LazyImportType: lambda own: (_resolved, (own.resolve(),)),
            type(cache(len)): lambda own: (cache, (own.__wrapped__,)),
        }
    )


class _Reader:
    """Reads the objects as they are now, as a constant may have been computed, or set in a later cell."""

    def __init__(self) -> None:
        self.imports: set[str] = set()
        self._seen: dict[int, tuple[Any, str]] = {}  # holding each object, so that no id is used twice

    def read(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return ascii(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            parts = [self.read(part) for part in self._parts(value)]
            parts = sorted(parts) if isinstance(value, set | frozenset) else parts
            self._seen[id(value)] = value, digest(repr([type(value).__name__, *parts]).encode())
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (tuple, list, set, frozenset, dict):
            return [*(value.items() if isinstance(value, dict) else value)]
        if isinstance(value, ModuleType):
            self.imports.add(value.__name__)
            return [value.__name__]
        if isinstance(value, type | FunctionType) and (
            value.__module__ == "builtins" or is_importable(value)
        ):
            self.imports.add(value.__module__)
            return [value.__module__, value.__qualname__]
        if isinstance(value, type):
            own = {name: part for name, part in sorted(vars(value).items()) if name not in _INERT}
            return [value.__name__, value.__bases__, own]
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, self._globals(value)]
        if isinstance(value, CodeType):  # where no source is to be had, its bytecode serves
            source = _fingerprints("".join(linecache.getlines(value.co_filename))).get(value)
            return [source] if source else [value.co_code, value.co_names, value.co_consts]
        return self._state(value)

    def _state(self, value: Any) -> list[Any]:
        """Of any other object: what pickling would keep of it."""
        if hasattr(value, "py_func"):  # what Numba compiles
            return [value.py_func]
        if hasattr(value, "requires_grad"):  # a pickled tensor holds its address
            return [value.numpy(force=True)]
        reducer = _Pickler.dispatch_table.get(type(value), lambda own: own.__reduce_ex__(4))
        return [[*part] if isinstance(part, Iterator) else part for part in reducer(value)]

    def _globals(self, function: FunctionType) -> dict[str, Any]:
        steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]
        names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        used = {
            name: _resolved(function.__globals__[name])
            for name in sorted(names & function.__globals__.keys())
        }
        modules = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
        modules += [own.__name__ for own in used.values() if isinstance(own, ModuleType)]
        attributes = {step.argval for step in steps if step.opname.endswith(("_ATTR", "_METHOD", "_FROM"))}
        self.imports |= {*modules, *(f"{module}.{name}" for module in modules for name in attributes)}
        return used


@cache
def _fingerprints(source: str) -> dict[CodeType, str]:
    """By each function's compiled code, so that a script edited since it began is not taken for what runs.

    A notebook compiles each statement alone, which can give other code than compiling them together.
    """
    try:
        tree = ast.parse(source)
        modules = [tree, *(ast.Module([statement], []) for statement in tree.body)]
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        codes = [compile(module, "", "exec", flags, dont_inherit=True) for module in modules]
    except SyntaxError:
        return {}
    functions = {
        (node.name, min([node.lineno, *(own.lineno for own in node.decorator_list)])): fingerprint(node)
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }
    return {code: functions.get((code.co_name, code.co_firstlineno), "") for code in _nested(*codes)}


def _nested(*codes: Any) -> Iterator[CodeType]:
    for code in codes:
        if isinstance(code, CodeType):
            yield code
            yield from _nested(*code.co_consts)
