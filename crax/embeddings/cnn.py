"""A small convolutional network for pictures."""

from typing import Any

import torch
from torch import Tensor, nn

from crax.embeddings.base import MakeEncoder, ObservationEmbedding
from crax.envs.base import Spec
from crax.population import Population
from crax.representations.base import Representation

SIDE = 16  # the first layer brings any picture down to at most this many patches along each side


class CNN(ObservationEmbedding):
    """The rest of the observation passes beside it, as it is."""

    def __init__(self, spec: Spec, channels: int, width: int) -> None:
        super().__init__(width + spec.vector_width)
        assert spec.picture is not None
        *sides, colours = spec.picture
        patch = [-(-side // SIDE) for side in sides]
        padding = [-(-(-side % size) // 2) for side, size in zip(sides, patch, strict=True)]
        self.layers = nn.Sequential(
            nn.Conv2d(colours, channels, patch, stride=patch, padding=padding),  # type: ignore[arg-type]
            nn.ReLU(inplace=True),
            nn.Conv2d(channels, 2 * channels, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(2 * channels, 2 * channels, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Flatten(),
        )
        self.output = nn.Linear(self.layers(torch.zeros(1, colours, *sides)).shape[1], width)
        # The norm at the end undoes the weights' size, so large ones only make Adam's steps count for less.
        # At the usual size, those steps add up to one vector for all pictures within a few updates.
        for layer in [*self.layers, self.output]:
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.normal_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, vector: Tensor, picture: Tensor | None) -> Tensor:
        assert picture is not None
        # A plain background would hide what is on it. A little of the brightness is kept, as it may matter.
        picture = picture - (0.9 * picture.mean((1, 2, 3), keepdim=True) + 0.05)
        features = self.output(self.layers(picture))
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
