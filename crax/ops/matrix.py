"""One seed's matrix arithmetic, for use inside kernels.

BLAS repacks its operands at every call, which at eight rows costs as much as the product.
"""

from typing import Any

import numpy as np

from crax.ops.kernel import all_inside, array_helper, helper, inline, inside
from crax.ops.simd import TILE, WIDTH, load, prefetch, store, total, transpose_tile

Matrix = Any  # a 2-D array; but for the left factor of a product, its rows must be contiguous
Four = tuple[Any, Any, Any, Any]  # vectors side by side in a row
_LEAST_RUN = 16  # of consecutive indices, from which a product is quicker than look-ups
_DEPTH = 64  # rows of the right factor that stay in the first-level cache together


@helper
def product(c: Matrix, a: Matrix, b: Matrix, start: Matrix) -> None:
    """c = start + a @ b. `start` is c itself, or one row for all, which spares a pass over cold memory."""
    # Stepped slices all have one type, so the loop is compiled once.
    first, height = start[::1, ::1], len(c)
    # One or two rows that are left over would waste most of a block of four.
    if height % 4 < 3 and c.shape[1] % (4 * WIDTH) == 0:
        height -= height % 4
    for k in range(0, len(b), _DEPTH):
        factors = a[::1, k : k + _DEPTH : 1], b[k : k + _DEPTH : 1, ::1]
        _product(c[:height:1, ::1], *factors, first)
        if height < len(c):
            _rows_of_product(c[::1, ::1], *factors, first, height)
        first = c[::1, ::1]


@helper
def _product(c: Matrix, a: Matrix, b: Matrix, start: Matrix) -> None:
    last, own = len(c) - 1, len(start) > 1
    for j in range(0, c.shape[1], WIDTH):
        for i0 in range(0, len(c), 4):
            # Past the end, the last row is computed again and stored again.
            i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
            a0, a1, a2, a3 = a[i0], a[i1], a[i2], a[i3]
            c0, c1 = load(start, i0 * own, j), load(start, i1 * own, j)
            c2, c3 = load(start, i2 * own, j), load(start, i3 * own, j)
            for k in range(len(b)):
                row = load(b, k, j)
                prefetch(b, k, j + WIDTH)
                c0, c1, c2, c3 = c0 + a0[k] * row, c1 + a1[k] * row, c2 + a2[k] * row, c3 + a3[k] * row
            store(c, i0, j, c0)
            store(c, i1, j, c1)
            store(c, i2, j, c2)
            store(c, i3, j, c3)


@helper
def _rows_of_product(c: Matrix, a: Matrix, b: Matrix, start: Matrix, top: int) -> None:
    for j in range(0, c.shape[1], 4 * WIDTH):
        to, source = c[:, j : j + 4 * WIDTH], b[:, j : j + 4 * WIDTH]
        for i in range(top, len(c)):
            running = _four(start[:, j:], i * (len(start) > 1))
            for k in range(len(b)):
                running = _add_four(running, a[i, k], _four(source, k))
            _store_four(to, i, running)


@helper
def dots(c: Matrix, a: Matrix, b: Matrix, start: Matrix) -> None:
    """c = start[0] + a @ b.T, for a c too narrow to fill a vector."""
    for i in range(len(c)):
        for n in range(len(b)):
            c[i, n] = start[0, n] + dot(a, i, b, n)


@helper
def looked_up_dots(c: Matrix, a: Matrix, index: Matrix, b: Matrix) -> None:
    """c[i, k] = a[i] · b[index[i, k]], for each row of a."""
    for i in range(len(a)):
        for k in range(index.shape[1]):
            c[i, k] = dot(a, i, b, inside(index[i, k], len(b)))


@inline
def dot(a: Matrix, i: int, b: Matrix, n: int) -> Any:
    running = load(a, i, 0) * load(b, n, 0)
    for j in range(WIDTH, a.shape[1], WIDTH):
        running += load(a, i, j) * load(b, n, j)
    return total(running)


