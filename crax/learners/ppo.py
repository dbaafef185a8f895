"""Proximal policy optimisation (Schulman et al., 2017), with the whole window as its one minibatch."""

from torch import Tensor

from crax.learners.plain import Batch, Learner
from crax.losses import Losses


class PPO(Learner):
    def __init__(self, epochs: int, clip: float) -> None:
        super().__init__()
        self.epochs, self.clip = epochs, clip

    def forward(self, logits: Tensor, value: Tensor, batch: Batch) -> Losses:
        """−min(ρ A, clip(ρ, 1 ± ε) A), where ρ = π(a | h) / π_old(a | h), with A2C's other two terms."""
        log_pi = logits.log_softmax(-1)
        ratio = (log_pi - batch.logits.log_softmax(-1)).gather(-1, batch.action).squeeze(-1).exp()
        clipped = ratio.clamp(1 - self.clip, 1 + self.clip)
        policy_loss = -(ratio * batch.advantage).minimum(clipped * batch.advantage).mean()
        entropy = -(log_pi.exp() * log_pi).sum(-1).mean()
        value_loss = (value - batch.target).square().mean()
        return {
            "rl_loss": policy_loss - batch.entropy_weight * entropy + batch.value_weight * value_loss,
            "entropy": entropy,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "clipped_share": (ratio != clipped).float().mean(),
        }
