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
        """[..., inputs] → [rows, outputs]"""
        return torch.addmm(self.bias, x.flatten(0, -2), self.gain * self.weight)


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
        rows, columns = (4 * size * n - side for side, size, n in zip(sides, first, cells, strict=True))
        self.patches, self.padding = (tuple(first), (2, 2), (2, 2)), (0, 0, 0, columns, 0, rows)
        inputs, outputs = (math.prod(first) * colours, 4 * channels, 8 * channels), (1, 2, 2)
        self.layers = nn.ModuleList(Layer(n, channels * k) for n, k in zip(inputs, outputs, strict=True))
        self.where, self.what = Layer(math.prod(cells) * 2 * channels, width), Layer(2 * channels, width)

    def forward(self, vector: Tensor, picture: Tensor | None) -> Tensor:
        assert picture is not None
        # A plain background would hide what is on it. A little of the brightness is kept, as it may matter.
        x = picture.movedim(1, -1)
        x = x - (0.9 * x.mean((1, 2, 3), keepdim=True) + 0.05)
        x = nn.functional.pad(x, self.padding) if any(self.padding) else x
        for layer, (height, width) in zip(self.layers, self.patches, strict=True):
            patches = x.unflatten(2, (-1, width)).unflatten(1, (-1, height)).transpose(2, 3).flatten(3)
            x = layer(patches).relu_().unflatten(0, patches.shape[:3])
        cells = x.flatten(1, 2)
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
