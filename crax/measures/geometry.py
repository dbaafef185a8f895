"""Both directions of b(h) = b(h′) ⇔ φ(h) = φ(h′), as distances between histories."""

import numpy as np
import torch
from torch import Tensor

from crax.envs.pomdp import Ints
from crax.measures.histories import LENGTH, Histories

MOST, CANDIDATES = 1024, 48
DIFFERENT = 0.25  # beliefs differ when a marginal probability does by this much


class Geometry:
    """Compares an anchor with three histories of other episodes.

    Its twin is a different history with the same belief. Its foil has a different belief, but as far as
    possible the same situation, the twin's length, and the anchor's last token just if the twin has it, so
    that none of those gives it away. Its stranger is another anchor.
    """

    def __init__(self, histories: Histories) -> None:
        random, episode = np.random.RandomState(1), histories.episode
        everyone, past = np.zeros_like(episode), histories.past
        anchor = np.arange(len(episode))[:, None]
        twins = _alike(histories.kind, anchor, random)
        fits = (episode[twins] != episode[anchor]) & (past[twins] != past[anchor])
        chosen = random.permutation(np.flatnonzero(fits.any(1)))[:MOST]
        anchor, twin = anchor[chosen], twins[chosen, fits[chosen].argmax(1)]

        foils = np.hstack([_alike(kind, anchor, random) for kind in (histories.situation, everyone)])
        marginals = histories.marginals
        gap = torch.stack([(marginals[own] - marginals[anchor[:, 0]]).abs().amax(1) for own in foils.T], 1)
        cost = abs(histories.age[foils] - histories.age[twin, None]).astype(float)
        last = histories.token.index.flatten(0, 1).numpy()
        cost += LENGTH * (
            (last[foils] == last[anchor]).all(-1) != (last[twin[:, None]] == last[anchor]).all(-1)
        )
        cost += len(episode) * (histories.situation[foils] != histories.situation[anchor])
        cost[(gap.numpy() < DIFFERENT) | (episode[foils] == episode[anchor])] = np.inf
        foil = np.take_along_axis(foils, cost.argmin(1)[:, None], 1)[:, 0]
        stranger = random.permutation(anchor[:, 0])
        self.rows: Ints = np.stack([anchor[:, 0], twin, foil, stranger])[:, np.isfinite(cost.min(1))]

    def squares(self, features: Tensor) -> Tensor:
        """φ(h) [histories, width] → the squared differences from the anchors: [3, anchors, width]."""
        anchor, *others = (features.index_select(0, torch.from_numpy(rows)) for rows in self.rows)
        return torch.stack(others).sub_(anchor).square_()

    @staticmethod
    def scores(squares: Tensor) -> dict[str, float]:
        """`together` is 1 − the twins' mean squared distance / the strangers'.

        `apart` is the chance that the foil lies further away than the twin, where a tie counts half.
        """
        twin, foil, stranger = squares.sum(-1)
        return {
            "together": float(1 - twin.mean() / stranger.mean()),
            "apart": float(((foil - twin).sign().mean() + 1) / 2),
        }


def _alike(kind: Ints, of: Ints, random: np.random.RandomState) -> Ints:
    """For histories [n, 1], draws others of the same kind: [n, CANDIDATES]."""
    order, counts = np.argsort(kind, kind="stable"), np.bincount(kind)
    places = (random.rand(len(of), CANDIDATES) * counts[kind[of]]).astype(int)
    return order[(counts.cumsum() - counts)[kind[of]] + places]
