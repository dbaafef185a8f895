"""Shows a watcher the frame of each function that runs in its thread, unless that is a library's."""

import sys
import threading
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path
from sys import monitoring
from traceback import walk_stack
from types import CodeType, FrameType

from crax.ops.source import Namespace, is_library

type Watcher = Callable[[FrameType], None]

_EVENTS = monitoring.events.PY_START, monitoring.events.PY_RESUME
# Python sets the first three numbers aside for debuggers, coverage and profilers.
_TOOL = next(n for n in (4, 3, 5) if not monitoring.get_tool(n))
_WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_watchers: list[Watcher] = []  # of all threads, as events are on for all of them or for none
_lock = threading.Lock()


@contextmanager
def watched_by(watcher: Watcher) -> Generator[None]:
    with _lock:
        _watchers.append(watcher)
        monitoring.set_events(_TOOL, sum(_EVENTS))
    try:
        with _WATCHER.set(watcher):
            yield
    finally:
        with _lock:
            _watchers.remove(watcher)
            monitoring.set_events(_TOOL, sum(_EVENTS) if _watchers else 0)


def unwatched() -> AbstractContextManager[object]:
    return _WATCHER.set(None)


def running_code() -> str:
    """The innermost function on the stack that a watcher would be shown."""
    frames = (frame for frame, _ in walk_stack(sys._getframe()) if not _is_exempt(frame.f_globals))
    return name_of(next(frames).f_code)


def name_of(code: CodeType) -> str:
    return f"{code.co_qualname} in {Path(code.co_filename).name}"


def _started(*_: object) -> object:
    frame = sys._getframe(1)
    if _is_exempt(frame.f_globals):
        return monitoring.DISABLE
    if watcher := _WATCHER.get():
        watcher(frame)
    return None


def _is_exempt(module: Namespace) -> bool:
    """Libraries, the watching itself, and the constructors that Python writes for named tuples."""
    is_constructor = module.get("__name__", "").startswith("namedtuple_")
    return is_library(module) or module.get("__package__") == __package__ or is_constructor


monitoring.use_tool_id(_TOOL, "crax")
for _event in _EVENTS:
    monitoring.register_callback(_TOOL, _event, _started)
