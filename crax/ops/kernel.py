"""Compiles Numba kernels, and calls them on tensors."""

import math
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import numba
import numpy as np
import torch
from numba import types
from torch import Tensor

from crax.errors import require
from crax.ops import checked
from crax.ops.cache import cached
from crax.ops.native import NativeCall, native_call

RECORDER: ContextVar[Any] = ContextVar("recorder", default=None)  # while call replay watches a call

_INNER: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# For functions that only kernels call. They skip reference counting, so they may not return an array.
helper: Callable[[Callable[..., Any]], Any] = numba.njit(_nrt=False, **_INNER)
inline: Callable[[Callable[..., Any]], Any] = numba.njit(_nrt=False, forceinline=True, **_INNER)
# Pasted into the caller before it is compiled. For those that do return an array, which a helper would never
# release, and for layers over large helpers, which each compiled layer would optimise again.
pasted: Callable[[Callable[..., Any]], Any] = numba.njit(inline="always", **_INNER)


class Definitions(checked.Checked):
    """The torch definitions that a file's kernels stand in for. Once edited, they run instead."""

    def __call__(self) -> bool:
        if checked.ENABLED and not self.is_listed():
            names = ", ".join(next(iter(self.entries()))[1:])
            warnings.warn(f"{names}: the torch code was changed, so it runs, and no kernel", stacklevel=1)
            return False
        return checked.ENABLED


def fits(dtype: torch.dtype, shape: Sequence[int], *tensors: Tensor) -> bool:
    """Whether a kernel can take these. All else is left to the definition, to compute or to refuse."""
    for tensor in tensors:
        if tensor.dtype is not dtype or tensor.shape != shape or not tensor.is_cpu:
            return False
    return 0 not in shape


@inline
def inside(index: int, size: int) -> int:
    """For an index that a kernel reads from a tensor."""
    if np.uint64(index) >= np.uint64(size):
        raise IndexError("an index is out of range")
    return index


@helper
def all_inside(index: Any, size: int) -> None:
    """For a contiguous matrix of them. The loop has no branch, so that it is vectorised."""
    signs = 0
    for value in index.flat:
        signs |= value | size - 1 - value
    if signs < 0:
        raise IndexError("an index is out of range")


def check_inside(index: Tensor, size: int) -> None:
    """The same for a definition, without waiting for a GPU."""
    torch._assert_async(((index >= 0) & (index < size)).all(), "an index is out of range")


def check_first_order() -> None:
    """For a backward pass, whose own gradient would silently be zero."""
    require(not torch.is_grad_enabled(), "kernels have no second derivatives. Set fast_paths=false")


class Kernel:
    """A function compiled at its first call.

    It sees a tensor [seeds, ..., n] as an array [seeds, rows, n], and a 1-D tensor as it is.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.compiled = cached(numba.njit(error_model="numpy", no_cfunc_wrapper=True)(function))
        self.compiled._can_compile = False

    def __call__(self, *arguments: Any) -> None:
        if recorder := RECORDER.get():
            return recorder.kernel(self, arguments)
        return self._call(arguments)

    def _call(self, arguments: tuple[Any, ...]) -> None:
        self._run(_unwrap(arguments))

    def __deepcopy__(self, _: Any) -> Kernel:
        return self

    def bind(self, *arguments: Any) -> Callable[[], None]:
        """Runs the kernel, and returns a function that runs it again on the same memory."""
        arrays = _unwrap(arguments)
        self._run(arrays)
        if _holds_copy(arrays):
            return partial(self, *arguments)
        return self.prepare(*arrays)

    def prepare(self, *arrays: Any) -> NativeCall:
        """A function that runs the kernel on these arrays."""
        signature = tuple(map(_any_strides, arrays))
        if signature not in self.compiled.overloads:
            self._compile(signature)
        return native_call(self.compiled.overloads[signature], arrays)

    def _run(self, arrays: tuple[Any, ...]) -> None:
        try:
            self.compiled(*arrays)
        except TypeError:  # not compiled for these types yet
            self._compile(tuple(map(_any_strides, arrays)))
            self.compiled(*arrays)

    def _compile(self, signature: tuple[types.Type, ...]) -> None:
        self.compiled.disable_compile(False)
        try:
            self.compiled.compile(signature)
        finally:
            self.compiled._can_compile = False


class Callback(Kernel):
    """Plain Python, which call replay runs every time. Its results go into tensors that it is given."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function

    @torch.no_grad()  # as in a replay
    def _call(self, arguments: tuple[Any, ...]) -> None:
        self.function(*arguments)

    def bind(self, *arguments: Any) -> Callable[[], None]:
        self._call(arguments)
        return partial(self.function, *arguments)


def _unwrap(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(
        [_unwrap(v) if isinstance(v, tuple) else _view(v) if isinstance(v, Tensor) else v for v in values]
    )


def _view(value: Tensor) -> np.ndarray:
    # Weights and buffers come again and again, so each remembers its view.
    kept = value.__dict__.get("_kernel_view")
    if kept and kept[0] == value.data_ptr() and kept[1] == value.shape:
        return kept[2]
    array = value.numpy(force=True)
    sizes = array.shape
    shape = (sizes[0], math.prod(sizes[1:-1]), sizes[-1]) if len(sizes) > 1 else -1
    if not (array.flags.c_contiguous or array[:1].flags.c_contiguous):
        # Read-only, so that a kernel which would write to this copy fails to compile.
        array = np.ascontiguousarray(array).reshape(shape)
        array.flags.writeable = False
        return array
    if len(sizes) not in (1, 3):
        array = array.reshape(shape)
    value.__dict__["_kernel_view"] = value.data_ptr(), sizes, array
    return array


def _holds_copy(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_holds_copy, value))
    return isinstance(value, np.ndarray) and not value.flags.writeable


def _any_strides(value: Any) -> types.Type:
    """The type of a value, widened so that one compilation serves whole buffers and their slices."""
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(_any_strides, value)))
    if isinstance(value, np.ndarray):
        return _array_type(value.dtype, value.ndim, value.flags.writeable)
    return numba.typeof(value)


@cache
def _array_type(dtype: np.dtype, ndim: int, is_writable: bool) -> types.Array:
    return types.Array(numba.from_dtype(dtype), ndim, "A", readonly=not is_writable)
