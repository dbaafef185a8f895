"""Self-prediction: the next φ, as a slowly following copy of the encoder has it, and the reward."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from crax.aux_tasks.base import AuxTask
from crax.envs.base import Spec
from crax.envs.window import Window
from crax.metrics.logs import Losses
from crax.networks import MLP, Size
from crax.population import Population, per_seed_mean
from crax.population.tensors import map_tensors
from crax.representations.base import Representation


class Latent(AuxTask):
    """A constant φ would predict itself perfectly. The reward's term is what rules that out."""

    def __init__(
        self,
        population: Population,
        spec: Spec,
        x: Size,
        width: int,
        target_rate: float,
        reward_weight: float,
    ) -> None:
        super().__init__()
        self.target_rate, self.reward_weight = target_rate, reward_weight
        self.network = MLP(population, [x, spec.action_size], width, x.width + 1, gain=1.0)
        self.largest_reward = nn.Buffer(population.zeros(1, 1) + 1e-12)

    def attach(self, encoder: Representation) -> None:
        self.target = deepcopy(encoder).requires_grad_(False)
        self.pairs = list(zip(self.target.parameters(), encoder.parameters(), strict=True))

    def forward(self, x: Tensor, window: Window) -> Losses:
        """Squared errors: of the next φ within episodes, and of r in units of the largest |r|."""
        following = self._following(window)
        self.largest_reward.clamp_(min=window.reward.abs().amax((1, 2), keepdim=True))
        predicted = self.network(x, window.one_hot_action)
        next_phi = per_seed_mean((predicted[..., :-1] - following).square().mean(-1) * ~window.done)
        reward = per_seed_mean((predicted[..., -1] - window.reward / self.largest_reward).square())
        return {
            "aux_loss": next_phi + self.reward_weight * reward,
            "next_phi_loss": next_phi,
            "reward_loss": reward,
        }

    @torch.no_grad()
    def _following(self, window: Window) -> Tensor:
        """Moves the target a little. Returns its φ of each next history: [seeds, time, lanes, width]."""
        for slow, weight in self.pairs:
            slow.add_(self.target_rate * (weight - slow))
        tokens, first = map_tensors(
            lambda own, then: torch.cat([own, then[:, -1:]], dim=1),
            (window.token, window.first),
            (window.outcome, window.done),
        )
        return self.target.unroll(window.memory, tokens, first)[:, 1:]  # type: ignore[call-overload]
