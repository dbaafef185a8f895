"""How beliefs are shown: by the model's own variables, or else state by state."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from crax.measures.beliefs import marginals
from crax.measures.histories import Histories


class Display:
    def __init__(self, histories: Histories) -> None:
        self.variables, self.legend = histories.variables, histories.model.legend()
        self.n_states = histories.model.n_states

    def describe(self) -> list[dict[str, Any]]:
        states = [name_of(self.legend.states, n) for n in range(self.n_states)]
        own = [{"name": v.name, "labels": v.labels, "cells": v.cells} for v in self.legend.variables]
        return own or [{"name": "State", "labels": states, "cells": []}]

    def exact(self, beliefs: csr_array) -> list[np.ndarray]:
        """For each variable that is shown: [n, values]."""
        if self.legend.variables:
            return [part.numpy() for part in marginals(beliefs, self.variables)]
        return [beliefs.toarray()]

    def decoded(self, outputs: Tensor) -> list[np.ndarray]:
        """The same from a probe's outputs, cut off at 0 and scaled to sum to 1."""
        parts = [p.clamp(min=1e-9).numpy() for p in outputs.split([len(v.labels) for v in self.variables], 1)]
        if not self.legend.variables:
            parts = [np.prod([p[:, v.of_state] for p, v in zip(parts, self.variables, strict=True)], axis=0)]
        return [part / part.sum(1, keepdims=True) for part in parts]


def name_of(names: Sequence[str], number: int, kind: str = "") -> str:
    """`kind` goes before what has only a number."""
    name = names[number] if names else str(number)
    return kind * name.isdigit() + name
