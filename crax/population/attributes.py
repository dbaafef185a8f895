"""Numbers and tensors that a module keeps in plain attributes, such as a count of its calls."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch._C._functorch import is_functorch_wrapped_tensor

_TORCHS = {*vars(nn.Module())}


def attributes(module: nn.Module) -> list[str]:
    """The names of those that torch does not give to every module."""
    return [name for name in vars(module) if name not in _TORCHS]


def is_same(one: Any, other: Any) -> bool:
    """For tensors, arrays and numbers. NaN is the same as NaN."""
    if isinstance(one, Tensor) and isinstance(other, Tensor):
        one, other = one.to_dense(), other.to_dense()
        return one.shape == other.shape and bool(((one == other) | (one.isnan() & other.isnan())).all())
    is_alike = type(one) is type(other)
    return is_alike and np.array_equal(one, other, equal_nan=np.asarray(one).dtype.kind == "f")


def plain_values(module: nn.Module) -> dict[str, Any]:
    """Copies, by their paths. A tensor that was left behind under vmap cannot be read, so it is no state."""
    values: dict[str, Any] = {}
    for path, part in module.named_modules():
        for name in attributes(part):
            value = vars(part)[name]
            if isinstance(value, Tensor) and not (is_functorch_wrapped_tensor(value) or value.requires_grad):
                values[f"{path}.{name}"] = value.clone()
            elif isinstance(value, int | float):
                values[f"{path}.{name}"] = value
    return values


def put_back(module: nn.Module, values: dict[str, Any]) -> None:
    """Leaves alone those that are right, as a new object would have an update recorded again."""
    now = plain_values(module)
    for key, value in values.items():
        if not is_same(value, now.get(key)):
            path, _, name = key.rpartition(".")
            setattr(module.get_submodule(path), name, value)


def as_state(values: dict[str, Any], seeds: int) -> dict[str, Tensor]:
    """For a `state_dict`: each [seeds, ...], and all seeds alike."""
    state = {}
    for key, value in values.items():
        is_tensor = isinstance(value, Tensor)
        tensor = value if is_tensor else torch.tensor(np.array(value))  # a float keeps all its digits
        state[f"{'tensor' if is_tensor else 'number'}.{key}"] = tensor.expand(seeds, *tensor.shape)
    return state


def from_state(state: dict[str, Tensor]) -> dict[str, Any]:
    return {
        key.partition(".")[2]: value[0].item() if key.startswith("number.") else value[0].clone()
        for key, value in state.items()
    }
