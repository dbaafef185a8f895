"""Copies a function with all that it reads, to compile it or to run it as it is.

Numba needs every helper marked for compiling, and freezes the values that a function reads. The copy is
marked throughout, and a digest of exactly what was copied names its machine code, which is so never stale.
"""

import builtins
import dis
import marshal
import sys
from enum import Enum, EnumType
from itertools import pairwise
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from crax.errors import CraxError
from crax.ops.source import names_in, nested
from crax.system.fingerprint import digest

_LIBRARIES = {"numpy", "numba", *sys.stdlib_module_names}
_RANDOM = ("random", "_random", "numpy.random", "secrets")
_FORBIDDEN = {
    "STORE_GLOBAL": "changes the global {}. Keep whatever changes in the state",
    "IMPORT_NAME": "imports {}. Import it at the top of the file",
}
# An index out of bounds, or a division by zero, raises as it does in Python.
_CHECKED = {
    "boundscheck": True,
    "error_model": "python",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


class Snapshot:
    def __init__(self, function: FunctionType, compiled: bool, salt: str = "") -> None:
        """With `compiled`, all that `function` calls is for Numba. Without, none of it is."""
        self._compiled, self._facts = compiled, list[Any]([salt, np.__version__])
        self._copies: dict[FunctionType, tuple[int, FunctionType, Any]] = {}
        self._function(function)
        self.function = self._copies[function][1]
        self.key = digest(repr(self._facts).encode())
        # Numba names symbols by this. Code from two processes' caches could otherwise clash in a third.
        for number, copy, _ in self._copies.values():
            copy.__qualname__ = f"{copy.__name__}_{number}_{self.key}"
        self.function.__name__ += f"_{self.key}"  # ops.cache names the file by it

    def _function(self, marked: Any) -> Any:
        function = getattr(marked, "py_func", marked)
        if function not in self._copies:
            code, held = function.__code__, function.__closure__ or ()
            variables, attributes = names_in(code)
            namespace = {"__name__": function.__module__, "__builtins__": builtins}
            cells = tuple(CellType() for _ in held)
            for step in _instructions(function):
                if step.opname in _FORBIDDEN:
                    raise _refusal(function, _FORBIDDEN[step.opname].format(step.argval))
            copy = FunctionType(code, namespace, function.__name__, None, cells)
            defaults = function.__defaults__ or ()
            copy.__defaults__ = tuple(self._value("a default", own, function, ()) for own in defaults)
            copy.__kwdefaults__ = function.__kwdefaults__
            ours = marked is not function and function.__module__.startswith("crax.")
            options = {k: v for k, v in marked.targetoptions.items() if k != "nopython"} if ours else _CHECKED
            # Noted before what it reads, which may lead back to it.
            self._copies[function] = (
                len(self._copies),
                copy,
                numba.njit(**options)(copy) if self._compiled else copy,
            )
            self._facts += [marshal.dumps(code, 2), copy.__kwdefaults__]  # later formats vary between runs
            for name in sorted(variables & function.__globals__.keys()):
                namespace[name] = self._value(name, function.__globals__[name], function, attributes)
            for name, cell, own in zip(code.co_freevars, cells, held, strict=True):
                cell.cell_contents = self._value(name, own.cell_contents, function, attributes)
        number, _, usable = self._copies[function]
        self._facts.append(number)
        return usable

    def _value(self, name: str, value: Any, reader: FunctionType, attributes: Any) -> Any:
        """`attributes` are those that the reader looks up, on anything."""
        home = _home(value)
        self._facts += [name, type(value).__qualname__]
        if f"{home}.".startswith(tuple(f"{own}." for own in _RANDOM)):
            raise _refusal(reader, f"draws from {name}, which no seed governs. Draw from rng")
        if isinstance(value, ModuleType):
            return self._module(name, value, reader, attributes)
        if isinstance(value, tuple):
            self._facts += [len(value), getattr(value, "_fields", ())]
            parts = [self._value(name, part, reader, attributes) for part in value]
            return getattr(type(value), "_make", tuple)(parts)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            value = value.copy()
            value.flags.writeable = False  # a change would pass between seeds, and miss the checkpoint
            self._facts += [value.dtype, value.shape, digest(value.tobytes())]
        elif isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | Enum | None):
            self._facts.append(value if not isinstance(value, np.generic) else value.tobytes())
        elif isinstance(value, EnumType):
            self._facts.append(dict(value.__members__))  # type: ignore[arg-type]
        elif isinstance(value, type) and issubclass(value, tuple | Exception):
            self._facts += [home, value.__qualname__, *map(vars(value).get, ("_fields", "_field_defaults"))]
        elif callable(value) and hasattr(value, "__name__") and _is_library(home):
            self._facts += [home, value.__name__]
        elif isinstance(getattr(value, "py_func", value), FunctionType):
            return self._function(value)
        elif home.startswith("crax.ops."):  # an intrinsic. ops.cache knows all the code there
            self._facts.append(home)
        else:
            raise _refusal(
                reader,
                f"reads {name}, a {type(value).__name__}. From outside, "
                "it can read only numbers, tuples, NumPy arrays and functions",
            )
        return value

    def _module(self, name: str, module: ModuleType, reader: FunctionType, attributes: Any) -> ModuleType:
        self._facts.append(module.__name__)
        if _is_library(module.__name__):
            if module is np and _reads_numpy_random(reader, name):
                self._value(f"{name}.random", np.random, reader, ())
            return module
        copy = ModuleType(module.__name__)
        for own in sorted(attributes & vars(module).keys() if attributes else ()):
            setattr(copy, own, self._value(f"{name}.{own}", vars(module)[own], reader, attributes - {own}))
        return copy


def _reads_numpy_random(function: FunctionType, name: str) -> bool:
    """`rng.random` has the same attribute, so look at what it follows."""
    return (name.rpartition(".")[2], "random") in pairwise(step.argval for step in _instructions(function))


def _instructions(function: FunctionType) -> list[dis.Instruction]:
    return [step for code in nested(function.__code__) for step in dis.get_instructions(code)]


def _home(value: Any) -> str:
    """The module that a value comes from."""
    if isinstance(value, ModuleType):
        return value.__name__
    owner = getattr(value, "__self__", value)  # of a method, or of a function written in C
    return _home(owner) if owner is not value else getattr(value, "__module__", type(value).__module__)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _refusal(function: FunctionType, fault: str) -> CraxError:
    code = function.__code__
    return CraxError(f"{function.__name__} ({code.co_filename}, line {code.co_firstlineno}) {fault}")
