"""Advantage actor-critic."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from crax.learners.base import ActorCritic, NextValues, Objective
from crax.losses import Losses
from crax.ops.categorical import log_prob_and_entropy
from crax.population import per_seed_mean
from crax.representations.base import Features
from crax.window import Window


class A2C(ActorCritic):
    """Every term is free of the rewards' scale, so that one setting suits problems with any."""

    def objectives(self, window: Window, next_values: NextValues, progress: float) -> Iterator[Objective]:
        yield lambda features: self.loss(features, window, next_values, progress)

    def loss(
        self, features: Sequence[Features], window: Window, next_values: NextValues, progress: float
    ) -> tuple[Tensor, Losses]:
        """(−A log π − τ H) / rms(A) + value_weight · ((V − target) / rms(target))², as [seeds].

        Dividing both policy terms alike leaves the policy that they favour as it is.
        """
        self.rescale(window)
        log_pi, entropy = log_prob_and_entropy(self.actor(*features), (self.spec.n_actions,), window.action)
        value = self.critic(*features)
        advantage, target, spread, temperature = self.targets(value, window, next_values, progress)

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
