"""Which encoders an agent has, and which loss trains each."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from torch import Tensor, nn

from crax.aux_tasks.base import AuxTask
from crax.envs.window import Window
from crax.metrics.logs import Losses
from crax.networks import Size
from crax.representations.base import Features, Representation
from crax.representations.gru import GRU

MakeEncoder = Callable[..., Representation]  # of the configured kind, unless it is given another
MakeTask = Callable[[Size], AuxTask]


class Topology(nn.Module):
    """The RL loss alone, on one encoder. Subclasses add the auxiliary task."""

    roles: tuple[str, ...] = ()  # names for the encoders, where there are several

    def __init__(self, make_encoder: MakeEncoder, make_task: MakeTask) -> None:
        super().__init__()
        self.encoders: Sequence[Representation] = nn.ModuleList([make_encoder()])  # type: ignore[assignment]
        self.task: AuxTask | None = None

    @cached_property
    def has_weights(self) -> bool:
        """Or other state. Without any, φ is the same in every seed and at every step."""
        return bool(self.state_dict())

    def for_rl(self, features: Sequence[Features]) -> Sequence[Features]:
        """What the actor and the critic read, given each encoder's φ(h)."""
        return features

    def aux_loss(self, features: Features, window: Window) -> tuple[Tensor | float, Losses]:
        """Given the last encoder's φ(h): the term added to the RL loss, [seeds], and what to log."""
        return 0.0, {}

    def aux_parameters(self) -> list[nn.Parameter]:
        """Those that only the auxiliary loss trains. They have a learning rate of their own."""
        return []


class RAux(Topology):
    """One encoder, trained by both losses."""

    task: AuxTask

    def __init__(self, make_encoder: MakeEncoder, make_task: MakeTask, weight: float) -> None:
        super().__init__(make_encoder, make_task)
        self.task = make_task(self.encoders[-1].size)
        self.weight = weight

    def aux_loss(self, features: Features, window: Window) -> tuple[Tensor, Losses]:
        losses = self.task(features, window)
        return self.weight * losses["aux_loss"], losses

    def aux_parameters(self) -> list[nn.Parameter]:
        return list(self.task.parameters())


class AuxOnly(RAux):
    """One encoder, trained by the auxiliary loss alone. The actor and the critic read it."""

    def __init__(self, make_encoder: MakeEncoder, make_task: MakeTask) -> None:
        super().__init__(make_encoder, make_task, weight=1.0)

    def for_rl(self, features: Sequence[Features]) -> Sequence[Features]:
        return *features[:-1], features[-1].detach()  # type: ignore[union-attr]

    def aux_parameters(self) -> list[nn.Parameter]:
        return [*self.encoders[-1].parameters(), *self.task.parameters()]


class CRAux(AuxOnly):
    """Two encoders, one for each loss. The actor and the critic read both."""

    roles = ("rl", "aux")

    def __init__(self, make_encoder: MakeEncoder, make_task: MakeTask) -> None:
        super().__init__(make_encoder, make_task)
        self.encoders.append(make_encoder())  # type: ignore[attr-defined]


class Mixed(AuxOnly):
    """CRAux in which the RL loss trains a GRU, whichever encoder the auxiliary loss trains."""

    roles = CRAux.roles

    def __init__(self, make_encoder: MakeEncoder, make_task: MakeTask, width: int, keep_bias: float) -> None:
        super().__init__(make_encoder, make_task)
        gru = make_encoder(partial(GRU, width=width, keep_bias=keep_bias))
        self.encoders.insert(0, gru)  # type: ignore[attr-defined]


class Twin(Topology):
    """CRAux's two encoders, both trained by the RL loss: its capacity without its task."""

    roles = ("first", "second")

    def __init__(self, make_encoder: MakeEncoder, make_task: MakeTask) -> None:
        super().__init__(make_encoder, make_task)
        self.encoders.append(make_encoder())  # type: ignore[attr-defined]
