"""Advantage actor-critic."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from crax.envs.window import Window
from crax.learners.base import ActorCritic, NextValues, Objective
from crax.learners.losses import actor_critic_loss, policy_gradient_loss
from crax.metrics.logs import Losses
from crax.representations.base import Features


class A2C(ActorCritic):
    """Every term is free of the rewards' scale, so that one setting suits problems with any."""

    ignores_progress = True  # but for its schedules. A subclass must say so again

    def objectives(self, window: Window, next_values: NextValues, progress: Tensor) -> Iterator[Objective]:
        yield lambda features: self.loss(features, window, next_values, progress)

    def loss(
        self, features: Sequence[Features], window: Window, next_values: NextValues, progress: Tensor
    ) -> tuple[Tensor, Losses]:
        """(−A log π − τ H + β barrier) / rms(A) + value_weight · ((V − target) / rms(target))², as [seeds].

        Dividing the policy's terms alike leaves the policy that they favour as it is.
        """
        self.rescale(window)
        policy, value = self.policy(features, window), self.value(features, window)
        advantage, target, spread, temperature = targets = self.targets(value, window, next_values, progress)
        policy_loss = policy_gradient_loss(policy.log_pi, advantage) / spread
        error = (value - target) / self.critic.scale
        loss, logs = actor_critic_loss(
            policy_loss, policy.entropy, error, temperature / spread, self.value_weight
        )
        barrier, more = self.barrier(policy, targets, window)
        return loss + barrier, logs | more
