"""SOAP (Vyas et al., 2024), on the side of each matrix that its inputs come from."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from crax.networks import Lookup, Output
from crax.ops.kernel import Callback
from crax.ops.products import add_product
from crax.training.optimizers import Adam

MOST_INPUTS = 1024  # of a matrix. A basis takes memory as their square, and time as their cube
SAMPLE_EVERY, KEEP = 4, 0.96  # steps between the gradients that the covariance takes in, and its decay


class Basis(nn.Module):
    """Follows the eigenvectors of the covariance of a matrix's gradients, over its inputs."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.inputs_last = isinstance(weight, Output)
        identity = torch.eye(weight.shape[1 + self.inputs_last], device=weight.device).repeat(
            len(weight), 1, 1
        )
        self.covariance = nn.Buffer(torch.zeros_like(identity))
        self.rows, self.columns = nn.Buffer(identity), nn.Buffer(identity.clone())  # the vectors, both ways

    def to_basis(self, x: Tensor) -> Tensor:
        return self._add_turned(torch.zeros_like(x), x, self.rows, self.columns)

    def add_from_basis(self, out: Tensor, x: Tensor) -> None:
        self._add_turned(out, x, self.columns, self.rows)

    def observe(self, gradient: Tensor) -> None:
        by_input = gradient.mT if self.inputs_last else gradient
        add_product(self.covariance.mul_(KEEP), by_input, by_input.mT)

    def renew(self, mean: Tensor, square: Tensor) -> None:
        """One step of orthogonal iteration. Adam's moments are carried over into the new basis."""
        # The identity's share keeps the vectors of inputs that have had no gradient yet.
        stretched = add_product(1e-20 * self.rows, self.rows, self.covariance)
        order = (stretched * self.rows).sum(2).argsort(dim=1, descending=True, stable=True)
        rows = torch.stack([torch.linalg.qr(own[n].T).Q.T for own, n in zip(stretched, order, strict=True)])
        change = add_product(torch.zeros_like(rows), rows, self.columns)
        for moment, turn in ((mean, change), (square, change.square())):
            moment.copy_(self._add_turned(torch.zeros_like(moment), moment, turn, turn.mT))
        self.rows.copy_(rows)
        self.columns.copy_(rows.mT)

    def _add_turned(self, out: Tensor, x: Tensor, turn: Tensor, transposed: Tensor) -> Tensor:
        return add_product(out, x, transposed) if self.inputs_last else add_product(out, turn, x)


class SOAP(Adam):
    """Adam in a basis in which a layer's inputs are uncorrelated.

    The units of φ move together, so plain Adam spends most of each step on a few of their combinations.
    Look-ups and biases are left to plain Adam.
    """

    ignores_progress = True

    def __init__(self, weights: Sequence[nn.Parameter], basis_steps: int, **settings: Any) -> None:
        super().__init__(weights, **settings)
        self.basis_steps = basis_steps
        self.turned = tuple(n for n, weight in enumerate(weights) if _has_basis(weight))
        self.bases: Any = nn.ModuleList(Basis(weights[n]) for n in self.turned)

    def move(
        self,
        used: tuple[int, ...],
        weights: Sequence[Tensor],
        gradients: Sequence[Tensor],
        scale: Tensor,
        *rest: Tensor,
    ) -> None:
        steps, turned = list(weights), list(gradients)
        bases = [
            (used.index(n), basis) for n, basis in zip(self.turned, self.bases, strict=True) if n in used
        ]
        Callback(self._follow)(tuple((used[k], basis, gradients[k]) for k, basis in bases), scale)
        for k, basis in bases:
            steps[k], turned[k] = torch.zeros_like(weights[k]), basis.to_basis(gradients[k])
        super().move(used, steps, turned, scale, *rest)
        for k, basis in bases:
            basis.add_from_basis(weights[k], steps[k])

    def _follow(self, matrices: Sequence[tuple[int, Basis, Tensor]], scale: Tensor) -> None:
        """The first bases are far off, so they are renewed at doubling intervals."""
        counts = self.counts[0].tolist()
        for n, basis, gradient in matrices:
            count = counts[n]
            is_due = count % self.basis_steps == 0 or (count < self.basis_steps and count.bit_count() == 1)
            if is_due or count % SAMPLE_EVERY == 0:
                basis.observe(gradient * scale.view(-1, 1, 1))
            if is_due:
                basis.renew(*self.moments[n])


def _has_basis(weight: Tensor) -> bool:
    is_dense_matrix = weight.ndim == 3 and not isinstance(weight, Lookup)
    return is_dense_matrix and weight.shape[1 + isinstance(weight, Output)] <= MOST_INPUTS
