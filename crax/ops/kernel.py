"""Compiles Numba kernels, and calls them on tensors."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from filelock import FileLock
from numba import types
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function_unary

# Tests turn this off to run the torch definitions, as CUDA does.
ENABLED = True
_ANY_TENSOR = Tensor()

# Numba's cache overlooks edits to a kernel's helpers in other files, so key it by all the sources.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_CACHE = platformdirs.user_cache_path("crax") / "kernels" / hashlib.sha256(_SOURCES).hexdigest()[:16]

_INNER: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# For functions that only kernels call. They skip reference counting, so they may not return an array.
helper: Callable[[Callable[..., Any]], Any] = numba.njit(_nrt=False, **_INNER)
inline: Callable[[Callable[..., Any]], Any] = numba.njit(_nrt=False, forceinline=True, **_INNER)
# For those that do. Pasted into the caller, or a helper would never release the reference that it got.
array_helper: Callable[[Callable[..., Any]], Any] = numba.njit(inline="always", **_INNER)


def has_kernel(tensor: Tensor) -> bool:
    return ENABLED and tensor.is_cpu


class Kernel:
    """A function compiled at its first call.

    It sees a tensor [seeds, ..., n] as an array [seeds, rows, n], and a 1-D tensor as it is.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, numba.config.CACHE_DIR or str(_CACHE)
        self.compiled = numba.njit(cache=True, error_model="numpy", no_cfunc_wrapper=True)(function)
        numba.config.CACHE_DIR = usual
        self.compiled._can_compile = False

    def __call__(self, *arguments: Any) -> None:
        if has_torch_function_unary(_ANY_TENSOR):  # lets `graph.Graph` see the call
            return handle_torch_function(self, (_ANY_TENSOR,), *arguments)
        return self._run(_unwrap(arguments))

    def bind(self, *arguments: Any) -> Callable[[], None]:
        """Runs the kernel, and returns a function that runs it again on the same memory."""
        arrays = _unwrap(arguments)
        self._run(arrays)
        if _holds_copy(arrays):
            return partial(self, *arguments)
        return partial(self.compiled.overloads[tuple(map(_any_strides, arrays))].entry_point, *arrays)

    def _run(self, arrays: tuple[Any, ...]) -> None:
        try:
            self.compiled(*arrays)
        except TypeError:  # not compiled for these types yet
            self._compile(tuple(map(_any_strides, arrays)))
            self.compiled(*arrays)

    def _compile(self, signature: tuple[types.Type, ...]) -> None:
        # Two processes that add to Numba's cache at once can file one's code under the other's signature.
        with FileLock(Path(self.compiled.stats.cache_path) / "lock"):
            self.compiled.disable_compile(False)
            self.compiled.compile(signature)
            self.compiled.disable_compile()


def _unwrap(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(
        [_unwrap(v) if isinstance(v, tuple) else _view(v) if isinstance(v, Tensor) else v for v in values]
    )


def _view(value: Tensor) -> np.ndarray:
    # Weights and buffers come again and again, so each remembers its view.
    address, array = value.__dict__.get("_kernel_view", (None, None))
    if address == value.data_ptr():
        return array
    array = value.numpy(force=True)
    shape = (len(array), -1, array.shape[-1]) if array.ndim > 1 else -1
    if not (value.is_contiguous() or array[:1].flags.c_contiguous):
        # Read-only, so that a kernel which would write to this copy fails to compile.
        array = np.ascontiguousarray(array).reshape(shape)
        array.flags.writeable = False
        return array
    array = array.reshape(shape)
    value.__dict__["_kernel_view"] = value.data_ptr(), array
    return array


def _holds_copy(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_holds_copy, value))
    return isinstance(value, np.ndarray) and not value.flags.writeable


def _any_strides(value: Any) -> types.Type:
    """The type of a value, widened so that one compilation serves whole buffers and their slices."""
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(_any_strides, value)))
    kind = numba.typeof(value)
    return kind.copy(layout="A") if isinstance(kind, types.Array) else kind
