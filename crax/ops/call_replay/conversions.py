"""Tells a recorder when a tensor becomes a number. `torch.tensor([x])` hides that from dispatch modes."""

import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import partialmethod
from typing import Any

from torch import Tensor
from torch._C import TensorBase

from crax.ops.kernel import RECORDER

READS = "reads a value out of a tensor"
_METHODS = ("__float__", "__int__", "__index__", "__bool__", "__complex__")
_lock, _users = threading.Lock(), 0  # of all threads, as they share the class


@contextmanager
def watching_conversions() -> Generator[None]:
    _add_users(1)
    try:
        yield
    finally:
        _add_users(-1)


def _add_users(count: int) -> None:
    global _users
    with _lock:
        _users += count
        for name in _METHODS:
            if _users:
                setattr(Tensor, name, partialmethod(_convert, getattr(TensorBase, name)))
            else:
                delattr(Tensor, name)


def _convert(tensor: Tensor, conversion: Callable[[Tensor], Any]) -> Any:
    if recorder := RECORDER.get():
        recorder.refuse(READS)
    return conversion(tensor)
