"""Vectors of WIDTH or LONG floats for Numba, which LLVM maps to the registers of whatever CPU it runs on.

Rows here are a few dozen floats long: too short for automatic vectorisation to pay, and its scalar
tails would round differently from its vector bodies.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from crax.ops.kernel import inline

# Two registers, so that four rows of a product keep eight multiply-adds in flight.
WIDTH = 32 if llvmlite.binding.get_host_cpu_features().get("avx512f") else 16
LONG = 64  # for loops that do little to each float, and would spend their time on counting
DEPTH = 64  # rows of a product's right factor that stay in the first-level cache together
TILE = 8
STACK = 2**13  # floats in a matrix on the stack
_LINE = 64  # bytes that the cache fetches together

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, WIDTH), ir.VectorType(_INT, WIDTH)


class _Vector(types.Type):
    def __init__(self, size: int) -> None:
        super().__init__(f"crax.Vector{size}")
        self.size = size


_vector = _Vector(WIDTH)


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.size))


def _call(builder: Any, name: str, result: ir.Type, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _repeat(builder: Any, scalar: Any, size: int) -> Any:
    blank, zeros = ir.VectorType(scalar.type, size)(ir.Undefined), ir.VectorType(_INT, size)(None)
    return builder.shuffle_vector(builder.insert_element(blank, scalar, _INT(0)), blank, zeros)


def _widest(*kinds: types.Type) -> _Vector:
    return next((kind for kind in kinds if isinstance(kind, _Vector)), _vector)


def _widen(context: Any, builder: Any, kind: types.Type, value: Any, size: int) -> Any:
    if isinstance(kind, _Vector):
        return value
    return _repeat(builder, context.cast(builder, value, kind, types.float32), size)


def _locate(context: Any, builder: Any, signature: Any, arguments: Any, size: int) -> tuple[Any, Any, Any]:
    """For (matrix, i, j): the address, whether a whole vector fits in the row, and how many floats do."""
    matrix, (i, j) = context.make_array(signature.args[0])(context, builder, arguments[0]), arguments[1:3]
    row = cgutils.pointer_add(builder, matrix.data, builder.mul(i, builder.extract_value(matrix.strides, 0)))
    left = builder.sub(builder.extract_value(matrix.shape, 1), j)
    address = builder.bitcast(builder.gep(row, [j]), ir.VectorType(_FLOAT, size).as_pointer())
    return address, builder.icmp_signed(">=", left, left.type(size)), builder.trunc(left, _INT)


def _loader(size: int, is_whole: bool = False, has_fill: bool = False) -> Any:
    """matrix[i, j : j + size], with 0 or a given `fill` past the row's end. The row must be contiguous."""
    floats, places = ir.VectorType(_FLOAT, size), ir.VectorType(_INT, size)(list(range(size)))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, whole, left = _locate(context, builder, signature, arguments, size)
        if is_whole:
            return builder.load(address, align=4)
        result = cgutils.alloca_once(builder, floats)
        with builder.if_else(whole, likely=True) as (then, otherwise):
            with then:
                builder.store(builder.load(address, align=4), result)
            with otherwise:
                padding = (
                    _widen(context, builder, signature.args[3], arguments[3], size)
                    if has_fill
                    else floats(None)
                )
                inside = builder.icmp_signed("<", places, _repeat(builder, left, size))
                name = f"llvm.masked.load.v{size}f32.p0"
                builder.store(_call(builder, name, floats, address, _INT(4), inside, padding), result)
        return builder.load(result)

    def typed(matrix: Any, *fill: Any) -> Any:
        signature = _Vector(size)(matrix, types.intp, types.intp, *fill)
        return (signature, emit) if matrix.dtype == types.float32 else None

    if has_fill:
        return intrinsic(lambda _, matrix, i, j, fill: typed(matrix, fill))
    return intrinsic(lambda _, matrix, i, j: typed(matrix))


