"""Runs many small elementwise steps in one call. Each is exact in IEEE arithmetic, so it has torch's bits."""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from crax.ops.kernel import Kernel, helper, inline

KINDS = (torch.float32, torch.float64, torch.int64, torch.bool)
AXES, _BLOCK = 4, 512
MOST_ELEMENTS, MOST_ROWS = 2**13, 128  # beyond these, torch is quicker

Op = IntEnum(
    "Op", "copy add sub mul div maximum minimum fmax fmin gt ge eq ne abs sign where floor shift both"
)
_COPY, _ADD, _SUB, _MUL, _DIV, _MAX, _MIN, _FMAX, _FMIN, *_OTHERS = map(int, Op)
_GT, _GE, _EQ, _NE, _ABS, _SIGN, _WHERE, _FLOOR, _SHIFT, _BOTH = _OTHERS


class Step(NamedTuple):
    """out = op(*inputs), with the inputs broadcast to `out` and converted to `kind`."""

    op: Op
    kind: torch.dtype
    out: Tensor
    inputs: tuple[Tensor, ...]

    def table(self) -> np.ndarray | None:
        """A row for the op and the sizes, and then each tensor's address, kind and strides, if small."""
        tensors = [self.out, *(own.expand_as(self.out) for own in self.inputs)]
        axes: list[list[int]] = []  # the size and the strides of each, from the outermost
        for axis in sorted(range(self.out.ndim), key=self.out.stride, reverse=True):
            size, strides = self.out.shape[axis], [own.stride(axis) for own in tensors]
            if axes and axes[-1][1:] == [size * stride for stride in strides]:
                size *= axes.pop()[0]
            if size != 1:
                axes.append([size, *strides])
        if not {self.kind, *(own.dtype for own in tensors)} <= {*KINDS} or len(axes) > AXES:
            return None
        if self.out.numel() > MOST_ELEMENTS or math.prod(axis[0] for axis in axes[:-1]) > MOST_ROWS:
            return None
        table = np.zeros((5, 2 + AXES), np.int64)
        table[0] = self.op, KINDS.index(self.kind), *[1] * AXES
        table[1 : 1 + len(tensors), :2] = [(own.data_ptr(), KINDS.index(own.dtype)) for own in tensors]
        table[: 1 + len(tensors), 2 + AXES - len(axes) :] = np.transpose(axes)
        return table


def bind(steps: Sequence[Step], tables: Sequence[np.ndarray]) -> Callable[[], None]:
    call = _run.prepare(np.stack(tables))
    call.steps = steps  # type: ignore[attr-defined]  # which own the memory
    return call


@intrinsic
def _pointer(_: Any, address: Any, kind: Any) -> Any:
    result = types.CPointer(kind.instance_type)
    return result(address, kind), lambda context, builder, _, given: builder.inttoptr(
        given[0], context.get_value_type(result)
    )


@inline
def _convert(to: Any, at: int, step: int, source: Any, start: int, stride: int, count: int) -> None:
    if step == 1 and stride == 1:  # apart, so that it is vectorised
        for i in range(count):
            to[at + i] = source[start + i]
    elif step == 1 and stride == 0:
        value = source[start]
        for i in range(count):
            to[at + i] = value
    else:
        for i in range(count):
            to[at + i * step] = source[start + i * stride]


@helper
def _read(to: Any, row: Any, start: int, count: int) -> None:
    address, kind, stride = row[0], row[1], row[-1]
    if kind == 0:
        _convert(to, 0, 1, _pointer(address, np.float32), start, stride, count)
    elif kind == 1:
        _convert(to, 0, 1, _pointer(address, np.float64), start, stride, count)
    elif kind == 2:
        _convert(to, 0, 1, _pointer(address, np.int64), start, stride, count)
    else:
        _convert(to, 0, 1, _pointer(address, np.uint8), start, stride, count)


@helper
def _write(source: Any, row: Any, start: int, count: int) -> None:
    address, kind, stride = row[0], row[1], row[-1]
    if kind == 0:
        _convert(_pointer(address, np.float32), start, stride, source, 0, 1, count)
    elif kind == 1:
        _convert(_pointer(address, np.float64), start, stride, source, 0, 1, count)
    elif kind == 2:
        _convert(_pointer(address, np.int64), start, stride, source, 0, 1, count)
    else:
        for i in range(count):
            _pointer(address, np.uint8)[start + i * stride] = source[i] != 0


@helper
def _apply(op: int, a: Any, b: Any, c: Any, count: int) -> None:
    """Into `a`. The commonest have loops of their own, which are vectorised."""
    if op == _ADD:
        for i in range(count):
            a[i] += b[i]
    elif op == _SUB:
        for i in range(count):
            a[i] -= b[i]
    elif op == _MUL:
        for i in range(count):
            a[i] *= b[i]
    elif op == _DIV:
        for i in range(count):
            a[i] /= b[i]
    elif op == _WHERE:
        for i in range(count):
            a[i] = a[i] if c[i] else b[i]
    elif op in (_MAX, _MIN, _FMAX, _FMIN):
        is_max, keeps_nan = op in (_MAX, _FMAX), op in (_MAX, _MIN)
        for i in range(count):
            x, y = a[i], b[i]
            a[i] = y if (y > x if is_max else y < x) | (y != y if keeps_nan else x != x) else x
    elif op != _COPY:
        for i in range(count):
            x, y = a[i], b[i]
            if op == _ABS:
                a[i] = abs(x)
            elif op == _FLOOR:
                a[i] = np.floor(x)
            elif op == _SHIFT:
                a[i] = np.int64(x) >> np.int64(min(np.uint64(np.int64(y)), np.uint64(63)))
            elif op == _BOTH:
                a[i] = np.int64(x) & np.int64(y)
            elif op == _SIGN:
                a[i] = int(x > 0) - int(x < 0)
            else:
                a[i] = x > y if op == _GT else x >= y if op == _GE else (x == y) == (op == _EQ)


@helper
def _step(table: Any, a: Any, b: Any, c: Any) -> None:
    sizes = table[0, 2:]
    for i in range(sizes[0]):
        for j in range(sizes[1]):
            for k in range(sizes[2]):
                for first in range(0, sizes[3], _BLOCK):
                    count = min(_BLOCK, sizes[3] - first)
                    for n in (2, 3, 4, 1):
                        row = table[n]
                        start = i * row[2] + j * row[3] + k * row[4] + first * row[5]
                        if n == 1:
                            _apply(table[0, 0], a, b, c, count)
                            _write(a, row, start, count)
                        elif row[0]:
                            _read(a if n == 2 else b if n == 3 else c, row, start, count)


@inline
def _step_in(kind: Any, table: Any, at: int) -> None:
    _step(table, _pointer(at, kind), _pointer(at + 8 * _BLOCK, kind), _pointer(at + 16 * _BLOCK, kind))


@Kernel
def _run(tables: Any) -> None:
    scratch = np.empty(3 * _BLOCK)
    for table in tables:
        if table[0, 1] == 0:
            _step_in(np.float32, table, scratch.ctypes.data)
        elif table[0, 1] == 1:
            _step_in(np.float64, table, scratch.ctypes.data)
        else:
            _step_in(np.int64, table, scratch.ctypes.data)
    scratch[0] = 0  # keeps it alive until here
