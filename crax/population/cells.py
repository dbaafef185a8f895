"""torch's recurrent cells in plain operations. vmap would run their own kernels one seed at a time."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class GRUCell(nn.GRUCell):
    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        h = _zeros(self, input) if hx is None else hx
        (x_r, x_z, x_n), (h_r, h_z, h_n) = (part.chunk(3, -1) for part in _sums(self, input, h))
        new = (x_n + (x_r + h_r).sigmoid() * h_n).tanh()
        return new + (x_z + h_z).sigmoid() * (h - new)


class LSTMCell(nn.LSTMCell):
    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        h, cell = (_zeros(self, input),) * 2 if hx is None else hx
        take, keep, new, show = torch.add(*_sums(self, input, h)).chunk(4, -1)
        cell = keep.sigmoid() * cell + take.sigmoid() * new.tanh()
        return show.sigmoid() * cell.tanh(), cell


class RNNCell(nn.RNNCell):
    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        total = torch.add(*_sums(self, input, _zeros(self, input) if hx is None else hx))
        return {"tanh": torch.tanh, "relu": torch.relu}[self.nonlinearity](total)


def use_plain_cells(module: nn.Module) -> None:
    plain: dict[type, Any] = {kind.__bases__[0]: kind for kind in (GRUCell, LSTMCell, RNNCell)}
    for part in module.modules():
        if type(part) in plain:
            part.__class__ = plain[type(part)]


def _sums(cell: nn.RNNCellBase, x: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
    """The input's part of each gate, and the state's: [..., gates · width]."""
    return linear(x, cell.weight_ih, cell.bias_ih), linear(h, cell.weight_hh, cell.bias_hh)


def _zeros(cell: nn.RNNCellBase, x: Tensor) -> Tensor:
    return x.new_zeros(*x.shape[:-1], cell.hidden_size)
