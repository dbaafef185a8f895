"""A GRU as a user would write it, which the benchmark times beside the built-in one."""

from torch import Tensor, nn

import crax
from crax.envs.base import Spec


class OwnGRU(crax.Encoder):
    def __init__(self, spec: Spec, width: int) -> None:
        super().__init__(width)
        self.input = nn.Linear(spec.token_width, 3 * width)
        self.hidden = nn.Linear(width, 3 * width)

    def forward(self, token: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        x_r, x_z, x_n = self.input(token).chunk(3, dim=-1)
        h_r, h_z, h_n = self.hidden(h).chunk(3, dim=-1)
        r, z = (x_r + h_r).sigmoid(), (x_z + h_z).sigmoid()
        h = (1 - z) * (x_n + r * h_n).tanh() + z * h
        return h, h
