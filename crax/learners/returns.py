"""Advantages."""

from torch import Tensor

from crax.ops.scan import reverse_scan


def advantages(
    r_t: Tensor,
    v_t: Tensor,
    v_tp1: Tensor,
    terminal_t: Tensor,
    done_t: Tensor,
    discount: float,
    gae_lambda: Tensor | float,
) -> Tensor:
    """GAE: A_t = δ_t + γλ A_{t+1} within an episode, where δ_t = r_t + γ V(h_{t+1}) − V(h_t).

    v_tp1 is the value of the history that truly follows, which counts at a time limit but not in a
    terminal state. All are [seeds, time, lanes], or broadcast to it.
    """
    delta_t = r_t + discount * v_tp1.masked_fill(terminal_t, 0) - v_t
    return reverse_scan(delta_t, discount * gae_lambda * ~done_t)
