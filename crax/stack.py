"""A module for each seed, as one module with a leading seed axis."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from crax.errors import require
from crax.metrics import EPISODE_METRICS, is_measure
from crax.ops.trace import Trace
from crax.population import Losses, Population

_UNBATCHABLE = nn.RNNBase | nn.LSTMCell
_LOGGED = (*EPISODE_METRICS, "step", "grad_norm", "aux_grad_norm")


class Stack(nn.Module):
    """Each seed's module is built under a torch seed of its own, whoever its neighbours are."""

    def __init__(self, population: Population, make: Callable[[], nn.Module]) -> None:
        super().__init__()
        modules = []
        for seed in population.torch_seeds():
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                modules.append(make())
        self.module: Any = modules[0]
        recurrent = [type(own).__name__ for own in self.module.modules() if isinstance(own, _UNBATCHABLE)]
        require(
            not recurrent,
            f"{type(self.module).__name__} uses nn.{''.join(recurrent[:1])}, which torch cannot batch over "
            "seeds. Write its step with tensor operations, as crax/representations/lstm.py does",
        )
        _stack_into_first(modules, population.device)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls `function(module, *arguments)` for each seed. Tensors in and out have a leading seed axis."""
        return self._run(function, self._state(), *arguments)

    def trace(self, function: Callable[..., Any], *examples: Tensor) -> Trace:
        """`run` without its overhead, for arguments with the shapes of these."""
        return Trace(partial(self._run, function), self._state(), *examples)

    def _state(self) -> dict[str, Tensor]:
        return dict(self.named_parameters()) | dict(self.named_buffers())

    def _run(self, function: Callable[..., Any], state: dict[str, Tensor], *arguments: Any) -> Any:
        def one_seed(own_state: dict[str, Tensor], *own: Any) -> Any:
            return functional_call(self, own_state, (function, *own))

        return torch.vmap(one_seed, randomness="different")(state, *arguments)

    def forward(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self.module, *arguments)


def named_losses(result: Tensor | Losses, main: str, owner: nn.Module, taken: Sequence[str] = ()) -> Losses:
    """What one seed's `forward` returned: the loss alone, or under `main` among others to log."""
    losses = result if isinstance(result, dict) else {main: result}
    require(
        main in losses and all(isinstance(loss, Tensor) and loss.ndim == 0 for loss in losses.values()),
        f"{type(owner).__name__}.forward must return one number as a tensor, or a dict of them with '{main}'",
    )
    for name in losses:
        reserved = name in (*taken, *_LOGGED) or is_measure(name)
        require(not reserved, f"{type(owner).__name__} logs '{name}', which crax uses. Choose another name")
    return losses


def _stack_into_first(modules: list[nn.Module], device: torch.device) -> None:
    stacked: dict[Tensor, Tensor] = {}  # by the first seed's tensor, so that tied weights stay tied
    for twins in zip(*(module.modules() for module in modules), strict=True):
        own = {"recurse": False, "remove_duplicate": False}
        for name, first in [*twins[0].named_parameters(**own), *twins[0].named_buffers(**own)]:  # type: ignore[arg-type]
            if first not in stacked:
                values = torch.stack([getattr(twin, name).detach() for twin in twins]).to(device)
                is_weight = isinstance(first, nn.Parameter)
                stacked[first] = type(first)(values, first.requires_grad) if is_weight else values
            setattr(twins[0], name, stacked[first])
