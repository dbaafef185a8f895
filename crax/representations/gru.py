"""GRU: a learned summary of the whole history."""

from functools import partial

import torch
from torch import Tensor

from crax.envs.base import Spec
from crax.errors import require
from crax.networks import Size, input_weights
from crax.ops.checked import Checked, Entry
from crax.ops.eligibility import Eligibility, advance, connect
from crax.ops.gru import GRUWeights, gru_step, gru_unroll
from crax.ops.sparse import Sparse
from crax.population import Population
from crax.representations.base import Memory, Representation

MAX_TRACE_BYTES = 2e9


class GRU(Representation):
    """Its memory is h, and the gates that the backward pass reuses."""

    def __init__(self, population: Population, spec: Spec, width: int, keep_bias: float) -> None:
        super().__init__()
        self.population = population
        self.size = Size(width, width)
        token = Size(spec.token_width, spec.token_entries)
        self.input = input_weights(population, [token], 3 * width, gain=1)
        self.input_bias = population.parameter(3 * width)
        # Units start with a range of time scales, so that the distant past reaches a loss at all.
        self.input_bias.data[:, width : 2 * width] = torch.linspace(0, keep_bias, width)
        self.hidden = population.parameter(width, 3 * width, std=width**-0.5)
        self.hidden_bias = population.parameter(3 * width)
        self.weights = GRUWeights(self.input, self.input_bias, self.hidden, self.hidden_bias)
        self._step_is_checked = Checked(self._step_code)

    def blank(self, *shape: int) -> Memory:
        return tuple(self.population.zeros(*shape, n * self.size.width) for n in (1, 4))

    def step(self, memory: Memory, token: Sparse, first: Tensor, out: Memory) -> None:
        gru_step(self.weights, memory[0], token, first, out)

    def features(self, memory: Memory) -> Tensor:
        return memory[0]

    def unroll(self, memory: Memory, tokens: Sparse, first: Tensor, stepped: Memory | None = None) -> Tensor:
        # Another `step` may leave something else than the gates of these equations.
        return gru_unroll(
            self.weights, memory[0], tokens, first, stepped if self._step_is_checked() else None
        )

    def blank_trace(self) -> Memory:
        lanes, inputs = self.population.lanes, self.input.shape[1]
        size = 4 * lanes * inputs * 2 * self.size.width
        require(
            size <= MAX_TRACE_BYTES,
            f"eligibility traces would take {size / 1e9:.1f} GB a seed. "
            "Lower lanes, or set learner.eligibility_traces=false",
        )
        zeros = partial(self.population.zeros, lanes, inputs)
        return Eligibility(zeros(2 * self.size.width), zeros(dtype=torch.bool))

    def connect(self, memory: Memory, trace: Memory) -> Memory:
        return connect(memory[0], self.input, Eligibility(*trace)), *memory[1:]

    def advance(self, trace: Memory, memory: Memory, tokens: Sparse, first: Tensor, stepped: Memory) -> None:
        advance(Eligibility(*trace), memory[0], tokens, first, *stepped[:2])

    def _step_code(self) -> list[Entry]:
        return [(self, "step")]
