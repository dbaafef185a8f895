"""A linear recurrent unit (Orvieto et al., 2023): a complex diagonal recurrence under one tanh layer."""

import torch
from torch import Tensor, nn

from crax.envs.base import Spec
from crax.ops import lru
from crax.representations.compiled import CompiledEncoder
from crax.representations.single_seed import Embedding


class LRU(CompiledEncoder):
    """s′ = λ s + √(1 − |λ|²) σ(G u) B u and φ = tanh(norm(C s′ + D u)). The state holds Re s, then Im s.

    A token's parts add up in B u. Without the gate σ(G u), s could not hold which action an observation
    followed, unless it held the whole sequence.
    """

    def __init__(
        self,
        spec: Spec,
        width: int,
        min_radius: float,
        max_radius: float,
        max_phase: float,
        layer_norm: bool,
        input_gate: bool = True,
    ) -> None:
        super().__init__(width, state_width=2 * width)
        # λ starts evenly spread over a sector of a ring. In these terms, no step can take it past |λ| = 1.
        squared_radius = torch.empty(width).uniform_(*sorted([min_radius**2, max_radius**2]))
        self.log_decay = nn.Parameter((-squared_radius.log() / 2).log())
        self.log_phase = nn.Parameter((max_phase * (1 - torch.rand(width))).log())
        self.input = Embedding(spec, (3 + input_gate) * width)  # B's two parts, D and G
        self.output = nn.Parameter(torch.randn(2 * width, width) / (2 * width) ** 0.5)
        # A repeated token piles up in the slow units, and would saturate the tanh.
        self.norm = nn.LayerNorm(width, elementwise_affine=False) if layer_norm else nn.Identity()
        self.kernels, self.kept_width = lru.KERNELS if layer_norm and input_gate else None, 4 * width + 1

    def coefficients(self) -> tuple[Tensor, Tensor, Tensor]:
        """Re λ, Im λ and √(1 − |λ|²)."""
        decay, phase = self.log_decay.exp(), self.log_phase.exp()
        radius = (-decay).exp()
        return radius * phase.cos(), radius * phase.sin(), (-(-2 * decay).expm1()).sqrt()

    def forward(self, token: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        cos, sin, gain = self.coefficients()
        real, imaginary = state.chunk(2, -1)
        u_real, u_imaginary, direct, *gate = self.input(token).split(self.width, -1)
        if gate:
            gain = gain * gate[0].sigmoid()
        state = torch.cat(
            [cos * real - sin * imaginary + gain * u_real, sin * real + cos * imaginary + gain * u_imaginary],
            -1,
        )
        return self.norm(state @ self.output + direct).tanh(), state

    def kernel_weights(self) -> tuple[Tensor, ...]:
        return self.input.weight, self.input.bias, self.output, torch.stack(self.coefficients(), dim=1)
