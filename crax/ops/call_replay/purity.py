"""Whether a function leads from tensors and settings to tensors, and to nothing else.

It errs towards no, so that a counter, a print or NumPy's noise is never taken for harmless.
"""

import builtins
import dis
from collections import namedtuple
from collections.abc import Iterable
from dataclasses import fields
from functools import cache
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from crax.ops.source import Namespace, is_library, names_in

_MODULES = {"torch", "math", "itertools", "functools", "typing"}
_BUILTINS = {
    *("abs", "all", "any", "bool", "dict", "divmod", "enumerate", "filter", "float", "int", "isinstance"),
    *("len", "list", "map", "max", "min", "range", "reversed", "round", "set", "slice", "sorted", "str"),
    *("sum", "super", "tuple", "type", "zip", "callable", "hasattr", "iter", "next", "pow"),
    *(name for name in vars(builtins) if name.endswith(("Error", "Exception"))),
}
_WRITES = {"STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME"}
_IMPURE_METHODS = {
    "numpy",
    "tolist",
    "data_ptr",
    "save",
    "load",
    "manual_seed",
    "register_buffer",
    "backward",
    "set_",
    "__dict__",
    "__setattr__",
    "tensor_split",  # reads a tensor of indices, unseen
}
_SETTINGS = bool | int | float | str | slice | range | Tensor | nn.Module | torch.dtype | torch.device | None
_FIELD: Any = type(namedtuple("Pair", "first").first)  # how a named tuple's class reads one


def impurity(code: CodeType, module: Namespace, owners: Iterable[Namespace]) -> str | None:
    """What else it may do, given its globals and the namespaces whose attributes it may read.

    Its callees are judged apart.
    """
    variables, attributes = names_in(code)
    read = [(name, module[name]) for name in variables if name in module]
    classes = (own for _, own in read if isinstance(own, type) and not _is_a_librarys(own))
    spaces = [*owners, *map(vars, classes)]
    names = attributes | {code.co_name}  # itself too, for its defaults
    read += [(name, space[name]) for space in spaces for name in names if name in space]
    assigned, augmented = _writes(code)
    # `self.x += 1` changes a tensor in place, and then assigns the same tensor.
    in_place = {name for name, own in read if isinstance(own, Tensor)}
    in_place -= {name for name, own in read if not isinstance(own, Tensor)}
    used = (attributes & _IMPURE_METHODS) | (variables.difference(module) - _BUILTINS)
    used |= {name for name, own in read if not is_inert(own)}
    if changed := assigned | (augmented - in_place):
        return f"assigns to `{min(changed)}`"
    return f"uses `{min(used)}`" if used else None


def is_inert(value: Any) -> bool:
    """Whether it can neither change unseen nor reach outside, but through code that is judged apart."""
    if isinstance(value, tuple):
        return all(map(is_inert, value))
    if isinstance(value, ModuleType):
        return _package(value.__name__) in _MODULES
    if isinstance(value, FunctionType | MethodType | type | BuiltinFunctionType):
        is_own = not (_is_a_librarys(value) or isinstance(value, BuiltinFunctionType))
        named = getattr(value, "__kwdefaults__", None) or {}
        defaults = getattr(value, "__defaults__", ()), *named.values()
        return _package(value.__module__) in _MODULES or (is_own and is_inert(defaults))
    if _package(type(value).__module__) == "crax":
        return True
    if getattr(getattr(value, "__dataclass_params__", None), "frozen", False):
        return all(is_inert(getattr(value, own.name)) for own in fields(value))
    return isinstance(value, _SETTINGS | property | staticmethod | _FIELD)


@cache
def _writes(code: CodeType) -> tuple[set[str], set[str]]:
    """The names outside itself that it assigns to, and apart from those, the attributes that get a `+=`."""
    assigned, augmented, steps = set(), set(), [*dis.get_instructions(code)]
    for n, step in enumerate(steps):
        if step.opname in _WRITES or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars):
            is_augmented = steps[n - 1].opname == "SWAP" and steps[n - 2].argrepr in ("+=", "-=", "*=", "/=")
            (augmented if is_augmented else assigned).add(step.argval)
    return assigned, augmented


def _is_a_librarys(value: Any) -> bool:
    return is_library({"__name__": _package(value.__module__)})


def _package(module: str | None) -> str:
    return (module or "builtins").partition(".")[0]
