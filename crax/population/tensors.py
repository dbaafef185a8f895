"""Tuples and lists of tensors, nested to any depth."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from itertools import count
from typing import Any

from torch import Tensor, nn

from crax.population.attributes import plain_values, put_back
from crax.population.stack import Stack


def map_tensors[Nested](function: Callable[..., Any], first: Nested, *others: Any) -> Nested:
    """Applies a function to the tensors in the same place in each argument."""
    if isinstance(first, Tensor):
        return function(first, *others)
    parts = [map_tensors(function, *group) for group in zip(first, *others, strict=True)]  # type: ignore[call-overload]
    kind: Any = type(first)
    return getattr(kind, "_make", kind)(parts)


def register(module: nn.Module, name: str, tensors: Any) -> None:
    """Puts the tensors in the module's `state_dict`, and so in its checkpoints."""
    numbers = count()
    map_tensors(lambda tensor: module.register_buffer(f"{name}_{next(numbers)}", tensor), tensors)


@contextmanager
def unchanged(module: nn.Module) -> Generator[None]:
    """In eval mode, and with its state put back afterwards. A user's module may keep statistics."""
    saved, training = [buffer.clone() for buffer in module.buffers()], module.training
    plain = {part: plain_values(part.module) for part in module.modules() if isinstance(part, Stack)}
    module.eval()
    yield
    for stack, values in plain.items():
        put_back(stack.module, values)
    for buffer, before in zip(module.buffers(), saved, strict=True):
        buffer.copy_(before)
    module.train(training)
