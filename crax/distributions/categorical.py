"""One choice among several actions, of which a mask may rule some out."""

import torch
from torch import Tensor

from crax.distributions.base import Distribution, Spread
from crax.envs.base import Spec, Token
from crax.ops.categorical import log_prob_and_entropy, most_likely, sample
from crax.ops.masks import log_barrier, mask_logits
from crax.ops.sparse import Sparse
from crax.population import Population


class Categorical(Distribution):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.n_outputs, self.sizes = spec.n_actions, spec.action_parts or (spec.n_actions,)

    def blank(self, population: Population) -> Tensor:
        return population.zeros(population.lanes, dtype=torch.long)

    def restrict(self, outputs: Tensor, token: Token) -> Tensor:
        return mask_logits(outputs, token.value) if self.spec.masked else outputs

    def sample(self, outputs: Tensor, stream: Tensor, out: Tensor) -> None:
        sample(outputs, stream, out)

    def mode(self, outputs: Tensor, out: Tensor) -> None:
        most_likely(outputs, out)

    def log_prob_and_entropy(self, outputs: Tensor, action: Sparse) -> tuple[Tensor, Tensor]:
        return log_prob_and_entropy(outputs, self.sizes, action.index)

    def spread(self, outputs: Tensor, entropy: Tensor) -> Spread:
        barrier, most_entropy, chances = log_barrier(outputs, self.sizes)
        return Spread(barrier, (entropy / most_entropy).where(most_entropy > 0, 1), chances.amin(1))
