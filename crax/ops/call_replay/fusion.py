"""Compiles a segment into a few GPU kernels with Inductor, the compiler behind `torch.compile`."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx
lazy from torch._inductor import standalone_compile
lazy from torch.fx.experimental.proxy_tensor import make_fx

from crax.ops.call_replay.segments import Segment

_aten = torch.ops.aten
FEW = 16  # rows of a product, or entries of a sparse vector, which then cost less than a launch does
ALIGNMENT = 16  # in bytes, which Inductor's widest loads need
OPTIONS: dict[str, Any] = {
    "constant_and_index_propagation": False,  # or it treats a hash's integers as if they never wrapped round
    "deterministic": True,  # or it would choose the order of a sum by timing it
    "fallback_random": True,
    "split_reductions": False,
    # Most of a step's kernels only copy or count, so they are joined even if they share no data.
    "aggressive_fusion": True,
    "score_fusion_memory_threshold": 0,
    "triton.autotune_at_compile_time": False,  # or kernels run on random inputs, whose indices may be bad
}
_compiled: dict[Any, Callable[..., object]] = {}


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    is_aligned: bool

    @classmethod
    def of(cls, tensor: Tensor) -> _Layout:
        """A slice counts as aligned only if its neighbours are too, so that a loop is compiled once."""
        row = (tensor.shape[-1] if tensor.ndim and tensor.stride(-1) == 1 else 1) * tensor.itemsize
        is_aligned = row % ALIGNMENT == 0 == tensor.data_ptr() % ALIGNMENT
        return cls(tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.device, is_aligned)

    def example(self) -> Tensor:
        blank = torch.empty(0, dtype=self.dtype, device=self.device)
        return blank.set_(blank.untyped_storage(), int(not self.is_aligned), self.shape, self.stride)


def as_call(segment: Segment, fuse: bool) -> Callable[[], object]:
    layouts = [*map(_Layout.of, segment.tensors)]
    key = fuse, segment.graph.python_code("self").src, *layouts
    if key not in _compiled:
        plain = fx.GraphModule({}, segment.graph)
        try:
            _compiled[key] = _fused(plain, layouts) if fuse else plain
        except Exception as error:  # as where there is no C compiler, which Triton needs
            warnings.warn(
                f"a part of the update could not be compiled, so it is slower: {error}", stacklevel=1
            )
            _compiled[key] = plain
    return partial(_compiled[key], *segment.tensors)


def _fused(plain: fx.GraphModule, layouts: list[_Layout]) -> Callable[..., object]:
    examples: list[Any] = [layout.example() for layout in layouts]
    rules: dict[Any, Callable[..., Any]] = {
        _aten.bmm.default: _bmm,
        _aten.baddbmm.default: _baddbmm,
        _aten.scatter_add.default: _scatter_add,
        _aten.cumsum.default: _cumsum,
    }
    graph = make_fx(plain, rules, tracing_mode="fake")(*examples)
    for node in graph.graph.nodes:
        node.meta.clear()
    options = {"config_patches": OPTIONS}
    return standalone_compile(graph, examples, dynamic_shapes="from_example_inputs", options=options)


# Inductor fuses sums and products with their neighbours, but not a matrix product, a scatter or a scan.


def _bmm(a: Tensor, b: Tensor) -> Any:
    return (a[:, :, None] * b.mT[:, None]).sum(-1).contiguous() if a.shape[1] <= FEW else NotImplemented


def _baddbmm(bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    return (a.bmm(b) + bias).contiguous() if beta == alpha == 1 else NotImplemented


def _scatter_add(x: Tensor, axis: int, index: Tensor, values: Tensor) -> Any:
    same_rows = x.shape[:-1] == index.shape[:-1] and index.shape == values.shape
    if not (same_rows and _is_short_last_axis(index, axis)):
        return NotImplemented
    places = torch.arange(x.shape[-1], device=x.device)
    for k in range(index.shape[-1]):
        x = x + values[..., k, None].where(index[..., k, None] == places, 0)
    return x


def _cumsum(x: Tensor, axis: int, dtype: torch.dtype | None = None) -> Any:
    if not _is_short_last_axis(x, axis):
        return NotImplemented
    places = torch.arange(x.shape[-1], device=x.device)
    return x[..., None, :].masked_fill(places > places[:, None], 0).sum(-1, dtype=dtype)


def _is_short_last_axis(x: Tensor, axis: int) -> bool:
    return x.ndim > 0 and axis % x.ndim == x.ndim - 1 and x.shape[-1] <= FEW