load, load_long, load_or = _loader(WIDTH), _loader(LONG), _loader(WIDTH, has_fill=True)
# For loops that have made sure that the row is long enough.
load_whole = _loader(WIDTH, is_whole=True)


@intrinsic
def store(_: Any, matrix: Any, i: Any, j: Any, value: Any) -> Any:
    """Writes a vector, or WIDTH times a scalar, from matrix[i, j] up to the row's end."""
    size = _widest(value).size

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, whole, left = _locate(context, builder, signature, arguments, size)
        vector = _widen(context, builder, value, arguments[3], size)
        with builder.if_else(whole, likely=True) as (then, otherwise):
            with then:
                builder.store(vector, address, align=4)
            with otherwise:
                _store_part(builder, vector, address, left)

    return (types.void(matrix, types.intp, types.intp, value), emit) if matrix.mutable else None


def _store_part(builder: Any, vector: Any, address: Any, count: Any) -> None:
    """In a piece for each bit of `count`, as a masked store takes many processors far longer."""
    half = vector.type.count
    while half := half // 2:
        low, high = _halves(builder, vector)
        is_taken = builder.icmp_signed(">=", count, _INT(half))
        with builder.if_then(is_taken):
            builder.store(low, builder.bitcast(address, low.type.as_pointer()), align=4)
        taken = builder.select(is_taken, _INT(half), _INT(0))
        address = builder.gep(builder.bitcast(address, _FLOAT.as_pointer()), [taken])
        vector, count = builder.select(is_taken, high, low), builder.sub(count, taken)


def _halves(builder: Any, vector: Any) -> list[Any]:
    half = vector.type.count // 2
    lanes = (ir.VectorType(_INT, half)(list(range(n, n + half))) for n in (0, half))
    return [builder.shuffle_vector(vector, vector, part) for part in lanes]


@intrinsic
def prefetch(_: Any, matrix: Any, i: Any, j: Any) -> Any:
    """Asks for matrix[i, j : j + WIDTH] to be brought into the cache. It may lie outside the matrix."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _locate(context, builder, signature, arguments, WIDTH)[0]
        for offset in range(0, 4 * WIDTH, _LINE):
            line = cgutils.pointer_add(builder, address, offset, cgutils.voidptr_t)
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _INT(0), _INT(3), _INT(1))

    return types.void(matrix, types.intp, types.intp), emit


@intrinsic
def transpose_tile(_: Any, to: Any, source: Any, i: Any, j: Any) -> Any:
    """to[i : i + TILE, j : j + TILE] = source[j : j + TILE, i : i + TILE].T. Both must lie within rows."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def places(n: int, top: Any, left: Any) -> list[Any]:
            matrix = context.make_array(signature.args[n])(context, builder, arguments[n])
            first, stride = builder.gep(matrix.data, [left]), builder.extract_value(matrix.strides, 0)
            offsets = (builder.mul(builder.add(top, top.type(k)), stride) for k in range(TILE))
            kind = ir.VectorType(_FLOAT, TILE).as_pointer()
            return [cgutils.pointer_add(builder, first, offset, kind) for offset in offsets]

        lines = [builder.load(place, align=4) for place in places(1, arguments[3], arguments[2])]
        # Each round swaps one bit of the row's number with the same bit of the column's.
        for bit in (1 << n for n in range(TILE.bit_length() - 1)):
            upper = [TILE + k - bit if k & bit else k for k in range(TILE)]
            masks = [ir.VectorType(_INT, TILE)([k + shift for k in upper]) for shift in (0, bit)]
            lines = [
                builder.shuffle_vector(lines[k & ~bit], lines[k | bit], masks[bool(k & bit)])
                for k in range(TILE)
            ]
        for line, place in zip(lines, places(0, *arguments[2:]), strict=True):
            builder.store(line, place, align=4)

    return types.void(to, source, types.intp, types.intp), emit


