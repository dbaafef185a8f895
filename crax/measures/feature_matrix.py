"""What the policy reads, as one dense matrix."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

MAX_FEATURES = 2048

Encoded = Sequence[Tensor | csr_array]  # φ(h) [histories, width], for each encoder


class FeatureMatrix:
    """The encoders side by side, less the columns of sparse features that these histories never use."""

    def __init__(self, encoded: Encoded, roles: Sequence[str]) -> None:
        self.columns = [
            np.arange(x.shape[1]) if isinstance(x, Tensor) else np.unique(x.indices) for x in encoded
        ]
        edges = list(accumulate(map(len, self.columns), initial=0))
        self.too_wide = edges[-1] > MAX_FEATURES
        # All encoders together and each apart, by the ending of their measures' names.
        self.parts = {"": slice(None)}
        self.parts |= {f"_{role}": slice(*edge) for role, edge in zip(roles, pairwise(edges), strict=False)}

    def matrix(self, encoded: Encoded) -> Tensor:
        """[histories, width]"""
        parts = zip(encoded, self.columns, strict=True)
        return torch.cat(
            [x if isinstance(x, Tensor) else torch.tensor(x[:, at].toarray()) for x, at in parts], 1
        )
