"""The quickest way to repeat a torch operation on the same memory, with the same bits."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from crax.ops.call_replay.elementwise import Op, Step

_CONSTANTS = ("zeros", "ones", "full", "scalar_tensor", "zero")
_COPIES = ("copy", "fill", "clone", "_to_copy")
_INDEXED = {"gather": Op.gather, "index_select": Op.gather, "scatter": Op.copy, "scatter_add": Op.add}
_REDUCTIONS = {"sum": Op.add, "amax": Op.maximum, "amin": Op.minimum}
# Those that torch writes to a given tensor as it would to a new one. Some losses use it as scratch space.
_OUT_TAGS = {torch.Tag.pointwise, torch.Tag.reduction}
_OUT_NAMES = {"mm", "bmm", "addmm", "baddbmm", "cat", "stack", "_softmax", "_softmax_backward_data"}


def makes_tensors(operator: Any) -> bool:
    """Whether its results are new, and not some of its arguments."""
    return any(result.alias_info is None for result in operator._schema.returns)


def as_steps(operator: Any, arguments: tuple[Any, ...], keys: dict[str, Any], result: Any) -> list[Step]:
    """Elementwise steps that compute `result` again, which holds its right value now. Or none."""
    name = operator.overloadpacket.__name__.removesuffix("_")
    if not isinstance(result, Tensor):
        return []
    if name.removeprefix("new_").removesuffix("_like") in _CONSTANTS:
        return [_copy(result, result.flatten()[:1].sum(dtype=result.dtype))]
    if name in ("arange", "linspace") and not any(isinstance(own, Tensor) for own in arguments):
        return [_copy(result, result.clone())]
    if name in _COPIES:
        return [_copy(result, arguments[name in _COPIES[:2]])]
    if name == "cat" and all(part.ndim == result.ndim for part in arguments[0]):
        axis = (*arguments, 0)[1]
        slots = result.split([part.shape[axis] for part in arguments[0]], axis)
        return [*map(_copy, slots, arguments[0], strict=True)]
    if name == "clamp" and not keys:
        bounds = zip((Op.maximum, Op.minimum), arguments[1:], strict=False)
        given = [(op, bound) for op, bound in bounds if bound is not None]
        return [
            _step(op, result.dtype, result, result if n else arguments[0], bound)
            for n, (op, bound) in enumerate(given)
        ]
    if name == "nan_to_num" and len(arguments) < 3 and result.is_floating_point():
        most, kind = torch.finfo(result.dtype).max, result.dtype
        return [
            _step(Op.minimum, kind, result, arguments[0], most),
            _step(Op.maximum, kind, result, result, -most),
            _step(Op.number, kind, result, result, (*arguments, 0)[1] or 0),
        ]
    if name.endswith("_backward"):
        return [] if keys else _gradient(name.removesuffix("_backward"), result, *arguments)
    if name == "cumsum" and result.dtype == torch.long and not keys and result.ndim and result.numel():
        return _accumulated(result, *arguments)
    if name in _INDEXED or name in _REDUCTIONS:
        x = arguments[0]
        is_plain = not keys and result.dtype == x.dtype != torch.bool and x.numel() and x.ndim
        return (_indexed if name in _INDEXED else _reduced)(name, result, *arguments) if is_plain else []
    if name in ("where", "masked_fill"):
        condition, yes, no = arguments if name == "where" else (*arguments[1:], arguments[0])
        return [_step(Op.where, result.dtype, result, yes, no, condition)]
    name, arguments = _simplified(name, arguments)
    if keys or name not in Op.__members__ or len(arguments) != (1 if name in ("abs", "sign", "floor") else 2):
        return []
    is_comparison = name in ("gt", "ge", "eq", "ne")
    kind = (
        result.dtype
        if name == "div" and makes_tensors(operator)
        else torch.result_type(arguments[0], arguments[-1])
    )
    return [_step(Op[name], kind, result, *arguments)] if is_comparison or kind == result.dtype else []


def _gradient(name: str, result: Tensor, given: Tensor, *rest: Any) -> list[Step]:
    """Not tanh's, in which torch may round a product and a sum together."""
    if name in ("slice", "select"):
        return [_copy(result, 0), _copy(getattr(torch.ops.aten, name)(result, *rest[1:]), given)]
    if name not in ("sigmoid", "threshold") or not result.dtype == given.dtype == rest[0].dtype:
        return []
    x, kind = rest[0], result.dtype
    if name == "threshold":
        return [_step(Op.ge, kind, result, rest[1], x), _step(Op.where, kind, result, 0, given, result)]
    return [
        _step(Op.sub, kind, result, 1, x),
        *(_step(Op.mul, kind, result, result, own) for own in (given, x)),
    ]


