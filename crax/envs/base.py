"""What the rest of crax knows of an environment."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn

from crax.envs.pomdp import POMDP
from crax.networks import Size
from crax.ops.sparse import Sparse

THUMBNAIL = 6  # cells along each side


@dataclass(frozen=True)
class Spec:
    """The sizes of a problem.

    A history is a sequence of tokens. A token is a sparse vector with these entries, in order: each part
    of the action, one-hot or real, or else the extra class for an episode's start; each categorical part
    of the observation, one-hot; each real part, ending in a picture's thumbnail; and a mask that is 1 for
    each action that is legal next. Finite POMDPs have no first observation: its value is 0.
    """

    n_actions: int  # the classes of all of an action's parts together, or its numbers if it is continuous
    categories: tuple[int, ...]  # the number of classes of each categorical part
    n_reals: int
    rewards: tuple[float, ...] | None  # every possible reward, in rising order, if they are known
    discount: float
    model: POMDP | None = None
    action_parts: tuple[int, ...] = ()  # the classes of each, unless an action is one choice
    continuous: bool = False  # an action's numbers lie from −1 to 1
    masked: bool = False
    picture: tuple[int, int, int] | None = None  # height, width and channels
    state: Size | None = None  # of the hidden state as a sparse vector, if the problem can tell it
    shows_mask: bool = True  # if not, encoders get tokens without it

    @property
    def action_entries(self) -> int:
        return self.n_actions if self.continuous else len(self.action_parts) or 1

    @property
    def action_size(self) -> Size:
        return Size(self.n_actions, self.action_entries)

    @property
    def n_masks(self) -> int:
        return self.n_actions * self.masked

    @property
    def n_thumbnail(self) -> int:
        """How many of the reals are a coarse copy of the picture, for an auxiliary task to predict."""
        return THUMBNAIL**2 * self.picture[2] if self.picture else 0

    @property
    def token_entries(self) -> int:
        return self.action_entries + len(self.categories) + self.n_reals + self.n_masks

    @property
    def token_width(self) -> int:
        return self.first_observation + self.observation_width

    @property
    def observation_width(self) -> int:
        return sum(self.categories) + self.n_reals + self.n_masks

    @property
    def vector_width(self) -> int:
        """Of all of an observation but its picture."""
        return self.observation_width - self.n_thumbnail

    @property
    def first_observation(self) -> int:
        """The index in a token at which the observation begins."""
        return self.n_actions + 1


class PictureToken(NamedTuple):
    """A token with its picture beside it, which only an embedding reads."""

    index: Tensor
    value: Tensor
    picture: Tensor  # [..., height, width, channels], as bytes

    def dense(self, width: int) -> Tensor:
        return Sparse(self.index, self.value).dense(width)


Token = Any  # a Sparse, or a PictureToken


class Transition(NamedTuple):
    """What follows an action. Each is [seeds, lanes, ...]."""

    reward: Tensor
    terminal: Tensor  # the episode ended by itself
    done: Tensor  # it ended, or was cut by a time limit
    outcome: Token  # the action and the observation that followed it
    token: Token  # the same, except where done: there, the first token of the next episode
    # If they are asked for: the hidden state that the action was taken in, and the one that it led to.
    state: Sparse | tuple[()] = ()
    next_state: Sparse | tuple[()] = ()


class Environment(nn.Module):
    """A copy of a problem in every lane of every seed. Its `state_dict` is all that it needs to go on."""

    spec: Spec
    horizon: int | None = None  # the time limit, if it has one that is known
    cuts_at_horizon = False  # True if it cuts an episode there and nowhere else
    # For each episode that ended, if it has `info`: its seed's place, and the numbers. Readers empty it.
    infos: list[tuple[int, dict[str, float]]] | None = None

    def reset(self) -> Token:
        """Starts an episode in every lane, and returns their first tokens: [seeds, lanes, entries]."""
        raise NotImplementedError

    def step(self, action: Tensor, out: Transition) -> None:
        """Takes the actions [seeds, lanes, ...]. A lane whose episode ends starts the next one at once."""
        raise NotImplementedError

    # For stepping a loaded agent by hand. These need one seed and one lane.

    def export(self) -> Any:
        """A new copy of the problem, as a Gymnasium environment."""
        raise NotImplementedError

    def token(self, action: Any, observation: Any, mask: Any = None) -> Token:
        """For that copy's observation after an action, or after None at a reset: [1, 1, entries]."""
        raise NotImplementedError

    def decode(self, action: Any) -> Any:
        """An action, as that copy takes it."""
        return action
