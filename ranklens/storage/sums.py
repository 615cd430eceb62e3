"""Sums by key, for more keys than fit in memory.

The propensity fit and `pooled` count showings and rewards per query and document. Known keys are
added up in memory; when they outgrow it they are spilled, and `summed` finishes each partition.
"""

from collections.abc import Iterable

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.rows import Rows
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter

MEMORY_BYTES = 32 << 20


def summed(parts: Iterable[Rows]) -> Rows:
    """One row per `key`. Columns named `sum:...` add up; the others are the same for a key."""
    total = Rows()
    for part in parts:
        rows = Rows.concat([total, part]) if total else part
        order, starts = ragged.group_by(rows["key"])
        groups, firsts = ragged.group_index(starts), order[starts[:-1]]
        total = Rows(
            {
                name: np.bincount(groups, column.take(order))
                if name.startswith("sum:")
                else column.take(firsts)
                for name, column in rows.items()
            }
        )
    return total


class SumWriter:
    """Adds up rows as `summed` does while their keys fit in memory, then spills by `home`."""

    def __init__(self, folder: Location, home: str) -> None:
        self._writer = SpillWriter(folder, buffer_bytes=0)
        self._home = home
        self._known = Rows()
        self._sums: dict[str, Array] = {}
        self._index: KeyIndex | None = None
        self._new: list[Rows] = []

    def add(self, rows: Rows) -> None:
        if self._index:
            found = self._index.find(rows["key"])
            for name, column in self._sums.items():
                np.add.at(column, found, rows[name])
            rows = rows.filter(found == self._index.absent)
        if rows.count:
            self._new.append(rows)
        if sum(part.count for part in self._new) > self._known.count // 2:
            self._learn()
            if sum(column.nbytes for column in self._known.values()) > MEMORY_BYTES:
                self._spill()
            else:
                self._reindex()

    def _reindex(self) -> None:
        """Each sum gets a spare last entry, to take the rows whose key is not known."""
        self._index = KeyIndex(self._known["key"])
        self._sums = {n: np.append(c, 0) for n, c in self._known.items() if n.startswith("sum:")}
        self._known |= {name: column[:-1] for name, column in self._sums.items()}

    def _learn(self) -> None:
        self._sums, self._index = {}, None
        if self._new:
            new, self._new = Rows.concat(self._new), []
            new = summed([new])
            # Rows with one home tend to come together, so their sums should share cache lines.
            new = new.take(ragged.sort_order(new[self._home] >> np.uint64(44)))
            self._known = Rows.concat([self._known, new]) if self._known else new

    def _spill(self) -> None:
        known, self._known = self._known, Rows()
        if known:
            self._writer.add(known, known[self._home])

    def finish(self) -> Spill:
        self._learn()
        self._spill()
        return self._writer.finish()
