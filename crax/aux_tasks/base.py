"""The interface of an auxiliary task."""

from torch import Tensor, nn

from crax.window import Window

Losses = dict[str, Tensor]  # each [seeds]


class AuxTask(nn.Module):
    def forward(self, x: Tensor, window: Window) -> Losses:
        """Given x = φ(h) [seeds, time, lanes, width]: "aux_loss" to minimise, and anything else to log."""
        raise NotImplementedError