@helper
def add_lookup(c: Matrix, index: Matrix, value: Matrix, b: Matrix) -> None:
    """c += a @ b, where row i of a holds value[i] in the columns index[i]."""
    all_inside(index[: len(c)], len(b))
    split = _dense_from(index[: len(c)])
    # Four vectors of a row at a time stay in registers, while the rows of b are added to them.
    whole = c.shape[1] - c.shape[1] % (4 * WIDTH)
    for j in range(0, whole, 4 * WIDTH):
        to, source = c[:, j : j + 4 * WIDTH], b[:, j : j + 4 * WIDTH]
        for i in range(len(c)):
            running = _four(to, i)
            for k in range(split):
                if value[i, k] != 0:
                    running = _add_four(running, value[i, k], _four(source, index[i, k]))
            _store_four(to, i, running)
    for i in range(len(c) * (whole < c.shape[1])):
        for k in range(split):
            if value[i, k] != 0:
                _add_row(c[:, whole:], i, value[i, k], b[:, whole:], index[i, k])
    if split < index.shape[1]:
        product(c, value[: len(c), split:], b[index[0, split] : index[0, -1] + 1], c)


@helper
def add_scatter(c: Matrix, index: Matrix, value: Matrix, b: Matrix) -> None:
    """c += a.T @ b, for the same sparse a."""
    split = _dense_from(index[: len(b)])
    for i in range(len(b)):
        for k in range(split):
            if value[i, k] != 0:
                _add_row(c, inside(index[i, k], len(c)), value[i, k], b, i)
    if split < index.shape[1]:
        block = c[inside(index[0, split], len(c)) : inside(index[0, -1], len(c)) + 1]
        product(block, value[: len(b), split:].T, b, block)


@inline
def _dense_from(index: Matrix) -> int:
    """The column from which all rows hold the same long run of indices, as real numbers and masks do."""
    entries = index.shape[1]
    if entries < _LEAST_RUN or not len(index):
        return entries
    split, shift = entries - 1, index[0, -1] - (entries - 1)
    while split and index[0, split - 1] == split - 1 + shift:
        split -= 1
    differs = 0
    for i in range(1, len(index)):
        for k in range(split, entries):
            differs |= index[i, k] - k - shift
    return entries if differs or entries - split < _LEAST_RUN else split


@inline
def _four(a: Matrix, i: int) -> Four:
    return load(a, i, 0), load(a, i, WIDTH), load(a, i, 2 * WIDTH), load(a, i, 3 * WIDTH)


@inline
def _add_four(c: Four, scale: float, b: Four) -> Four:
    return c[0] + scale * b[0], c[1] + scale * b[1], c[2] + scale * b[2], c[3] + scale * b[3]


@inline
def _store_four(c: Matrix, i: int, four: Four) -> None:
    store(c, i, 0, four[0])
    store(c, i, WIDTH, four[1])
    store(c, i, 2 * WIDTH, four[2])
    store(c, i, 3 * WIDTH, four[3])


@inline
def _add_row(c: Matrix, i: int, scale: float, b: Matrix, k: int) -> None:
    for j in range(0, c.shape[1], WIDTH):
        store(c, i, j, load(c, i, j) + scale * load(b, k, j))


@helper
def add_column_sums(c: Matrix, b: Matrix) -> None:
    """c[0] += b.sum(0)"""
    for j in range(0, c.shape[1], WIDTH):
        running = load(c, 0, j)
        for i in range(len(b)):
            running += load(b, i, j)
        store(c, 0, j, running)


@helper
def repeat_row(c: Matrix, b: Matrix) -> None:
    """c[:] = b[0]"""
    for j in range(0, c.shape[1], WIDTH):
        row = load(b, 0, j)
        for i in range(len(c)):
            store(c, i, j, row)


@array_helper
def padded(height: int, width: int) -> Matrix:
    """Zeros in rows of whole vectors, which a product reads more quickly as its right factor."""
    return np.zeros((height, _stride(width)), np.float32)


@array_helper
def staggered(height: int, width: int) -> Matrix:
    """Room for a factor, with its rows as far apart as those of `padded`."""
    return np.empty((height, _stride(width)), np.float32)[:, :width]


@inline
def _stride(width: int) -> int:
    """An odd number of vectors. Rows that lie a power of two apart would evict each other from the cache."""
    return (-(-width // WIDTH) | 1) * WIDTH


@array_helper
def zeroed(c: Matrix) -> Matrix:
    c[:] = 0
    return c


@helper
def transpose(c: Matrix, b: Matrix) -> None:
    """c[:] = b.T, leaving any further columns of c as they are."""
    height, width = b.shape
    low, right = height - height % TILE, width - width % TILE
    for i in range(0, right, TILE):
        for j in range(0, low, TILE):
            transpose_tile(c, b, i, j)
    for i in range(width):
        for j in range(low if i < right else 0, height):
            c[i, j] = b[j, i]
