"""A module for each seed, as one module with a leading seed axis."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from crax.errors import require
from crax.population import Population
from crax.population.layers import Layers, shared_layers

_UNBATCHABLE = nn.RNNBase | nn.LSTMCell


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
        return self._run(function, self._state(), None, *arguments)

    def recurrent(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`run` where the same weights serve many steps, in one call or in several."""
        return partial(self._run, function, self._state(), {})

    def _state(self) -> dict[str, Tensor]:
        return dict(self.named_parameters()) | dict(self.named_buffers())

    def _run(
        self, function: Callable[..., Any], state: dict[str, Tensor], layers: Layers | None, *arguments: Any
    ) -> Any:
        def one_seed(own_state: dict[str, Tensor], *own: Any) -> Any:
            with shared_layers(layers, own_state.values()):
                return functional_call(self, own_state, (function, *own))

        return torch.vmap(one_seed, randomness="different")(state, *arguments)

    def forward(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self.module, *arguments)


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
