"""When a fast path may stand in for plain code: only while that is the code that tests compared it with."""

from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from contextvars import Context
from pathlib import Path
from typing import Any

from torch import nn
from torch.nn.modules import module as torch_module

from crax.ops.source import Namespace, Source

LISTING = Path(__file__).with_name("checked.txt")
LISTED = set(LISTING.read_text().splitlines())
ENABLED = True

Entry = tuple[Any, ...]  # an object, a class or a module's globals, and then names in it
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


@contextmanager
def fast_paths(enabled: bool) -> Generator[None]:
    """With False, everything inside runs its plain torch code, with no kernel or call replay."""
    global ENABLED
    before, ENABLED = ENABLED, ENABLED and enabled
    try:
        yield
    finally:
        ENABLED = before


class Checked:
    """The code behind some entries. An edit, an override, a patch or a hook makes it other code."""

    def __init__(self, entries: Callable[[], Iterable[Entry]]) -> None:
        self.entries = entries
        self.source: Source | None = None  # a new one whenever a name that the code reads has changed

    def __call__(self) -> bool:
        """Whether a fast path may stand in for it now."""
        return ENABLED and self.is_listed()

    def is_listed(self) -> bool:
        if self.source is None or not self.source.is_current():
            Context().run(self.read_source)  # unseen by call replay, as it is no part of the work
        return self._listed and not any(self._hooks)

    def read_source(self) -> None:
        self._hooks: list[dict[int, Any]] = []
        source = Source()
        self._add(source, self.entries())
        for other in source.reached:  # it grows meanwhile
            if isinstance(other, Checked):
                self._add(source, other.entries())
        self.source, self._listed = source, source.lines <= LISTED

    def _add(self, source: Source, entries: Iterable[Entry]) -> None:
        for owner, *names in entries:
            if isinstance(owner, dict):
                for name in names:
                    source.add_global(owner, name)
                continue
            is_called = "forward" in names
            for part in owner.modules() if is_called and isinstance(owner, nn.Module) else [owner]:
                source.add_attributes([*namespaces(part).values()], [*names, *["__call__"] * is_called])
                if isinstance(part, nn.Module):
                    self._watch(source, part, is_called)

    def _watch(self, source: Source, module: nn.Module, is_called: bool) -> None:
        for space in held(module):
            for name in space:
                source.watch(space, name)
        if is_called:
            self._hooks += hooks([module])

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of a module looks at its own code."""
        return type(self), (self.entries,)


def hooks(owners: Iterable[Any]) -> list[dict[int, Any]]:
    """Where torch keeps those that would run around these modules."""
    own = [getattr(owner, name) for owner in owners if isinstance(owner, nn.Module) for name in _HOOKS]
    return own + [getattr(torch_module, f"_global{name}") for name in _HOOKS]


def namespaces(owner: Any) -> dict[int, Namespace]:
    """Where its attributes are looked up, in order, each under a number that stays its own."""
    if isinstance(owner, type):
        return {id(owner): vars(owner)}
    own = getattr(owner, "__dict__", {})
    kinds = (kind for kind in type(owner).__mro__ if kind not in nn.Module.__mro__)
    return {id(own): own} | {id(kind): vars(kind) for kind in kinds}


def held(module: nn.Module) -> tuple[Namespace, ...]:
    """Where torch keeps the rest of a module's attributes."""
    return module._parameters, module._buffers, module._modules
