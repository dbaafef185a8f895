"""Advantage actor-critic."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from crax.aux_tasks.base import Losses
from crax.envs.base import Spec
from crax.learners.critic import Critic, RunningRMS
from crax.learners.returns import advantages
from crax.networks import MLP, Size
from crax.ops.categorical import log_prob_and_entropy
from crax.population import PerSeed, Population, per_seed_mean
from crax.representations.base import Features
from crax.window import Window

# The least scale of values and advantages, in units of the largest |reward|, so noise is not magnified.
FLOOR = 0.01


class A2C(nn.Module):
    """Every term is free of the rewards' scale, so that one setting suits problems with any."""

    def __init__(
        self,
        population: Population,
        spec: Spec,
        sizes: Sequence[Size],
        width: int,
        gae_lambda: PerSeed,
        value_weight: PerSeed,
        entropy_weight: PerSeed,
        final_entropy_weight: PerSeed,
        normalisation_rate: float,
        entropy_decay_share: PerSeed = 1.0,
    ) -> None:
        super().__init__()
        self.population, self.spec = population, spec
        self.gae_lambda = population.tensor(gae_lambda, torch.float32).view(-1, 1, 1)
        self.value_weight = population.tensor(value_weight, torch.float32)
        schedule = entropy_weight, final_entropy_weight, entropy_decay_share
        self.schedules = list(zip(*map(population.each, schedule), strict=True))
        self.actor = MLP(population, sizes, width, spec.n_actions, gain=0.01)
        self.critic = Critic(population, sizes, width)
        self.largest_reward = nn.Buffer(population.zeros() + 1e-12)  # seen so far
        self.target_rms = RunningRMS(population, normalisation_rate)
        self.advantage_rms = RunningRMS(population, normalisation_rate)

    def loss(
        self,
        features: Sequence[Features],
        window: Window,
        next_values: Callable[[Tensor, Critic], Tensor],
        progress: float,
    ) -> tuple[Tensor, Losses]:
        """(−A log π − τ H) / rms(A) + value_weight · ((V − target) / rms(target))², as [seeds].

        Dividing both policy terms alike leaves the policy that they favour as it is.
        """
        unit = self.largest_reward
        unit.clamp_(min=window.reward.abs().amax((1, 2)))
        self.critic.rescale(self.target_rms(FLOOR * unit).where(self.target_rms.weight > 0, unit))

        log_pi, entropy = log_prob_and_entropy(self.actor(*features), (self.spec.n_actions,), window.action)
        value = self.critic(*features)
        with torch.no_grad():
            following = next_values(value, self.critic)
            advantage = advantages(
                window.reward,
                value,
                following,
                window.terminal,
                window.done,
                self.spec.discount,
                self.gae_lambda,
            )
            target = value + advantage
            advantage -= per_seed_mean(advantage).view(-1, 1, 1)
            self.target_rms.add(target)
            self.advantage_rms.add(advantage)
            spread = self.advantage_rms(FLOOR * unit)

        temperature = self.population.tensor([decayed(*own, progress) for own in self.schedules]) * unit
        entropy = per_seed_mean(entropy)
        policy_loss = per_seed_mean(advantage * log_pi) / -spread
        entropy_loss = entropy * (-temperature / spread)
        value_loss = per_seed_mean(((value - target) / self.critic.scale).square())
        logs = {
            "entropy": entropy,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy_loss": entropy_loss,
        }
        return policy_loss + entropy_loss + self.value_weight * value_loss, logs


def decayed(first: float, last: float, share: float, progress: float) -> float:
    """Falls geometrically from `first` to `last` over this share of training, and then stays."""
    done = min(progress / share, 1)
    return first ** (1 - done) * last**done
