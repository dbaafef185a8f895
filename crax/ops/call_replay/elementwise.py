"""Runs many elementwise and indexing steps in one call. IEEE arithmetic gives each of them torch's bits."""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from crax.ops.kernel import Kernel, helper, inline, inside, pasted
from crax.ops.simd import on_stack

KINDS = (torch.float32, torch.float64, torch.int64, torch.bool)
AXES, _BLOCK = 4, 512
MOST_ROWS = 2**10  # beyond which torch is quicker, unless they are long
_SHORT, _LONG = 16, 256  # elements of a row. A short one takes longer to start than to run

Op = IntEnum(
    "Op",
    "copy add sub mul div maximum minimum fmax fmin gt ge eq ne "
    "abs sign where floor shift both number gather",
)
_COPY, _ADD, _SUB, _MUL, _DIV, _MAX, _MIN, _FMAX, _FMIN, *_OTHERS = map(int, Op)
_GT, _GE, _EQ, _NE, _ABS, _SIGN, _WHERE, _FLOOR, _SHIFT, _BOTH, _NUMBER, _GATHER = _OTHERS


class Step(NamedTuple):
    """out = op(*inputs), with the inputs broadcast to `out` and converted to `kind`.

    With an `axis`, the second input is an index, which moves along that axis from each element. `gather`
    reads the first input there. Any other op combines `out` there with the first input, in order.
    """

    op: Op
    kind: torch.dtype
    out: Tensor
    inputs: tuple[Tensor, ...]
    axis: tuple[int, int] = (0, 0)  # its size and its stride

    def table(self) -> np.ndarray | None:
        """Rows for the op and sizes, each tensor's address, kind and strides, and the axis. None if slow."""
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
        if axes and axes[-1][0] < _SHORT and not self.axis[0]:
            axes.sort(key=lambda axis: axis[0])
        if math.prod(axis[0] for axis in axes[:-1]) > MOST_ROWS and axes[-1][0] < _LONG:
            return None
        table = np.zeros((6, 2 + AXES), np.int64)
        table[0] = self.op, min(KINDS.index(self.kind), KINDS.index(torch.long)), *[1] * AXES
        table[1 : 1 + len(tensors), :2] = [(own.data_ptr(), KINDS.index(own.dtype)) for own in tensors]
        table[: 1 + len(tensors), 2 + AXES - len(axes) :] = np.transpose(axes)
        table[5, :2] = self.axis
        return table


def bind(steps: Sequence[Step], tables: Sequence[np.ndarray]) -> Callable[[], None]:
    call = _run.prepare(np.stack(tables))
    call.owners += steps
    return call


@intrinsic
def _pointer(_: Any, address: Any, kind: Any) -> Any:
    result = types.CPointer(kind.instance_type)
    return result(address, kind), lambda context, builder, _, given: builder.inttoptr(
        given[0], context.get_value_type(result)
    )


@pasted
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
def _apply(op: int, to: Any, a: Any, b: Any, c: Any, count: int) -> None:
    """The commonest have loops of their own, which are vectorised."""
    if op == _ADD:
        for i in range(count):
            to[i] = a[i] + b[i]
    elif op == _SUB:
        for i in range(count):
            to[i] = a[i] - b[i]
    elif op == _MUL:
        for i in range(count):
            to[i] = a[i] * b[i]
    elif op == _DIV:
        for i in range(count):
            to[i] = a[i] / b[i]
    elif op == _WHERE:
        for i in range(count):
            x, y = a[i], b[i]
            to[i] = x if c[i] else y
    elif op in (_MAX, _MIN, _FMAX, _FMIN):
        for i in range(count):
            to[i] = _bound(op, a[i], b[i])
    elif op in (_GT, _GE, _EQ, _NE):
        if_above, if_equal, is_negated = op in (_GT, _GE), op != _GT, op == _NE
        for i in range(count):
            to[i] = ((a[i] > b[i]) & if_above | (a[i] == b[i]) & if_equal) != is_negated
    else:
        for i in range(count):
            x = a[i]
            if op == _ABS:
                to[i] = abs(x)
            elif op == _FLOOR:
                to[i] = np.floor(x)
            elif op == _SHIFT:
                to[i] = np.int64(x) >> np.int64(min(np.uint64(np.int64(b[i])), np.uint64(63)))
            elif op == _BOTH:
                to[i] = np.int64(x) & np.int64(b[i])
            elif op == _SIGN:
                to[i] = int(x > 0) - int(x < 0)
            else:
                to[i] = x if x == x else b[i]


