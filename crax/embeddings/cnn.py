"""A small convolutional network for pictures."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from crax.embeddings.base import MakeEncoder, ObservationEmbedding
from crax.envs.base import Spec
from crax.population import Population
from crax.representations.base import Representation

SIDE = 16  # the first layer brings any picture down to at most this many patches along each side

STD = 0.3  # of every weight at the start, so that a step of Adam changes each layer by the same share


class Layer(nn.Module):
    """A linear layer that is scaled as it runs, where others are scaled as they start."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(STD * torch.randn(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.gain = (2 / inputs) ** 0.5 / STD

    def forward(self, x: Tensor) -> Tensor:
        """Each run of `inputs` numbers is a row → [rows, outputs]."""
        return torch.addmm(self.bias, x.reshape(-1, len(self.weight)), self.gain * self.weight)


class CNN(ObservationEmbedding):
    """Three convolutions whose patches do not overlap, which makes each one product of matrices.

    The rest of the observation passes beside it, as it is.
    """

    def __init__(self, spec: Spec, channels: int, width: int) -> None:
        super().__init__(width + spec.vector_width)
        assert spec.picture is not None
        *sides, colours = spec.picture
        first = [-(-side // SIDE) for side in sides]
        cells = [-(-side // (4 * size)) for side, size in zip(sides, first, strict=True)]  # of the last layer
        self.order = nn.Buffer(_patch_order(spec.picture, first, cells), persistent=False)
        inputs, outputs = (math.prod(first) * colours, 4 * channels, 8 * channels), (1, 2, 2)
        self.layers = nn.ModuleList(Layer(n, channels * k) for n, k in zip(inputs, outputs, strict=True))
        self.where, self.what = Layer(math.prod(cells) * 2 * channels, width), Layer(2 * channels, width)

    def forward(self, vector: Tensor, picture: Tensor | None) -> Tensor:
        assert picture is not None
        # A plain background would hide what is on it. A little of the brightness is kept, as it may matter.
        x = picture.movedim(1, -1).flatten(1)
        x = x.index_select(1, self.order) - (0.9 * x.mean(1, keepdim=True) + 0.05)
        for layer in self.layers:
            x = layer(x).relu_()
        cells = x.unflatten(0, (len(picture), -1))
        # One part says where things are, and the other what they are, wherever they are.
        features = self.where((cells - cells.mean(1, keepdim=True)).flatten(1)) + self.what(cells.amax(1))
        return torch.cat([nn.functional.layer_norm(features, features.shape[1:]).tanh(), vector], dim=-1)

    @classmethod
    def for_population(
        cls, population: Population, spec: Spec, make_encoder: MakeEncoder, **keys: Any
    ) -> Representation:
        """With no picture, the encoder reads the observation itself."""
        return (
            super().for_population(population, spec, make_encoder, **keys)
            if spec.picture
            else make_encoder(spec)
        )


def _patch_order(shape: tuple[int, int, int], patch: list[int], cells: list[int]) -> Tensor:
    """A picture's numbers by cell, quarter, quarter of that and pixel, so that every patch is one run.

    Past its edges, the last row and column repeat.
    """
    rows, columns = (
        torch.arange(4 * size * n).clamp(max=side - 1).view(n, 2, 2, size)
        for side, size, n in zip(shape[:2], patch, cells, strict=True)
    )
    places = torch.arange(math.prod(shape)).view(shape)[rows][..., columns, :]
    return places.permute(0, 4, 1, 5, 2, 6, 3, 7, 8).flatten()
