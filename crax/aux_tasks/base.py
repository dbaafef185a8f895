"""The interface of an auxiliary task."""

from torch import Generator, Tensor, nn

from crax.envs.window import Window
from crax.metrics.logs import Losses
from crax.representations.base import Representation


class AuxTask(nn.Module):
    lr_factor = 1.0  # on the rate of the weights that only its loss trains

    def attach(self, encoder: Representation) -> None:
        """Called once, with the encoder that this task trains."""

    def inform(self, actor: nn.Module) -> nn.Module:
        """Called once. A task may return an actor that also reads its predictions."""
        return actor

    def forward(self, x: Tensor, window: Window) -> Losses:
        """Given x = φ(h) [seeds, time, lanes, width]: "aux_loss" to minimise, and anything else to log."""
        raise NotImplementedError

    def log_likelihood(self, x: Tensor, window: Window, generator: Generator) -> Tensor | None:
        """For the measures: the log of an unbiased estimate of Pr(o, r | h, a), [seeds, time, lanes].

        Noise comes from `generator`, and is shared by the seeds. None if the task predicts no such thing.
        """
        return None
