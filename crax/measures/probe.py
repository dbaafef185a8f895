"""A linear probe: ridge regression from φ(h) to the belief's marginals."""

from collections.abc import Callable

import torch
from torch import Tensor

from crax.measures.histories import Histories

RIDGE = 1e-4  # times the features' mean variance, so that the score does not depend on their scale
STILL = 1e-10  # a smaller variance is only rounding


class Ridge:
    """Ridge regression from x [n, width] to y [n, values]."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.mean, self.prior = x.mean(0), y.mean(0)
        centred = x - self.mean
        self.gram = (centred.T @ centred).double() / len(x)
        self.cross = (centred.T @ y).double() / len(x)

    def decoder(self, part: slice = slice(None)) -> Callable[[Tensor], Tensor]:
        """From these columns of φ alone: [n, width] → [n, values]. They need not be probabilities."""
        gram = self.gram[part, part]
        system = gram + (RIDGE * gram.diag().mean() + STILL) * torch.eye(len(gram))
        weights = torch.linalg.solve(system, self.cross[part]).float()
        return lambda features: torch.addmm(self.prior, features[:, part] - self.mean[part], weights)


class Probe(Ridge):
    """Fitted to φ(h) [histories, width] outside the held-out lanes.

    `further` [n, values] holds the marginals of more histories to fit. Their φ(h) are the last n rows.
    """

    def __init__(self, histories: Histories, features: Tensor, further: Tensor | None = None) -> None:
        self.histories = histories
        x, y = features[: histories.fitted], histories.marginals[: histories.fitted]
        if further is not None:
            x, y = torch.cat([x, features[len(histories.marginals) :]]), torch.cat([y, further])
        super().__init__(x, y)

    def scores(self, held_out: Tensor, part: slice) -> dict[str, float]:
        """R² = 1 − the squared error / that of the fitted histories' mean, given the held-out φ(h)."""
        truth, hidden = self.histories.marginals[self.histories.held_out], self.histories.hidden
        error = (self.decoder(part)(held_out) - truth).square().sum(0)
        spread = (self.prior - truth).square().sum(0)

        def r2(error: Tensor, spread: Tensor) -> float:
            return float(1 - error / spread) if spread > STILL * len(truth) else torch.nan

        return {
            "belief_r2": r2(error.sum(), spread.sum()),
            "hidden_r2": r2(error[hidden].sum(), spread[hidden].sum()),
        }
