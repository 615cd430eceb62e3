"""Sums by key, for more keys than fit in memory.

`pooled`, `judgments`, `backtest` and ratings keep sums per query and document. Known keys are added
up in memory, those that do not fit are spilled, and `summed` finishes each partition.
"""

from collections.abc import Iterable

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.rows import Rows
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter

MEMORY_BYTES = 32 << 20
_PATIENCE = 8  # a full table is judged after this many rows for each of its keys
_STALE = 0.8  # and starts afresh if it missed more than this share of them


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
    """Adds up rows as `summed` does while their keys fit in memory, and spills the rest by `home`.

    The keys that came first are likely to be the common ones, so they keep their place in memory
    for as long as they go on being met.
    """

    def __init__(self, folder: Location, home: str) -> None:
        self._writer = SpillWriter(folder, buffer_bytes=MEMORY_BYTES // 4)
        self._home = home
        self._known = Rows()
        self._sums: dict[str, Array] = {}
        self._index: KeyIndex | None = None
        self._new: list[Rows] = []
        self._full = False
        self._met = self._missed = 0  # rows, since the full table was last judged

    def add(self, *parts: Rows) -> None:
        """A part may lack some sums, which are 0 there, as long as another part has them."""
        missed = Rows.concat([self._added_to_known(rows) for rows in parts])
        if self._full:
            self._writer.add(missed, missed[self._home])
            self._spill_if_stale(sum(rows.count for rows in parts), missed.count)
        elif missed.count:
            self._new.append(missed)
            if sum(part.count for part in self._new) > self._known.count // 2:
                self._learn()
                self._reindex()

    def _added_to_known(self, rows: Rows) -> Rows:
        """Returns the rows whose key is not known."""
        if not self._index:
            return rows
        found = self._index.find(rows["key"])
        for name in self._sums.keys() & rows.keys():
            np.add.at(self._sums[name], found, rows[name])
        return rows.filter(found == self._index.absent)

    def _spill_if_stale(self, met: int, missed: int) -> None:
        self._met += met
        self._missed += missed
        if self._met > _PATIENCE * self._known.count:
            if self._missed > _STALE * self._met:
                self._spill()
            self._met = self._missed = 0

    def _learn(self) -> None:
        self._sums, self._index = {}, None
        if not self._new:
            return
        new, self._new = Rows.concat(self._new), []
        new = summed([new])
        # Rows with one home tend to come together, so their sums should share cache lines.
        new = new.take(ragged.sort_order(new[self._home] >> np.uint64(44)))
        for name, column in new.items():  # one at a time, so that the table is never held twice
            parts = [
                Rows({name: own}) for own in (self._known.get(name), column) if own is not None
            ]
            self._known |= Rows.concat(parts)

    def _reindex(self) -> None:
        """Each sum gets a spare last entry, to take the rows whose key is not known."""
        self._index = KeyIndex(self._known["key"])
        for name in [name for name in self._known if name.startswith("sum:")]:
            self._sums[name] = np.append(self._known[name], 0)
            self._known[name] = self._sums[name][:-1]
        self._full = sum(column.nbytes for column in self._known.values()) > MEMORY_BYTES

    def _spill(self) -> None:
        known, self._known = self._known, Rows()
        self._sums, self._index, self._full = {}, None, False
        step = known.count // 4 + 1
        for part in (known.slice(first, first + step) for first in range(0, known.count, step)):
            self._writer.add(part, part[self._home])

    def finish(self) -> Spill:
        self._learn()
        self._spill()
        return self._writer.finish()
