"""A module for each seed, as one module with a leading seed axis."""

import random
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from crax.errors import CraxError
from crax.population import Population
from crax.population.attributes import as_state, from_state, is_same, plain_values, put_back
from crax.population.cells import use_plain_cells
from crax.population.checks import check_stackable
from crax.population.layers import Layers, shared_layers


class Stack(nn.Module):
    """Each seed's module is built under a random seed of its own, whoever its neighbours are."""

    def __init__(self, population: Population, make: Callable[[], nn.Module]) -> None:
        super().__init__()
        modules = []
        for seed in population.torch_seeds():
            with _seeded(seed):
                modules.append(make())
            use_plain_cells(modules[-1])
        check_stackable(modules)
        self.module: Any = modules[0]
        _stack_into_first(modules, population.device)
        self._seeds, self._as_built = len(modules), plain_values(self.module)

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
            left = dict(own_state)  # torch notes in it what the call assigns, and then takes that back
            with shared_layers(layers, own_state.values()):
                result = functional_call(self, left, (function, *own))
            if lost := [name.removeprefix("module.") for name in left if left[name] is not own_state[name]]:
                raise CraxError(
                    f"{type(self.module).__name__} assigns a new tensor to `{lost[0]}`, "
                    "which would be lost. Change it in place, as `copy_` and `+=` do"
                )
            return result

        return torch.vmap(one_seed, randomness="different")(state, *arguments)

    def forward(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self.module, *arguments)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """It has no tensors of its own, and saves the plain attributes that its module has changed."""
        values = plain_values(self.module).items()
        changed = {key: value for key, value in values if not is_same(value, self._as_built.get(key))}
        destination |= {prefix + key: value for key, value in as_state(changed, self._seeds).items()}

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:  # type: ignore[override]
        own = {
            key.removeprefix(prefix): state[key] for key in state if not key.startswith(f"{prefix}module.")
        }
        put_back(self.module, from_state(own))


@contextmanager
def _seeded(seed: int) -> Generator[None]:
    """The global random streams of torch, NumPy and Python, which are put back afterwards."""
    of_numpy, of_python = np.random.get_state(), random.getstate()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(of_numpy)
            random.setstate(of_python)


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
