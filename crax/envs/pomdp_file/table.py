"""A table kept as its list of writes, so that a wildcard costs nothing until its cells are needed."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from crax.envs.pomdp import MAX_OUTCOMES, Floats, Ints, check_size
from crax.errors import require

ANY = -1  # a wildcard
NEVER = -1  # the time of a cell that was not written

Pattern = tuple[bool, ...]  # which axes a write names


@dataclass(frozen=True)
class Writes:
    """The last write to each cell of one pattern, sorted by cell. A wildcard counts as index 0."""

    cell: Ints  # [writes], a flat index
    time: Ints  # [writes]
    value: Floats  # [writes]


class Table:
    """Cells start at 0 and the latest write wins. A row runs along the last axis.

    Write everything first, then read. A list of places is an array of coordinates for each axis.
    """

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self._name, self._shape, self._count = name, shape, 0
        self._strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        self._log: dict[Pattern, tuple[array[int], array[int], array[float]]]
        self._log = defaultdict(lambda: (array("q"), array("q"), array("d")))

    def fill(self, place: list[int], value: float, time: int) -> None:
        """Sets every cell under `place`, which gives an index or ANY for the leading axes."""
        pattern, cell = self._locate(place, trailing=False)
        cells, times, values = self._log[pattern]
        cells.append(cell)
        times.append(time)
        values.append(value)

    def replace(self, place: list[int], index: Ints, value: Floats, time: int) -> None:
        """Clears the cells under `place` at `time`, then sets those at the flat `index` at `time` + 1."""
        self._count += len(index)
        require(self._count <= MAX_OUTCOMES, f"{self._name} is too large: over {MAX_OUTCOMES:,} entries")
        self.fill(place, 0, time)
        pattern, cell = self._locate(place, trailing=True)
        cells, times, values = self._log[pattern]
        cells.frombytes((cell + index).tobytes())
        times.frombytes(np.full(len(index), time + 1).tobytes())
        values.frombytes(value.tobytes())

    def read(self, places: Sequence[Ints]) -> Floats:
        """The values of the given cells: [places]."""
        return self._latest(places, self._writes)[1]

    def nonzero(self, rows: Sequence[Ints]) -> tuple[Ints, Ints, Floats]:
        """The (position in `rows`, column, value) of each cell that is not 0, in order: [cells] each."""
        width, candidates = self._shape[-1], []
        for columns, first, count in self.spans(rows):
            row = np.repeat(np.arange(len(count)), count)
            candidates.append(
                row * width + columns[np.arange(len(row)) + (first + count - count.cumsum())[row]]
            )
        cells = np.sort(np.concatenate(candidates))
        row, column = np.divmod(cells[np.diff(cells, prepend=-1) > 0], width)
        value = self.read([*(axis[row] for axis in rows), column])
        return row[value != 0], column[value != 0], value[value != 0]

    def spans(self, rows: Sequence[Ints]) -> list[tuple[Ints, Ints, Ints]]:
        """Where the rows may be nonzero, refusing too many cells before any is listed.

        Each span is (columns, first, count): row i has columns[first[i] : first[i] + count[i]].
        """
        width = self._shape[-1]
        filled_at, fill = self._latest(rows, {p: w for p, w in self._writes.items() if not p[-1]})
        spans = [(np.arange(width), np.zeros(len(fill), np.int64), np.where(fill != 0, width, 0))]
        for pattern, (row_ids, moments, rank, columns) in self._entries.items():
            which, found = _find(row_ids, self._flatten(rows, pattern))
            since = np.searchsorted(rank, which * len(moments) + np.searchsorted(moments, filled_at))
            until = np.searchsorted(rank, (which + 1) * len(moments))
            spans.append((columns, since, np.where(found & (fill == 0), until - since, 0)))
        check_size(self._name, 0, sum(int(count.sum()) for *_, count in spans))
        return spans

    def last_written(self, rows: Sequence[Ints]) -> Ints:
        """When any cell of each row was last written: [rows]."""
        by_row = {
            pattern: _keep_last(writes.cell - writes.cell % self._shape[-1], writes.time, writes.value)
            for pattern, writes in self._writes.items()
        }
        return self._latest(rows, by_row)[0]

    def named(self, axis: int) -> Ints:
        """The indices along an axis that some write singles out."""
        cells = [writes.cell for pattern, writes in self._writes.items() if pattern[axis]]
        return np.unique(
            np.concatenate([np.zeros(0, np.int64), *cells]) // self._strides[axis] % self._shape[axis]
        )

    @cached_property
    def _writes(self) -> dict[Pattern, Writes]:
        return {pattern: _keep_last(*map(np.asarray, log)) for pattern, log in self._log.items() if log[0]}

    @cached_property
    def _entries(self) -> dict[Pattern, tuple[Ints, Ints, Ints, Ints]]:
        """Nonzero writes to single columns: (distinct rows, distinct times, rank by both, column)."""
        entries = {}
        for pattern, writes in self._writes.items():
            if pattern[-1] and (keep := writes.value != 0).any():
                column = writes.cell[keep] % self._shape[-1]
                row_ids, which = np.unique(writes.cell[keep] - column, return_inverse=True)
                moments, when = np.unique(writes.time[keep], return_inverse=True)
                rank = which * len(moments) + when
                entries[pattern] = row_ids, moments, np.sort(rank), column[np.argsort(rank)]
        return entries

    def _locate(self, place: list[int], trailing: bool) -> tuple[Pattern, int]:
        pattern = (*[index != ANY for index in place], *[trailing] * (len(self._shape) - len(place)))
        return pattern, sum([i * stride for i, stride in zip(place, self._strides, strict=False) if i != ANY])

    def _flatten(self, places: Sequence[Ints], pattern: Pattern) -> Ints:
        cell = np.zeros(len(places[0]), np.int64)
        for index, stride, named in zip(places, self._strides, pattern, strict=False):
            if named:
                cell += index * stride
        return cell

    def _latest(self, places: Sequence[Ints], among: dict[Pattern, Writes]) -> tuple[Ints, Floats]:
        time, value = np.full(len(places[0]), NEVER), np.zeros(len(places[0]))
        for pattern, writes in among.items():
            which, found = _find(writes.cell, self._flatten(places, pattern))
            later = found & (writes.time[which] > time)
            time[later], value[later] = writes.time[which[later]], writes.value[which[later]]
        return time, value


def _keep_last(cell: Ints, time: Ints, value: Floats) -> Writes:
    order = np.lexsort((time, cell))
    last = order[np.diff(cell[order], append=-1) != 0]
    return Writes(cell[last], time[last], value[last])


def _find(keys: Ints, wanted: Ints) -> tuple[Ints, np.ndarray]:
    """Where each wanted value is among sorted keys, and whether it is there at all."""
    which = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return which, keys[which] == wanted