def _indexed(
    name: str, result: Tensor, x: Tensor, axis: int, index: Tensor, values: Any = None
) -> list[Step]:
    op, axis = _INDEXED[name], axis % x.ndim
    if index.dtype != torch.long or not index.ndim:
        return []
    if name == "index_select":
        index = index.view(-1, *[1] * (x.ndim - 1 - axis)).expand_as(result)
    moved = x if op == Op.gather else result
    strides = [0 if n == axis else stride for n, stride in enumerate(moved.stride())]
    first, along = moved.as_strided(index.shape, strides), (moved.shape[axis], moved.stride(axis))
    if op == Op.gather:
        return [Step(op, x.dtype, result, (first, index), along)]
    if getattr(values, "shape", None) != index.shape:
        return []
    return [
        *[_copy(result, x)] * (result.data_ptr() != x.data_ptr()),
        Step(op, x.dtype, first, (values, index), along),
    ]


def _reduced(name: str, result: Tensor, x: Tensor, axes: list[int] | None = None, *_: bool) -> list[Step]:
    """Only those whose order does not matter."""
    if not axes or (name == "sum" and x.is_floating_point()):
        return []
    first = x[tuple(slice(1 if {n, n - x.ndim} & {*axes} else None) for n in range(x.ndim))]
    out, op = result.view(first.shape), _REDUCTIONS[name]
    start = _copy(out, first) if name != "sum" else _copy(out, 0)
    return [start, _in_order(op, out.expand_as(x), x)]


def _accumulated(result: Tensor, x: Tensor, axis: int) -> list[Step]:
    earlier, later = (result.narrow(axis, n, result.shape[axis] - 1) for n in (0, 1))
    return [_copy(result, x), _in_order(Op.add, later, earlier)]


def _in_order(op: Op, out: Tensor, x: Tensor) -> Step:
    """Combines each element of `out` with that of x, one after another, so they may share memory."""
    return Step(op, x.dtype, out, (x, torch.zeros((), dtype=torch.long)), (1, 0))


def _simplified(name: str, arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    x = arguments[0]
    is_flag = isinstance(x, Tensor) and all(getattr(own, "dtype", 0) == torch.bool for own in arguments)
    if name in ("rsub", "lt", "le"):
        return {"rsub": "sub", "lt": "gt", "le": "ge"}[name], arguments[::-1]
    if name == "pow" and not isinstance(arguments[1], Tensor) and arguments[1] == 2:
        return "mul", (x, x)
    if is_flag and name in ("bitwise_not", "bitwise_and"):
        return ("eq", (x, False)) if name == "bitwise_not" else ("mul", arguments)
    simple = {"neg": ("mul", (x, -1)), "reciprocal": ("div", (1, x)), "relu": ("maximum", (x, 0))}
    return simple.get(name, ({"__rshift_": "shift", "bitwise_and": "both"}.get(name, name), arguments))


def _step(op: Op, kind: torch.dtype, out: Tensor, *inputs: Any) -> Step:
    tensors = (own if isinstance(own, Tensor) else torch.scalar_tensor(own, dtype=kind) for own in inputs)
    return Step(op, kind, out, tuple(tensors))


def _copy(out: Tensor, source: Any) -> Step:
    return _step(Op.copy, getattr(source, "dtype", out.dtype), out, source)


def as_call(
    operator: Any, arguments: tuple[Any, ...], keys: dict[str, Any], result: Any, steps: list[Step]
) -> Callable[[], object]:
    """A call of torch that writes to `result`, given its `as_steps`."""
    if not makes_tensors(operator):
        return partial(operator._op, *arguments, **keys)
    if len(steps) == 1 and steps[0].op == Op.copy:
        return partial(result.copy_, *steps[0].inputs)
    if isinstance(result, Tensor) and (writing := _with_out(operator)):
        return partial(writing[0], *arguments, **keys, **{writing[1]: result})
    results = [result] if isinstance(result, Tensor) else result

    def compute_and_copy() -> None:
        found = operator._op(*arguments, **keys)
        for target, value in zip(results, [found] if isinstance(found, Tensor) else found, strict=True):
            if target is not None:
                target.copy_(value)

    return compute_and_copy


@cache
def _with_out(operator: Any) -> tuple[Callable[..., Any], str] | None:
    """The operator's twin that takes the same arguments and one to write to, and the name of that."""
    packet = operator.overloadpacket
    if _OUT_TAGS.isdisjoint(operator.tags) and packet.__name__ not in _OUT_NAMES:
        return None
    own = [(argument.name, argument.type) for argument in operator._schema.arguments]
    for twin in map(partial(getattr, packet), packet.overloads()):
        *same, last = twin._schema.arguments
        if last.is_out and [(argument.name, argument.type) for argument in same] == own:
            if torch.Tag.generated in twin.tags:  # it computes and copies, and is not always there
                return None
            # Where torch has a function of this name, its arguments are parsed sooner.
            return getattr(torch._C._VariableFunctions, packet.__name__, twin._op), last.name
    return None