@inline
def _bound(op: int, x: float, y: float) -> float:
    is_max, keeps_nan = (op == _MAX) | (op == _FMAX), (op == _MAX) | (op == _MIN)
    return y if (y > x if is_max else y < x) | (y != y if keeps_nan else x != x) else x


@inline
def _start(row: Any, place: Any) -> int:
    return place[0] * row[2] + place[1] * row[3] + place[2] * row[4] + place[3] * row[5]


@pasted
def _block(kind: Any, table: Any, n: int, place: Any, count: int, spare: int) -> Any:
    """Of the input in the n-th row: where it lies, if it needs no converting, or else a copy at `spare`."""
    row, start = table[n], _start(table[n], place)
    if row[1] == table[0, 1] and (row[-1] == 1 or count == 1):
        return _address(kind, row, start)
    if row[0]:
        _read(_pointer(spare, kind), row, start, count)
    return _pointer(spare, kind)


@inline
def _address(kind: Any, row: Any, start: int) -> Any:
    return _pointer(row[0] + start * (8 if row[1] else 4), kind)


@pasted
def _map(kind: Any, table: Any, place: Any, count: int, scratch: int) -> None:
    op, out, result = table[0, 0], table[1], _pointer(scratch, kind)
    a = _block(kind, table, 2, place, count, scratch + 8 * _BLOCK)
    if op != _COPY:
        b = _block(kind, table, 3, place, count, scratch + 16 * _BLOCK)
        c = _block(kind, table, 4, place, count, scratch + 24 * _BLOCK)
        # A loop that wrote over its input would not be run in vectors.
        if out[1] == table[0, 1] and (count == 1 or (out[-1] == 1 and table[2, 0] != out[0])):
            return _apply(op, _address(kind, out, _start(out, place)), a, b, c, count)
        _apply(op, result, a, b, c, count)
    return _write(a if op == _COPY else result, out, _start(out, place), count)


@inline
def _by_index(kind: Any, table: Any, place: Any, count: int) -> None:
    op, size, stride = table[0, 0], table[5, 0], table[5, 1]
    out, source = _pointer(table[1, 0], kind), _pointer(table[2, 0], kind)
    index = _pointer(table[3, 0], np.int64)
    to, at, own = _start(table[1], place), _start(table[2], place), _start(table[3], place)
    steps = table[1, -1], table[2, -1], table[3, -1]
    if op == _GATHER and not steps[2]:
        return _convert(out, to, steps[0], source, at + inside(index[own], size) * stride, steps[1], count)
    for _ in range(count):
        far = inside(index[own], size) * stride
        if op == _GATHER:
            out[to] = source[at + far]
        else:
            x, y = out[to + far], source[at]
            out[to + far] = y if op == _COPY else x + y if op == _ADD else _bound(op, x, y)
        to, at, own = to + steps[0], at + steps[1], own + steps[2]
    return None


@helper
def _step(kind: Any, table: Any, scratch: int) -> None:
    sizes = table[0, 2:]
    for i in range(sizes[0]):
        for j in range(sizes[1]):
            for k in range(sizes[2]):
                for first in range(0, sizes[3], _BLOCK):
                    place, count = (i, j, k, first), min(_BLOCK, sizes[3] - first)
                    if table[5, 0]:
                        _by_index(kind, table, place, count)
                    else:
                        _map(kind, table, place, count, scratch)


@Kernel
def _run(tables: Any) -> None:
    scratch = on_stack(4, 2 * _BLOCK)  # blocks of float64
    for table in tables:
        if table[0, 1] == 0:
            _step(np.float32, table, scratch.ctypes.data)
        elif table[0, 1] == 1:
            _step(np.float64, table, scratch.ctypes.data)
        else:
            _step(np.int64, table, scratch.ctypes.data)
