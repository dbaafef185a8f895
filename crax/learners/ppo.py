"""Proximal policy optimisation (Schulman et al., 2017), with the whole window as its one minibatch."""

from torch import Tensor

from crax.learners.losses import actor_critic_loss, clipped_surrogate_loss
from crax.learners.single_seed import Batch, Learner
from crax.metrics.logs import Losses


class PPO(Learner):
    def __init__(self, epochs: int, clip: float) -> None:
        super().__init__()
        self.epochs, self.clip = epochs, clip

    def forward(self, logits: Tensor, value: Tensor, batch: Batch) -> Losses:
        """A2C's loss, with the clipped surrogate as its policy term."""
        log_pi = logits.log_softmax(-1)
        ratio = (log_pi - batch.logits.log_softmax(-1)).gather(-1, batch.action).squeeze(-1).exp()
        policy_loss = clipped_surrogate_loss(ratio, batch.advantage, self.clip)
        entropy, weights = -(log_pi.exp() * log_pi).sum(-1), (batch.entropy_weight, batch.value_weight)
        loss, logs = actor_critic_loss(policy_loss, entropy, value - batch.target, *weights)
        clipped = ratio != ratio.clamp(1 - self.clip, 1 + self.clip)
        return {"rl_loss": loss, **logs, "clipped_share": clipped.float().mean()}
