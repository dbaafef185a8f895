"""Whether the Python of a call may be left out, and until when.

It may if it leads from tensors and settings to tensors, and to nothing else. That is shown from each
function's bytecode and the values that it reads. A function for which it cannot be shown must be in the
list of checked code, so that a counter, a print or NumPy's noise is never dropped.
"""

import builtins
import dis
import sys
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain
from operator import attrgetter, call, is_, itemgetter
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from crax.ops import checked
from crax.ops.source import Namespace, is_library, line_of, names_in

_CODE = attrgetter("__code__")
_PURE_MODULES = {"torch", "math", "itertools", "functools", "typing"}
_PURE_BUILTINS = {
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


class Python:
    def __init__(self) -> None:
        self._codes: dict[CodeType, Namespace] = {}  # with their globals
        self._owners: dict[int, Any] = {}  # every `self`
        self._captured: dict[CodeType, list[Any]] = {}  # the values of its closure

    @contextmanager
    def watching(self) -> Iterator[None]:
        before = sys.getprofile()
        sys.setprofile(self._note)
        try:
            yield
        finally:
            sys.setprofile(before)
        self.renew()

    def refusal(self) -> str | None:
        doubtful = (code for code in self.doubtful() if line_of(code) not in checked.LISTED)
        return next((f"{code.co_qualname} may do more than tensor operations" for code in doubtful), None)

    def doubtful(self) -> list[CodeType]:
        return [code for code in self._codes if not self._is_pure(code)]

    def is_current(self) -> bool:
        """Whether every name that the code reads still means what it did, and every weight is in place."""
        try:
            values = [*chain.from_iterable(map(call, self._readers))]
        except KeyError:
            return False
        return (
            all(map(is_, values, self._values))
            and [*map(_CODE, self._functions)] == self._bodies
            and [*map(len, self._spaces)] == self._sizes
            and [*map(Tensor.data_ptr, self._tensors)] == self._addresses
        )

    def renew(self) -> None:
        """Takes what the names mean now as their right values."""
        attributes = {name for code in self._codes for name in names_in(code)[1]} | {"forward"}
        spaces = {id(space): space for owner in self._owners.values() for space in _namespaces(owner)}
        names = {n: attributes.intersection(space) for n, space in spaces.items()}
        modules = {id(module): module for module in self._codes.values()}
        for code, module in self._codes.items():
            names.setdefault(id(module), set()).update(names_in(code)[0].intersection(module))
        # The first name comes twice, so that even one name gives a tuple.
        self._readers = [
            partial(itemgetter(min(own), *own), (spaces | modules)[n]) for n, own in names.items() if own
        ]
        self._values = [*chain.from_iterable(map(call, self._readers))]
        self._functions = [*{own for own in self._values if isinstance(own, FunctionType)}]
        self._bodies = [*map(_CODE, self._functions)]
        hooks = {id(own): own for own in checked.hooks(self._owners.values())}
        self._spaces: list[Sized] = [*spaces.values(), *hooks.values()]
        self._sizes = [*map(len, self._spaces)]
        self._tensors = [value for value in self._values if isinstance(value, Tensor)]
        self._addresses = [*map(Tensor.data_ptr, self._tensors)]

    def _note(self, frame: FrameType, event: str, _: Any) -> None:
        if (
            event != "call"
            or is_library(frame.f_globals)
            or frame.f_globals.get("__package__") == __package__
        ):
            return
        code, variables = frame.f_code, frame.f_locals
        self._codes[code] = frame.f_globals
        if "self" in variables:
            self._owners[id(variables["self"])] = variables["self"]
        if not code.co_name.startswith("<") or code.co_name == "<lambda>":
            # Only whether they are pure is kept, so that no tensor outlives its use.
            self._captured.setdefault(code, []).append(
                all(_is_pure(variables.get(n)) for n in code.co_freevars)
            )

    def _is_pure(self, code: CodeType) -> bool:
        (variables, attributes), module = names_in(code), self._codes[code]
        spaces = [space for owner in self._owners.values() for space in _namespaces(owner)]
        read = [module[name] for name in variables if name in module]
        read += [space[name] for space in spaces for name in attributes if name in space]
        return (
            _has_pure_steps(code)
            and not attributes & _IMPURE_METHODS
            and variables.difference(module) <= _PURE_BUILTINS
            and all(self._captured.get(code, ()))
            and all(map(_is_pure, read))
        )


@cache
def _has_pure_steps(code: CodeType) -> bool:
    return not any(
        step.opname in _IMPURE_STEPS or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        for step in dis.get_instructions(code)
    )


def _is_pure(value: Any) -> bool:
    """Whether it can neither change unseen nor reach outside. A user's function is judged as it runs."""
    if isinstance(value, tuple):
        return all(map(_is_pure, value))
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] in _PURE_MODULES
    if isinstance(value, FunctionType | MethodType | type | type(builtins.len)):
        home = {"__name__": value.__module__ or "builtins"}
        return home["__name__"].partition(".")[0] in _PURE_MODULES or not is_library(home)
    is_frozen = getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
    return is_frozen or isinstance(value, _SETTINGS | property | staticmethod) or _is_ours(value)


def _is_ours(value: Any) -> bool:
    """A kernel, a distribution or another of crax's objects, whose methods are judged as they run."""
    return type(value).__module__.startswith("crax.")


def _namespaces(owner: Any) -> list[Namespace]:
    held: list[Any] = (
        [owner._parameters, owner._buffers, owner._modules] if isinstance(owner, nn.Module) else []
    )
    return [*checked.namespaces(owner), *held]
