"""What the rest of crax knows of an environment."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn

from crax.envs.pomdp import POMDP
from crax.ops.sparse import Sparse


@dataclass(frozen=True)
class Spec:
    """The sizes of a problem.

    A history is a sequence of tokens. A token is a sparse vector with these entries, in order: the
    action, one-hot, with an extra class for an episode's start; each categorical part of the
    observation, one-hot; and each real part. Finite POMDPs have no first observation: its value is 0.
    """

    n_actions: int
    categories: tuple[int, ...]  # the number of classes of each categorical part
    n_reals: int
    rewards: tuple[float, ...] | None  # every possible reward, in rising order, if they are known
    discount: float
    model: POMDP | None = None

    @property
    def token_entries(self) -> int:
        return 1 + len(self.categories) + self.n_reals

    @property
    def token_width(self) -> int:
        return self.first_observation + self.observation_width

    @property
    def observation_width(self) -> int:
        return sum(self.categories) + self.n_reals

    @property
    def first_observation(self) -> int:
        """The index in a token at which the observation begins."""
        return self.n_actions + 1


class Transition(NamedTuple):
    """What follows an action. Each is [seeds, lanes, ...]."""

    reward: Tensor
    terminal: Tensor  # the episode ended by itself
    done: Tensor  # it ended, or was cut by a time limit
    outcome: Sparse  # the action and the observation that followed it
    token: Sparse  # the same, except where done: there, the first token of the next episode


class Environment(nn.Module):
    """A copy of a problem in every lane of every seed. Its `state_dict` is all that it needs to go on."""

    spec: Spec
    horizon: int | None = None  # the time limit, if it has one that is known

    def reset(self) -> Sparse:
        """Starts an episode in every lane, and returns their first tokens: [seeds, lanes, entries]."""
        raise NotImplementedError

    def step(self, action: Tensor, out: Transition) -> None:
        """Takes the actions [seeds, lanes]. A lane whose episode ends starts the next one at once."""
        raise NotImplementedError

    # For stepping a loaded agent by hand. These need one seed and one lane.

    def export(self) -> Any:
        """A new copy of the problem, as a Gymnasium environment."""
        raise NotImplementedError

    def token(self, action: int | None, observation: Any) -> Sparse:
        """For that copy's observation after an action, or after None at a reset: [1, 1, entries]."""
        raise NotImplementedError

    def decode(self, action: int) -> Any:
        """An action's number, as that copy takes it."""
        return action
