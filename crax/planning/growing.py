"""An array that grows at its end."""

import numpy as np
from numpy.typing import ArrayLike


class Growing:
    def __init__(self, rows: np.ndarray) -> None:
        self.rows = self._room = rows.copy()

    def append(self, row: ArrayLike) -> int:
        """Returns the new row's index. Earlier views of `rows` may go stale."""
        index = len(self.rows)
        if index == len(self._room):
            self._room = np.concatenate(
                [self._room, np.zeros((index // 2 + 4, *self._room.shape[1:]), self._room.dtype)]
            )
        self._room[index] = row
        self.rows = self._room[: index + 1]
        return index
