"""A stretch of experience."""

from typing import NamedTuple

from torch import Tensor, ones_like

from crax.ops.sparse import Sparse


class Window(NamedTuple):
    """Consecutive steps in every lane. Each is [seeds, time, lanes, ...]."""

    token: Sparse  # the last token of the history h_t
    first: Tensor  # h_t begins an episode
    outcome: Sparse  # a_t, and the observation that followed it
    reward: Tensor
    terminal: Tensor  # a_t ended the episode
    done: Tensor  # it ended there, or was cut by a time limit
    memory: tuple[Tensor, ...] = ()  # an auxiliary task gets its encoder's, from before the first step

    @property
    def action(self) -> Tensor:
        """[seeds, time, lanes, 1]"""
        return self.outcome.index[..., :1].contiguous()

    @property
    def one_hot_action(self) -> Sparse:
        return Sparse(self.action, ones_like(self.reward)[..., None])
