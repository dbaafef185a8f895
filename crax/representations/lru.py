"""A linear recurrent unit (Orvieto et al., 2023): a complex diagonal recurrence under one tanh layer."""

import torch
from torch import Tensor, nn

from crax.envs.base import Spec
from crax.representations.single_seed import Embedding, Encoder


class LRU(Encoder):
    """s′ = λ s + √(1 − |λ|²) B u and φ = tanh(norm(C s′ + D u)). The state holds Re s, and then Im s."""

    def __init__(
        self,
        spec: Spec,
        width: int,
        min_radius: float,
        max_radius: float,
        max_phase: float,
        layer_norm: bool,
    ) -> None:
        super().__init__(width, state_width=2 * width)
        # λ starts evenly spread over a sector of a ring. In these terms, no step can take it past |λ| = 1.
        squared_radius = torch.empty(width).uniform_(*sorted([min_radius**2, max_radius**2]))
        self.log_decay = nn.Parameter((-squared_radius.log() / 2).log())
        self.log_phase = nn.Parameter((max_phase * (1 - torch.rand(width))).log())
        self.input = Embedding(spec, 3 * width)  # B's two parts, and D
        self.output = nn.Parameter(torch.randn(2 * width, width) / (2 * width) ** 0.5)
        # A repeated token piles up in the slow units, and would saturate the tanh.
        self.norm = nn.LayerNorm(width, elementwise_affine=False) if layer_norm else nn.Identity()

    def forward(self, token: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        decay, phase = self.log_decay.exp(), self.log_phase.exp()
        cos, sin = (-decay).exp() * phase.cos(), (-decay).exp() * phase.sin()
        gain = (-(-2 * decay).expm1()).sqrt()
        (real, imaginary), (u_real, u_imaginary, direct) = state.chunk(2, -1), self.input(token).chunk(3, -1)
        state = torch.cat(
            [cos * real - sin * imaginary + gain * u_real, sin * real + cos * imaginary + gain * u_imaginary],
            -1,
        )
        return self.norm(state @ self.output + direct).tanh(), state
