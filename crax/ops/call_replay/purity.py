"""Whether a function leads from tensors and settings to tensors, and to nothing else.

It errs towards no, so that a counter, a print or NumPy's noise is never taken for harmless.
"""

import dis
from collections.abc import Iterable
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
    *("sum", "super", "tuple", "type", "zip"),
}
_IMPURE_STEPS = {"STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME"}
_IMPURE_METHODS = {
    "numpy",
    "tolist",
    "data_ptr",
    "save",
    "load",
    "manual_seed",
    "register_buffer",
    "backward",
}
_SETTINGS = bool | int | float | str | slice | range | Tensor | nn.Module | torch.dtype | torch.device | None


def is_pure(code: CodeType, module: Namespace, owners: Iterable[Namespace]) -> bool:
    """Given its globals, and the namespaces whose attributes it may read. Its callees are judged apart."""
    variables, attributes = names_in(code)
    read = [module[name] for name in variables if name in module]
    spaces = [*owners, *(vars(own) for own in read if isinstance(own, type) and not _is_a_librarys(own))]
    read += [space[name] for space in spaces for name in attributes if name in space]
    return (
        _has_pure_steps(code)
        and not attributes & _IMPURE_METHODS
        and variables.difference(module) <= _BUILTINS
        and all(map(is_inert, read))
    )


def is_inert(value: Any) -> bool:
    """Whether it can neither change unseen nor reach outside, but through code that is judged apart."""
    if isinstance(value, tuple):
        return all(map(is_inert, value))
    if isinstance(value, ModuleType):
        return _package(value.__name__) in _MODULES
    if isinstance(value, FunctionType | MethodType | type | BuiltinFunctionType):
        is_own = not (_is_a_librarys(value) or isinstance(value, BuiltinFunctionType))
        return _package(value.__module__) in _MODULES or (
            is_own and is_inert(getattr(value, "__defaults__", ()))
        )
    is_frozen = getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
    is_ours = _package(type(value).__module__) == "crax"
    return is_frozen or is_ours or isinstance(value, _SETTINGS | property | staticmethod)


@cache
def _has_pure_steps(code: CodeType) -> bool:
    return not any(
        step.opname in _IMPURE_STEPS or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        for step in dis.get_instructions(code)
    )


def _is_a_librarys(value: Any) -> bool:
    return is_library({"__name__": _package(value.__module__)})


def _package(module: str | None) -> str:
    return (module or "builtins").partition(".")[0]
