"""The interface of a history encoder."""

from contextlib import AbstractContextManager, nullcontext

from torch import Tensor, nn

from crax.errors import require
from crax.networks import Size
from crax.ops.sparse import Sparse

# All that a step leaves behind: tensors [seeds, lanes, n], or [seeds, time, lanes, n] for a window.
Memory = tuple[Tensor, ...]
Features = Tensor | Sparse


class Representation(nn.Module):
    """Folds tokens into a memory, from which φ(h) is read. Where `first` is set, the past is forgotten."""

    size: Size  # of φ(h)
    carried: int | None = None  # only so many parts of a memory matter to the next step, and are stored

    def blank(self, *shape: int) -> Memory:
        """Zeros [seeds, *shape, n] of the right types, for `step` to write into."""
        raise NotImplementedError

    def step(self, memory: Memory, token: Sparse, first: Tensor, out: Memory) -> None:
        """Reads one token in every lane. No gradient flows through `out`."""
        raise NotImplementedError

    def acting(self, memory: Memory) -> AbstractContextManager[None]:
        """Surrounds a window's steps, which begin from `memory`. For keeping what `unroll` can reuse."""
        return nullcontext()

    def features(self, memory: Memory) -> Features:
        """φ(h)"""
        raise NotImplementedError

    def unroll(
        self, memory: Memory, tokens: Sparse, first: Tensor, stepped: Memory | None = None
    ) -> Features:
        """φ(h) at every step of a window [seeds, time, lanes], with gradients for any parameters.

        `stepped` is what `step` wrote while `acting` in this window, with the present weights. It saves a
        second pass. This default serves encoders that have no weights.
        """
        require(
            not any(weight.requires_grad for weight in self.parameters()),
            f"{type(self).__name__} has weights, so it needs an `unroll` of its own to train them",
        )
        if stepped is None:
            stepped = self.blank(*first.shape[1:])
            for t in range(first.shape[1]):
                out = tuple(part[:, t] for part in stepped)
                self.step(memory, Sparse(tokens.index[:, t], tokens.value[:, t]), first[:, t], out)
                memory = out
        return self.features(stepped)

    # An encoder may carry gradients back past a window's start, with an eligibility trace.

    def blank_trace(self) -> Memory:
        """Zeros [seeds, lanes, ...], or none if it keeps no trace."""
        return ()

    def connect(self, memory: Memory, trace: Memory) -> Memory:
        """The memory from before a window, for `unroll`, with the gradients that the trace gives it."""
        return memory

    def advance(self, trace: Memory, memory: Memory, tokens: Sparse, first: Tensor, stepped: Memory) -> None:
        """Brings the trace from the start of a window to its end."""
