"""What the parts of a method log at each update, by name."""

from torch import Tensor, nn

from crax.errors import CraxError, require
from crax.metrics.names import EPISODE_METRICS, EPISODES, EVALUATION_METRICS, is_measure

Losses = dict[str, Tensor]  # each [seeds]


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


def together(*parts: Losses) -> Losses:
    logs: Losses = {}
    for part in parts:
        if twice := logs.keys() & part.keys():
            raise CraxError(f"two parts of the method log '{min(twice)}'. Choose another name")
        logs |= part
    return logs
