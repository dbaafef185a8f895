"""The Python that a call runs: whether it may be left out, and until when."""

from collections.abc import Generator, Iterable, Sized
from contextlib import contextmanager
from functools import partial
from itertools import chain
from operator import attrgetter, call, is_, itemgetter
from types import CodeType, FrameType, FunctionType
from typing import Any

from torch import Tensor, nn
from torch._C._functorch import is_functorch_wrapped_tensor

from crax.ops import checked
from crax.ops.call_replay.purity import impurity, is_inert
from crax.ops.call_replay.watching import name_of, watched_by
from crax.ops.source import Namespace, line_of, names_in

_CODE = attrgetter("__code__")


class Python:
    def __init__(self) -> None:
        self._codes: dict[CodeType, Namespace] = {}  # with their globals
        self._owners: dict[int, Any] = {}  # every `self`, and its parts
        self._selves: dict[CodeType, dict[int, Any]] = {}
        self._closed_over: dict[CodeType, str] = {}  # where a closure holds something that is not inert
        # For each module: the first of its methods to run, itself, and how many parts it had then.
        self._parts: dict[int, tuple[CodeType, nn.Module, int]] = {}

    @contextmanager
    def watching(self) -> Generator[None]:
        with watched_by(self._note):
            yield
        self._owners = {n: owner for own in self._selves.values() for n, owner in own.items()}
        modules = [owner for owner in self._owners.values() if isinstance(owner, nn.Module)]
        self._owners |= {id(part): part for module in modules for part in module.modules()}
        self._keep_values()

    def refusal(self) -> str | None:
        """A function that cannot be shown to be pure must be in the list of checked code."""
        for code, module, count in reversed(self._parts.values()):
            if _count_parts(module) != count:  # as by `nn.ModuleList.append`, which is not watched
                return f"{name_of(code)} adds or removes a layer or a weight"
        reasons = (
            f"{name_of(code)} {impure}"
            for code, impure in self.doubtful().items()
            if line_of(code) not in checked.LISTED
        )
        return next(reasons, None)

    def doubtful(self) -> dict[CodeType, str]:
        """Each function that may do more than tensor operations, with what it does."""
        modules = _namespaces(owner for owner in self._owners.values() if isinstance(owner, nn.Module))
        found = {code: self._closed_over.get(code) or self._impurity(code, modules) for code in self._codes}
        return {code: impure for code, impure in found.items() if impure}

    def is_current(self) -> bool:
        """Whether every name that the code reads still means what it did, and every weight is in place."""
        try:
            values = [*chain.from_iterable(map(call, self._readers))]
        except KeyError:
            return False
        return (
            all(map(is_, values, self._values, strict=True))
            and [*map(_CODE, self._functions)] == self._bodies
            and [*map(len, self._spaces)] == self._sizes
            and [*map(Tensor.data_ptr, self._tensors)] == self._addresses
        )

    def _keep_values(self) -> None:
        """Takes what the names mean now as their right values."""
        attributes = {name for code in self._codes for name in names_in(code)[1]} | {"forward"}
        for owner in self._owners.values():  # what torch's own layers read is not known
            if isinstance(owner, nn.Module) and type(owner).__module__.startswith("torch."):
                attributes |= {name for name in vars(owner) if name[0] != "_"}
                attributes |= {*chain(*checked.held(owner))}
        spaces = _namespaces(self._owners.values())
        names = {n: attributes.intersection(space) for n, space in spaces.items()}
        for code, module in self._codes.items():
            names.setdefault(id(module), set()).update(names_in(code)[0].intersection(module))
        everywhere = spaces | {id(module): module for module in self._codes.values()}
        # The first name comes twice, so that even one name gives a tuple.
        self._readers = [
            partial(itemgetter(min(own), *own), everywhere[n]) for n, own in names.items() if own
        ]
        self._values = [*chain.from_iterable(map(call, self._readers))]
        self._functions = [*{own for own in self._values if isinstance(own, FunctionType)}]
        self._bodies = [*map(_CODE, self._functions)]
        hooks = {id(own): own for own in checked.hooks(self._owners.values())}
        self._spaces: list[Sized] = [*spaces.values(), *hooks.values()]
        self._sizes = [*map(len, self._spaces)]
        # What was left in an attribute under vmap has no memory of its own.
        self._tensors = [
            own for own in self._values if isinstance(own, Tensor) and not is_functorch_wrapped_tensor(own)
        ]
        self._addresses = [*map(Tensor.data_ptr, self._tensors)]

    def _impurity(self, code: CodeType, of_all_modules: dict[int, Namespace]) -> str | None:
        """A module's method reads that module and its parts. Any other function may be given any module."""
        own = [*self._selves.get(code, {}).values()]
        modules = [owner for owner in own if isinstance(owner, nn.Module)]
        parts = [part for module in modules for part in module.modules()]
        spaces = _namespaces([*own, *parts]) | ({} if parts else of_all_modules)
        return impurity(code, self._codes[code], spaces.values())

    def _note(self, frame: FrameType) -> None:
        code, variables = frame.f_code, frame.f_locals
        self._codes[code] = frame.f_globals
        if "self" in variables:
            owner = self._selves.setdefault(code, {})[id(variables["self"])] = variables["self"]
            if isinstance(owner, nn.Module) and "_modules" in vars(owner) and id(owner) not in self._parts:
                self._parts[id(owner)] = code, owner, _count_parts(owner)
        is_comprehension = code.co_name.startswith("<") and code.co_name != "<lambda>"
        for name in () if is_comprehension else code.co_freevars:
            if not is_inert(variables.get(name)):
                self._closed_over[code] = f"uses `{name}`"


def _count_parts(module: nn.Module) -> int:
    return sum(len(space) for part in module.modules() for space in checked.held(part))


def _namespaces(owners: Iterable[Any]) -> dict[int, Namespace]:
    """Their own and their classes', each once."""
    spaces: dict[int, Any] = {}
    for owner in owners:
        spaces |= checked.namespaces(owner)
        if isinstance(owner, nn.Module):
            spaces |= {id(space): space for space in checked.held(owner)}
    return spaces
