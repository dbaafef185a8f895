"""The interface of a distribution over actions."""

from typing import NamedTuple

from torch import Tensor

from crax.envs.base import Spec, Token
from crax.ops.sparse import Sparse
from crax.population import Population


class Spread(NamedTuple):
    """How far a policy is from the uniform one. Each is [seeds]."""

    barrier: Tensor  # the mean of −log π over legal actions and steps, which has a gradient
    relative_entropy: Tensor  # from 0 for a policy that is certain, to 1 for the uniform one
    rarest_action: Tensor | None  # the least of the actions' mean probabilities where they are legal


class Distribution:
    """`outputs` are the actor's: [seeds, lanes, n_outputs] in acting, and [seeds, time, lanes, n] after."""

    n_outputs: int

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def blank(self, population: Population) -> Tensor:
        """An action for each lane, as the environment takes them."""
        raise NotImplementedError

    def restrict(self, outputs: Tensor, token: Token) -> Tensor:
        """Rules out what the history's last token says is illegal. The other methods take the result."""
        return outputs

    def sample(self, outputs: Tensor, stream: Tensor, out: Tensor) -> None:
        raise NotImplementedError

    def mode(self, outputs: Tensor, out: Tensor) -> None:
        raise NotImplementedError

    def log_prob_and_entropy(self, outputs: Tensor, action: Sparse) -> tuple[Tensor, Tensor]:
        """For an action as a token holds it → each [seeds, time, lanes]."""
        raise NotImplementedError

    def spread(self, outputs: Tensor, entropy: Tensor) -> Spread:
        """Given the mean entropy too: [seeds]."""
        raise NotImplementedError
