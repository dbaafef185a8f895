"""LSTM (Hochreiter and Schmidhuber, 1997), with torch.nn.LSTM's gates in its order."""

import torch
from torch import Tensor, nn

from crax.envs.base import Spec
from crax.ops import lstm
from crax.representations.compiled import CompiledEncoder
from crax.representations.single_seed import Embedding


class LSTM(CompiledEncoder):
    """Its state is h beside the cell."""

    def __init__(self, spec: Spec, width: int, keep_bias: float) -> None:
        super().__init__(width, state_width=2 * width)
        self.input = Embedding(spec, 4 * width)
        self.hidden = nn.Parameter(torch.randn(width, 4 * width) / width**0.5)
        # A range of time scales, as in the GRU. A cell that keeps more takes in less, so it stays bounded.
        keep = torch.linspace(0, keep_bias, width)
        self.input.bias.data[: 2 * width] = torch.cat([-keep, keep])
        self.kernels, self.kept_width = lstm.KERNELS, 4 * width

    def forward(self, token: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        h, cell = state.chunk(2, dim=-1)
        take, keep, new, show = (self.input(token) + h @ self.hidden).chunk(4, dim=-1)
        cell = keep.sigmoid() * cell + take.sigmoid() * new.tanh()
        h = show.sigmoid() * cell.tanh()
        return h, torch.cat([h, cell], dim=-1)

    def kernel_weights(self) -> tuple[Tensor, ...]:
        return self.input.weight, self.input.bias, self.hidden
