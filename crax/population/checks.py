"""Refuses what would silently go wrong, once each seed's module is stacked into the first one."""

import gc
from collections.abc import Iterator, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from crax.errors import require
from crax.ops.source import is_library, names_in
from crax.population.attributes import attributes, is_same
from crax.population.cells import LSTMCell


def check_stackable(modules: Sequence[nn.Module]) -> None:
    name, registered = type(modules[0]).__name__, {*modules[0].parameters(), *modules[0].buffers()}
    parts = [[*module.modules()] for module in modules]
    known = {part for own in parts for part in own}
    for twins in zip(*parts, strict=True):
        part = twins[0]
        require(
            not isinstance(part, nn.RNNBase | nn.LSTMCell) or type(part) is LSTMCell,
            f"{name} uses nn.{type(part).__name__}, which torch cannot batch over seeds. "
            "Use nn.GRUCell, nn.LSTMCell or nn.RNNCell, or write its step with tensor operations",
        )
        require(
            not _has_gradient_hook(part),
            f"{name} has a hook for gradients, which would never run. "
            "Write a torch.autograd.Function with generate_vmap_rule = True",
        )
        # Such a hook may compute a weight anew for each call, as that of `weight_norm` does.
        for key in () if part._forward_pre_hooks else attributes(part):
            own, *others = ([*_leaves(vars(twin).get(key), known)] for twin in twins)
            require(
                not any(isinstance(x, Tensor) and (x.requires_grad or x in registered) for x in own),
                f"{name} keeps weights in `{key}`, where they would not follow its training. "
                "Use nn.ModuleList or nn.ParameterList, or look them up in `forward`",
            )
            require(
                all(
                    len(own) == len(other) and all(map(is_same, own, other, strict=True)) for other in others
                ),
                f"{name} has a different `{key}` for each seed, so it must be an nn.Buffer",
            )


def _has_gradient_hook(part: nn.Module) -> bool:
    """Under vmap, no tensor says that it requires a gradient, so code that asks first adds no hook."""
    methods = (own for kind in type(part).__mro__ for own in vars(kind).values())
    codes = (
        own.__code__ for own in methods if isinstance(own, FunctionType) and not is_library(own.__globals__)
    )
    return (
        any(own._backward_hooks for own in (part, *part.parameters(recurse=False)))
        or bool(part._backward_pre_hooks)
        or any("register_hook" in names_in(code)[1] for code in codes)
    )


def _leaves(value: Any, known: set[nn.Module]) -> Iterator[Any]:
    """Its tensors, arrays and numbers, but for those of the `known` modules."""
    if isinstance(value, Tensor | np.ndarray | int | float):
        yield value
    elif isinstance(value, nn.Module) and value not in known:
        yield from (*value.parameters(), *value.buffers())
    elif isinstance(value, SimpleNamespace):
        yield from _leaves(vars(value), known)
    elif isinstance(value, FunctionType) and not is_library(value.__globals__):
        held = gc.get_referents(*value.__closure__ or ())  # what a lambda has closed over
        yield from _leaves([own for own in held if isinstance(own, Tensor | nn.Module)], known)
    elif isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part, known)
