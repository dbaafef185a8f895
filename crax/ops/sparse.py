"""Vectors given by their few non-zero entries: one-hot tokens, short histories and beliefs."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from crax.ops.kernel import Definitions, Kernel, fits
from crax.ops.simd import flat

_has_kernels = Definitions(lambda: [(globals(), "push")])


class Sparse(NamedTuple):
    index: Tensor  # [..., entries], int64; repeated indices add up
    value: Tensor  # [..., entries]

    def dense(self, width: int) -> Tensor:
        """[..., width]"""
        return self.value.new_zeros(*self.value.shape[:-1], width).scatter_add(-1, self.index, self.value)

    def is_plain(self, shape: tuple[int, ...]) -> bool:
        """Whether a kernel can take it. Its values must need no gradient."""
        return (
            fits(torch.long, shape, self.index)
            and fits(torch.float32, shape, self.value)
            and not self.value.requires_grad
        )


def push(queue: Sparse, new: Sparse, width: int, empty: Tensor, out: Sparse) -> None:
    """Puts a vector of `width` in front of a queue of such vectors, and drops the oldest.

    Each is [seeds, lanes, entries]. The queue counts as zero where `empty` [seeds, lanes] is set.
    """
    entries, held = new.index.shape[-1], queue.index.shape[-1]
    if (
        _has_kernels()
        and empty.ndim == 2
        and entries <= held
        and fits(torch.bool, empty.shape, empty)
        and new.is_plain((*empty.shape, entries))
        and all(own.is_plain((*empty.shape, held)) for own in (queue, out))
    ):
        _push(queue, new, width, empty, out)
    else:
        index, value = (part[..., :-entries] for part in queue)
        out.index.copy_(torch.cat([new.index, index + width], dim=-1))
        out.value.copy_(torch.cat([new.value, value.masked_fill(empty[..., None], 0)], dim=-1))


@Kernel
def _push(queue: Any, new: Any, width: int, empty: Any, out: Any) -> None:
    (index, value), (seeds, lanes, entries) = out, new[0].shape
    for s in range(seeds):
        for i in range(lanes):
            for k in range(entries):
                index[s, i, k], value[s, i, k] = new[0][s, i, k], new[1][s, i, k]
            for k in range(entries, index.shape[2]):
                index[s, i, k] = queue[0][s, i, k - entries] + width
                value[s, i, k] = 0 if flat(empty, s)[i] else queue[1][s, i, k - entries]
