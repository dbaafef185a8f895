"""An action with several discrete parts, each chosen on its own."""

from collections.abc import Callable
from functools import cache
from itertools import accumulate

import torch
from torch import Tensor

from crax.distributions.categorical import Categorical
from crax.ops.categorical import most_likely, sample
from crax.ops.sparse import Sparse
from crax.population import Population


class Independent(Categorical):
    """The parts' logits lie side by side, so its size is their sum."""

    def blank(self, population: Population) -> Tensor:
        return population.zeros(population.lanes, len(self.sizes), dtype=torch.long)

    def sample(self, outputs: Tensor, stream: Tensor, out: Tensor) -> None:
        self._each_part(lambda logits, chosen: sample(logits, stream, chosen), outputs, out)

    def mode(self, outputs: Tensor, out: Tensor) -> None:
        self._each_part(most_likely, outputs, out)

    def log_prob_and_entropy(self, outputs: Tensor, action: Sparse) -> tuple[Tensor, Tensor]:
        starts = _starts(self.sizes, outputs.device)
        return super().log_prob_and_entropy(outputs, action._replace(index=action.index - starts))

    def _each_part(self, choose: Callable[[Tensor, Tensor], None], outputs: Tensor, out: Tensor) -> None:
        chosen = out.new_empty(len(self.sizes), *out.shape[:2])
        for logits, own in zip(outputs.split(list(self.sizes), dim=-1), chosen, strict=True):
            choose(logits.contiguous(), own)
        out.copy_(chosen.movedim(0, -1))


@cache  # so that no update sends them to the device again
def _starts(sizes: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.tensor([*accumulate(sizes[:-1], initial=0)], device=device)