def _lanewise(emit: Callable[..., Any]) -> Any:
    """A function of two vectors, either of which may be given as a scalar."""

    @intrinsic
    def function(_: Any, a: Any, b: Any) -> Any:
        def widened(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            size = signature.return_type.size
            return emit(
                builder, *(_widen(context, builder, *own, size) for own in zip((a, b), values, strict=True))
            )

        return _widest(a, b)(a, b), widened

    return function


def _define(instruction: str, *operators: Any) -> None:
    function = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for symbol in operators:
        overload(symbol)(
            lambda a, b: (lambda a, b: function(a, b)) if _Vector in (type(a), type(b)) else None
        )


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)

# Both keep a NaN in `a`, so that a seed that diverges is noticed.
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
# a where b > 0, and 0 elsewhere. As a product: LLVM would turn a choice into a masked store, which is slow.
gate = _lanewise(
    lambda builder, a, b: builder.fmul(a, builder.uitofp(builder.fcmp_ordered(">", b, b.type(0)), b.type))
)


def _unary(emit: Callable[..., Any], result: types.Type = _vector) -> Any:
    @intrinsic
    def function(_: Any, a: Any) -> Any:
        return result(_widest(a)), lambda context, builder, signature, values: emit(builder, values[0])

    return function


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while vector.type.count > 1:
        vector = combine(*_halves(builder, vector))
    return builder.extract_element(vector, _INT(0))


total = _unary(lambda builder, a: _fold(builder, a, builder.fadd), types.float32)
# A bit for each float of a long vector that is not 0, the lowest for the first.
nonzero_bits = _unary(
    lambda builder, a: builder.bitcast(builder.fcmp_unordered("!=", a, a.type(0)), ir.IntType(LONG)),
    types.int64,
)
largest = _unary(
    lambda builder, a: _fold(builder, a, lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), y, x)),
    types.float32,
)
# Moves a float's low bits into its exponent.
_as_exponent = _unary(
    lambda builder, a: builder.bitcast(builder.shl(builder.bitcast(a, _INTS), _INTS(23)), _FLOATS)
)


