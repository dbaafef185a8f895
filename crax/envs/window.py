"""A stretch of experience."""

from typing import NamedTuple

from torch import Tensor, ones_like

from crax.envs.base import Token
from crax.errors import require
from crax.ops.sparse import Sparse


class Window(NamedTuple):
    """Consecutive steps in every lane. Each is [seeds, time, lanes, ...]."""

    token: Token  # the last token of the history h_t
    first: Tensor  # h_t begins an episode
    outcome: Token  # a_t, and the observation that followed it
    reward: Tensor
    terminal: Tensor  # a_t ended the episode
    done: Tensor  # it ended there, or was cut by a time limit
    memory: tuple[Tensor, ...] = ()  # an auxiliary task gets its encoder's, from before the first step
    action_entries: Sparse | tuple[()] = ()  # the outcome's, where an action is more than one choice
    state: Sparse | tuple[()] = ()  # s_t, if the critic reads it. Nothing else may
    next_state: Sparse | tuple[()] = ()
    clock: Sparse | tuple[()] = ()  # how long the episode has lasted before a_t, if the critic reads that
    next_clock: Sparse | tuple[()] = ()
    novelty: Tensor | tuple[()] = ()  # of each outcome, if the learner pays a bonus for it
    time_outs: Tensor | tuple[()] = ()  # [seeds]: the share of recent episodes, if the learner reheats

    def without_critic_inputs(self) -> Window:
        return self._replace(state=(), next_state=(), clock=(), next_clock=())

    @property
    def action(self) -> Tensor:
        """[seeds, time, lanes, 1], where an action is one choice."""
        require(not self.action_entries, "window.action is for one choice. Read window.one_hot_action")
        return self.outcome.index[..., :1].contiguous()

    @property
    def one_hot_action(self) -> Sparse:
        """Each discrete part of a_t one-hot, or its numbers if it is continuous."""
        if self.action_entries:
            return Sparse(*(part.contiguous() for part in self.action_entries))
        return Sparse(self.action, ones_like(self.reward)[..., None])
