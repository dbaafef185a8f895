"""The perceptron behind the actor, the critic and the VAE."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from crax.ops.mlp import MLPWeights, mlp
from crax.ops.sparse import Sparse
from crax.population import Population

MOST_LOOKED_UP = 16  # with more active inputs, their steps add up as a dense layer's do


class Size(NamedTuple):
    """The length of an input vector, and about how many of its entries are non-zero at once."""

    width: int
    active: int


class Lookup(nn.Parameter):
    """Weights of which an input reads only a few rows. Optimizers give them a rate of their own."""


class Output(nn.Parameter):
    """A network's last layer, [seeds, outputs, inputs]. Every other matrix has its inputs first."""


class ActorOutput(Output):
    """The actor's last layer. If it is as noisy as the rest, the barrier silences the units under it."""


class CriticOutput(Output):
    """The critic's last layer. It starts at 0, and nothing under it learns from values until it has grown."""


def input_kind(sizes: Sequence[Size]) -> type[nn.Parameter]:
    return Lookup if all(map(is_sparse, sizes)) else nn.Parameter


def is_sparse(size: Size) -> bool:
    return 2 * size.active <= size.width and size.active <= MOST_LOOKED_UP


def input_weights(population: Population, sizes: Sequence[Size], width: int, gain: float) -> nn.Parameter:
    """[seeds, inputs, width], such that inputs of 1 give outputs with a variance of `gain`."""
    inputs, active = sum(size.width for size in sizes), sum(size.active for size in sizes)
    return input_kind(sizes)(population.parameter(inputs, width, std=(gain / active) ** 0.5).data)


class MLP(nn.Module):
    """One hidden ReLU layer. `sizes` lists the inputs: the dense ones, then at most one that is sparse."""

    def __init__(
        self,
        population: Population,
        sizes: Sequence[Size],
        width: int,
        outputs: int,
        gain: float,
        output_kind: type[Output] = Output,
    ) -> None:
        super().__init__()
        self.hidden = input_weights(population, sizes, width, gain=2)
        self.hidden_bias = population.parameter(width)
        self.output = output_kind(population.parameter(outputs, width, std=gain / width**0.5).data)
        self.output_bias = population.parameter(outputs)
        self.weights = MLPWeights(self.hidden, self.hidden_bias, self.output, self.output_bias)

    def forward(self, *inputs: Tensor | Sparse, chosen: Tensor | None = None) -> Tensor:
        """Each [seeds, ..., n] → [seeds, ..., outputs], or only the outputs in `chosen` [seeds, ..., k]."""
        if isinstance(inputs[-1], Sparse):
            return mlp(self.weights, inputs[:-1], inputs[-1], chosen)  # type: ignore[arg-type]
        return mlp(self.weights, inputs, None, chosen)  # type: ignore[arg-type]
