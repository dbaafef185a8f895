"""Proximal policy optimisation (Schulman et al., 2017), with the whole window as its one minibatch."""

from torch import Tensor

from crax.learners.losses import actor_critic_loss, clipped_surrogate_loss
from crax.learners.single_seed import Batch, Learner
from crax.metrics.logs import Losses


class PPO(Learner):
    any_actions = True

    def __init__(self, epochs: int, clip: float) -> None:
        super().__init__()
        self.epochs, self.clip = epochs, clip

    def forward(self, logits: Tensor, value: Tensor, batch: Batch) -> Losses:
        """A2C's loss, with the clipped surrogate as its policy term."""
        ratio = (batch.log_pi - batch.old_log_pi).exp()
        policy_loss = clipped_surrogate_loss(ratio, batch.advantage, self.clip)
        weights = batch.entropy_weight, batch.value_weight
        loss, logs = actor_critic_loss(policy_loss, batch.entropy, value - batch.target, *weights)
        clipped = ratio != ratio.clamp(1 - self.clip, 1 + self.clip)
        return {"rl_loss": loss, **logs, "clipped_share": clipped.float().mean()}
