"""One seed's matrix arithmetic, for use inside kernels.

BLAS repacks its operands at every call, which at eight rows costs as much as the product.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from crax.ops.kernel import all_inside, helper, inline, inside, pasted
from crax.ops.simd import (
    DEPTH,
    LONG,
    STACK,
    TILE,
    WIDTH,
    load,
    load_long,
    load_whole,
    on_heap,
    on_stack,
    prefetch,
    store,
    total,
    transpose_tile,
)

Matrix = Any  # a 2-D array; but for the left factor of a product, its rows must be contiguous
_LEAST_RUN = 16  # of consecutive indices, from which a product is quicker than look-ups
_TALL = 32  # rows of a result, from which it pays to copy the right factor
_SHALLOW = 8  # with fewer rows there, a block of the result takes longer to set up than to compute
_HEIGHT, _LEAST_HEIGHT = WIDTH // 4, 4  # of a block, whose sums fill half of the registers
_SPARSE_COST = 1.4 * WIDTH / 16  # of an entry in `sparse_product`, over its cost in `product`


@helper
def product(c: Matrix, a: Matrix, b: Matrix, start: Matrix) -> None:
    """c = start + a @ b. `start` is c itself, or one row for all, which spares a pass over cold memory."""
    # Stepped slices all have one type, so the loop is compiled once.
    first = start[::1, ::1]
    height = 0 if len(b) < _SHALLOW and c.shape[1] % LONG == 0 else len(c) - len(c) % _LEAST_HEIGHT
    for k in range(0, len(b), DEPTH):
        factors = a[::1, k : k + DEPTH : 1], b[k : k + DEPTH : 1, ::1]
        if height:
            _product(c[:height:1, ::1], *factors, first)
        if height < len(c):
            _rows_of_product(c[::1, ::1], *factors, first, height)
        first = c[::1, ::1]


@helper
def _product(c: Matrix, a: Matrix, b: Matrix, start: Matrix) -> None:
    """In blocks of rows. The loops over them have a fixed length, so that `sums` becomes registers."""
    own, packed, sums = len(start) > 1, on_stack(DEPTH, WIDTH), on_stack(_HEIGHT, WIDTH)
    for j in range(0, c.shape[1], WIDTH):
        panel = b[::1, j::1]
        # Side by side, its vectors are whole and aligned, and do not evict each other from the cache.
        if len(c) >= _TALL or j + WIDTH > b.shape[1]:
            for k in range(len(b)):
                prefetch(b, k, j + WIDTH)
                store(packed, k, 0, load(b, k, j))
            panel = packed[::1, ::1]
        for i in range(0, len(c), _HEIGHT):
            count = _HEIGHT if i + _HEIGHT <= len(c) else _LEAST_HEIGHT
            for n in range(_HEIGHT):
                store(sums, n, 0, load(start, (i + n % count) * own, j))
            for k in range(len(b)):
                row = load_whole(panel, k, 0)
                prefetch(panel, k, WIDTH)
                for n in range(_HEIGHT):
                    if n < count:
                        store(sums, n, 0, load(sums, n, 0) + a[np.uint64(i + n), k] * row)
            for n in range(_HEIGHT):
                if n < count:
                    store(c, i + n, j, load(sums, n, 0))


@helper
def _rows_of_product(c: Matrix, a: Matrix, b: Matrix, start: Matrix, top: int) -> None:
    for j in range(0, c.shape[1], LONG):
        for i in range(top, len(c)):
            running = load_long(start, i * (len(start) > 1), j)
            for k in range(len(b)):
                running += a[np.uint64(i), k] * load_long(b, k, j)
            store(c, i, j, running)


@helper
def sparse_product(c: Matrix, a: Matrix, bits: Matrix, b: Matrix, start: Matrix) -> None:
    """`product` that skips the zeros of a. Bit n of bits[k, i] is set where a[i, LONG · k + n] is not 0."""
    for k in range(0, len(b), LONG):
        for j in range(0, c.shape[1], LONG):
            for i in range(len(c)):
                left, row = bits[k // LONG, i], a[np.uint64(i)]
                running = load_long(c, i, j) if k else load_long(start, i * (len(start) > 1), j)
                while left:
                    n = k + trailing_zeros(left)
                    running += row[np.uint64(n)] * load_long(b, n, j)
                    left &= left - 1
                store(c, i, j, running)


@pasted
def blank_bits(height: int, width: int) -> Matrix:
    """For a left factor of `sparse_product`, in whole squares."""
    return np.zeros((-(-width // LONG), -(-height // LONG) * LONG), np.int64)


@helper
def transpose_bits(to: Matrix, bits: Matrix) -> None:
    """Gives `to` the bits of a.T, from those of a."""
    for k in range(len(to)):
        for j in range(len(bits)):
            square = to[k, j * LONG : (j + 1) * LONG]
            for i in range(LONG):
                square[i] = bits[j, k * LONG + i]
            # Each round swaps one bit of the row's number with the same bit of the column's.
            half, low = LONG // 2, (1 << LONG // 2) - 1
            while half:
                for pair in range(LONG // 2):
                    upper = np.uint64(pair + (pair & -half))
                    lower = upper + np.uint64(half)
                    differs = (square[upper] >> half ^ square[lower]) & low
                    square[upper] ^= differs << half
                    square[lower] ^= differs
                half //= 2
                low ^= low << half


@inline
def skipping_pays(share: float, columns: int) -> bool:
    """Whether to take `sparse_product` for a result so wide, if this share of the left factor is not 0."""
    return share * _SPARSE_COST * -(-columns // LONG) * LONG < columns


@helper
def dots(c: Matrix, a: Matrix, b: Matrix, start: Matrix) -> None:
    """c = start[0] + a @ b.T, for a c too narrow to fill a vector."""
    for n in range(len(b)):
        for j in range(0, a.shape[1], LONG):
            row, bias = load_long(b, n, j), start[0, n]
            for i in range(len(c)):
                c[i, n] = (c[i, n] if j else bias) + total(load_long(a, i, j) * row)


@helper
def add_looked_up_dots(c: Matrix, a: Matrix, index: Matrix, b: Matrix) -> None:
    """c[i, k] += a[i] · b[index[i, k]], for each row of a."""
    for i in range(len(a)):
        for k in range(index.shape[1]):
            c[i, k] += dot(a, i, b, inside(index[i, k], len(b)))


@inline
def dot(a: Matrix, i: int, b: Matrix, n: int) -> Any:
    running = load(a, i, 0) * load(b, n, 0)
    for j in range(WIDTH, a.shape[1], WIDTH):
        running += load(a, i, j) * load(b, n, j)
    return total(running)


@helper
def lookup(c: Matrix, index: Matrix, value: Matrix, b: Matrix, start: Matrix) -> None:
    """`product`, where row i of a holds value[i] in the columns index[i]."""
    all_inside(index[: len(c)], len(b))
    split = _dense_from(index[: len(c)])
    for j in range(0, c.shape[1], LONG):
        for i in range(len(c)):
            running = load_long(start, i * (len(start) > 1), j)
            for k in range(split):
                if value[i, k] != 0:
                    running += value[i, k] * load_long(b, index[i, k], j)
            store(c, i, j, running)
    if split < index.shape[1]:
        product(c, value[: len(c), split:], b[index[0, split] : index[0, -1] + 1], c)


@helper
def add_scatter(c: Matrix, index: Matrix, value: Matrix, b: Matrix) -> None:
    """c += a.T @ b, for the same sparse a."""
    split = _dense_from(index[: len(b)])
    for j in range(0, c.shape[1], LONG):
        for i in range(len(b)):
            row = load_long(b, i, j)
            for k in range(split):
                if value[i, k] != 0:
                    n = inside(index[i, k], len(c))
                    store(c, n, j, load_long(c, n, j) + value[i, k] * row)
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


@helper
def add_column_sums(c: Matrix, b: Matrix) -> None:
    """c[0] += b.sum(0)"""
    for j in range(0, c.shape[1], LONG):
        running = load_long(c, 0, j)
        for i in range(len(b)):
            running += load_long(b, i, j)
        store(c, 0, j, running)


@pasted
def scratch(height: int, width: int) -> Matrix:
    """Room until the kernel returns. Allocating would take a tenth of the time of one seed's step."""
    return on_stack(height, width) if height * width <= STACK else on_heap(height, width)


@pasted
def padded(height: int, width: int) -> Matrix:
    """Zeros in rows of whole vectors, which a product reads more quickly as its right factor."""
    return zeroed(scratch(height, _stride(width)))


@pasted
def staggered(height: int, width: int) -> Matrix:
    """Room for a factor, with its rows as far apart as those of `padded`."""
    return scratch(height, _stride(width))[:, :width]


@inline
def _stride(width: int) -> int:
    """An odd number of vectors. Rows that lie a power of two apart would evict each other from the cache."""
    return (-(-width // WIDTH) | 1) * WIDTH


@pasted
def zeroed(c: Matrix) -> Matrix:
    c[:] = 0
    return c


@helper
def transpose(c: Matrix, b: Matrix) -> None:
    """c[:] = b.T, leaving any further columns of c as they are."""
    height, width = b.shape
    low, right = height - height % TILE, width - width % TILE
    for j in range(0, low, TILE):
        for i in range(0, right, TILE):
            transpose_tile(c, b, i, j)
    for i in range(width):
        for j in range(low if i < right else 0, height):
            c[i, j] = b[j, i]
