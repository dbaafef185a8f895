"""What the parts of a method log at each update, by name."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from crax.errors import CraxError, require
from crax.metrics.names import EPISODE_METRICS, EPISODES, EVALUATION_METRICS, is_measure

Losses = dict[str, Tensor]  # each [seeds]


class Logs(Mapping[str, Tensor]):
    """An update's losses in one table [seeds, names], without gradients."""

    def __init__(self, names: tuple[str, ...], table: Tensor) -> None:
        self.names, self.table = names, table

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.names:
            raise KeyError(name)
        return self.table[:, self.names.index(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def named_losses(result: Tensor | Losses, main: str, owner: nn.Module) -> Losses:
    """What one seed's `forward` returned: the loss alone, or under `main` among others to log."""
    losses = result if isinstance(result, dict) else {main: result}
    require(
        main in losses and all(isinstance(loss, Tensor) and loss.ndim == 0 for loss in losses.values()),
        f"{type(owner).__name__}.forward must return one number as a tensor, or a dict of them with '{main}'",
    )
    for name in losses:
        reserved = name in (*EPISODE_METRICS, *EVALUATION_METRICS, EPISODES, "step") or is_measure(name)
        require(not reserved, f"{type(owner).__name__} logs '{name}', which crax uses. Choose another name")
    return losses


def together(*parts: Losses) -> Logs:
    logs: Losses = {}
    for part in parts:
        if twice := logs.keys() & part.keys():
            raise CraxError(f"two parts of the method log '{min(twice)}'. Choose another name")
        logs |= part
    return Logs(tuple(logs), torch.cat([value.detach()[:, None] for value in logs.values()], dim=1))
