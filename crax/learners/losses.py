"""The terms of an actor-critic's loss, as pure functions.

Their inputs are [..., time, lanes], with or without a seed axis, and the losses are means over the last two.
"""

from torch import Tensor

from crax.metrics.logs import Losses
from crax.ops.scan import reverse_scan
from crax.ops.sums import window_mean


def advantages(
    r_t: Tensor,
    v_t: Tensor,
    v_tp1: Tensor,
    terminal_t: Tensor,
    done_t: Tensor,
    discount: Tensor | float,
    gae_lambda: Tensor | float,
) -> Tensor:
    """GAE: A_t = δ_t + γλ A_{t+1} within an episode, where δ_t = r_t + γ V(h_{t+1}) − V(h_t).

    v_tp1 is the value of the history that truly follows, which counts at a time limit but not in a
    terminal state. All are [seeds, time, lanes], or broadcast to it.
    """
    delta_t = r_t + discount * v_tp1.masked_fill(terminal_t, 0) - v_t
    return reverse_scan(delta_t, discount * gae_lambda * ~done_t)


def policy_gradient_loss(log_pi_t: Tensor, advantage_t: Tensor) -> Tensor:
    """−A_t log π(a_t | h_t)"""
    return -window_mean(advantage_t * log_pi_t)


def clipped_surrogate_loss(ratio_t: Tensor, advantage_t: Tensor, epsilon: float) -> Tensor:
    """−min(ρ_t A_t, clip(ρ_t, 1 ± ε) A_t), where ρ_t = π(a_t | h_t) / π_old(a_t | h_t)."""
    clipped_t = ratio_t.clamp(1 - epsilon, 1 + epsilon)
    return -window_mean((ratio_t * advantage_t).minimum(clipped_t * advantage_t))


def actor_critic_loss(
    policy_loss: Tensor, entropy_t: Tensor, error_t: Tensor, entropy_weight: Tensor, value_weight: Tensor
) -> tuple[Tensor, Losses]:
    """policy_loss − entropy_weight · H_t + value_weight · (V(h_t) − target_t)², and its terms to log."""
    entropy, value_loss = window_mean(entropy_t), window_mean(error_t * error_t)
    entropy_loss = -entropy_weight * entropy
    logs = {
        "entropy": entropy,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy_loss": entropy_loss,
    }
    return policy_loss + entropy_loss + value_weight * value_loss, logs
