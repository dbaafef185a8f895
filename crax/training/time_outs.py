"""Whether an agent has stopped being paid, which a learner may answer with more exploration."""

import torch
from torch import Tensor, nn

from crax.envs.window import Window
from crax.ops.novelty import first_visits
from crax.ops.sums import window_sum
from crax.population import Population


class TimeOuts(nn.Module):
    """The running share of episodes that reach a time limit without one positive reward.

    It is 0 until there has been such a reward, as a problem may have none.
    """

    def __init__(self, population: Population, rate: float = 0.01) -> None:
        super().__init__()
        self.rate = rate
        self.seen = nn.Buffer(population.zeros(population.lanes, 2, dtype=torch.bool))
        self.counts = nn.Buffer(population.zeros(3))  # of episodes that were paid, that ended, that were cut
        self.ever_paid = nn.Buffer(population.zeros(dtype=torch.bool))

    def forward(self, window: Window) -> Tensor:
        """Takes in a window → [seeds]."""
        pays = window.reward > 0
        first_pay = first_visits(self.seen, pays.long(), window.done) * pays
        events = [
            window_sum(own)[:, None] for own in (first_pay, window.done, window.done & ~window.terminal)
        ]
        paid, ended, cut = self.counts.mul_(1 - self.rate).add_(torch.cat(events, 1)).unbind(1)
        self.ever_paid.copy_(self.ever_paid.where(paid == 0, True))
        return (cut.minimum(ended - paid).relu() / ended).where(self.ever_paid & (ended > 0), 0)