_sqrt = _unary(lambda builder, a: _call(builder, f"llvm.sqrt.v{WIDTH}f32", _FLOATS, a))
_with_sign = _lanewise(lambda builder, a, b: _call(builder, f"llvm.copysign.v{WIDTH}f32", _FLOATS, a, b))
# floor(log2(a)), for a positive a.
_exponent = _unary(
    lambda builder, a: builder.sitofp(
        builder.sub(builder.ashr(builder.bitcast(a, _INTS), _INTS(23)), _INTS(127)), _FLOATS
    )
)


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def on_stack(_: Any, height: Any, width: Any) -> Any:
    """A matrix of at most STACK floats, until the function returns. A helper can allocate no other."""
    kind = types.Array(types.float32, 2, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory = cgutils.alloca_once(builder, _FLOAT, STACK)
        memory.align = _LINE
        return _matrix(context, builder, kind, memory, *arguments)

    return kind(types.intp, types.intp), emit


@intrinsic
def on_heap(_: Any, height: Any, width: Any) -> Any:
    """A blank matrix that begins at a cache line. In `np.empty`'s, every 512-bit load may span two."""
    kind = types.Array(types.float32, 2, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size = builder.mul(builder.mul(*arguments), arguments[0].type(4))
        owner = context.nrt.meminfo_alloc_aligned(builder, size, _LINE)
        data = context.nrt.meminfo_data(builder, owner)
        return _matrix(context, builder, kind, data, *arguments, owner=owner)

    return kind(types.intp, types.intp), emit


def _matrix(
    context: Any, builder: Any, kind: types.Array, data: Any, height: Any, width: Any, owner: Any = None
) -> Any:
    """A contiguous array. It is flat if `kind` has one axis."""
    item = width.type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    view = context.make_array(kind)(context, builder)
    context.populate_array(
        view,
        data=builder.bitcast(data, view.data.type),
        shape=[height, width] if kind.ndim == 2 else [builder.mul(height, width)],
        strides=[builder.mul(width, item), item][-kind.ndim :],
        itemsize=item,
        meminfo=owner,
    )
    return view._getvalue()


def _seed_view(ndim: int) -> Any:
    """array[seed] as a contiguous array that owns nothing, so that slicing it costs nothing."""

    @intrinsic
    def function(_: Any, array: Any, seed: Any) -> Any:
        result = array.copy(ndim=ndim, layout="C")

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            whole = context.make_array(array)(context, builder, arguments[0])
            offset = builder.mul(arguments[1], builder.extract_value(whole.strides, 0))
            _, height, width = cgutils.unpack_tuple(builder, whole.shape)
            return _matrix(
                context, builder, result, cgutils.pointer_add(builder, whole.data, offset), height, width
            )

        return result(array, types.intp), emit

    return function


rows, flat = _seed_view(2), _seed_view(1)


@inline
def exp(x: Any) -> Any:
    """2^n · e^r with |r| ≤ ln(2) / 2, where a Taylor series is exact to float32."""
    x = minimum(maximum(x, -87), 87)
    # Adding 1.5 · 2^23 rounds to an integer, and leaves it in the low bits with the exponent's bias.
    rounded = x * (1 / math.log(2)) + (1.5 * 2**23 + 127)
    r = x - (rounded - (1.5 * 2**23 + 127)) * math.log(2)
    r2 = r * r  # in pairs of terms, which shortens the chain of dependent steps
    series = (1 + r) + r2 * ((1 / 2 + r * (1 / 6)) + r2 * ((1 / 24 + r * (1 / 120)) + r2 * (1 / 720)))
    return series * _as_exponent(rounded)


@inline
def log(x: Any) -> Any:
    """Of x = 2^n · m, with m within a factor of √2 of 1. There, a short series for 2 atanh is exact."""
    n = _exponent(x * math.sqrt(2))
    m = x / _as_exponent(n + (1.5 * 2**23 + 127))
    r = (m - 1) / (m + 1)
    r2 = r * r
    return n * math.log(2) + r * (2 + r2 * (2 / 3 + r2 * (2 / 5 + r2 * (2 / 7 + r2 * (2 / 9)))))


@inline
def asinh(x: Any) -> Any:
    size = minimum(_with_sign(x, 1), 1e19)  # whose square is finite
    return _with_sign(log(size + _sqrt(size * size + 1)), x)


@inline
def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(0 - x))


@inline
def tanh(x: Any) -> Any:
    return 2 / (1 + exp(-2 * x)) - 1


@inline
def erf(x: Any) -> Any:
    """To within 2e-7, by formula 7.1.26 of Abramowitz and Stegun."""
    t = 1 / (1 + 0.3275911 * _with_sign(x, 1))
    series = _polynomial(t, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592))
    return _with_sign(1 - t * series * exp(0 - x * x), x)


@inline
def erfinv(x: Any) -> Any:
    """For −1 < x < 1, by the two polynomials of Giles, "Approximating the erfinv function" (2012)."""
    w = 0 - log((1 - x) * (1 + x))
    middle, tails = _polynomial(minimum(w, 5) - 2.5, _MIDDLE), _polynomial(_sqrt(w) - 3, _TAILS)
    return x * (middle + gate(tails - middle, w - 5))


_MIDDLE = (
    *(2.81022636e-8, 3.43273939e-7, -3.5233877e-6, -4.39150654e-6, 2.1858087e-4),
    *(-1.25372503e-3, -4.17768164e-3, 0.246640727, 1.50140941),
)
_TAILS = (
    *(-2.00214257e-4, 1.00950558e-4, 1.34934322e-3, -3.67342844e-3, 5.73950773e-3),
    *(-7.6224613e-3, 9.43887047e-3, 1.00167406, 2.83297682),
)


@inline
def _polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    """That of the highest power comes first."""
    value = 0 * x
    for coefficient in coefficients:
        value = value * x + coefficient
    return value
