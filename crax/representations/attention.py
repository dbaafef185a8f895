"""One layer of causal attention over the latest tokens of the episode."""

import torch
from torch import Tensor, nn

from crax.envs.base import Spec
from crax.representations.single_seed import Embedding, Encoder


class Attention(Encoder):
    """The heads share one vector for each token, as its key and its value, which keeps the state small.

    The state holds those vectors, the latest first, each ending in a 1 that tells it from padding.
    """

    def __init__(self, spec: Spec, width: int, memory: int, heads: int, head_width: int) -> None:
        super().__init__(width, state_width=memory * (head_width + 1))
        self.sizes = [head_width, heads * head_width, width]
        self.input = Embedding(spec, sum(self.sizes))  # a token's vector, its queries, and a path around them
        self.age = nn.Parameter(0.1 * torch.randn(memory, head_width))
        self.output = nn.Parameter(torch.randn(heads * head_width, width) / (heads * head_width) ** 0.5)

    def forward(self, token: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        new, queries, direct = self.input(token).split(self.sizes, dim=-1)
        memory, head_width = self.age.shape
        state = torch.cat([new, torch.ones_like(new[:, :1]), state[:, : -head_width - 1]], dim=-1)
        vectors, present = state.unflatten(-1, (memory, -1)).split([head_width, 1], dim=-1)
        vectors = vectors + self.age  # [lanes, memory, head_width]
        scores = queries.unflatten(-1, (-1, head_width)) @ vectors.mT / head_width**0.5
        read = scores.masked_fill(present.mT == 0, -torch.inf).softmax(-1) @ vectors
        return (read.flatten(1) @ self.output + direct).tanh(), state
