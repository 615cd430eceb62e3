"""Count rows by key and cell: in memory for the keys that recur, and on disk for the rest.

A key gets a row of counters once it has been met twice, while there is room. Until then its rows
are *loose*, and go to disk one by one. So the head of a log costs a look-up and an increment per
row, its long tail takes no memory, and adding up both spills gives the exact counts.
"""

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.rows import Rows
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter

WIDTH = 10
"""Counters per key. Longer lists take a key for each block of this many cells."""

COUNTERS = [f"count {column}" for column in range(WIDTH)]
MAX_KEYS = 750_000
LOOSE_ROWS = 500_000  # wait in memory, to show which keys recur
_STEP = 1 << 16  # rows whose temporary arrays stay in the processor's cache
_SPILL_BYTES = 8 << 20


class CellCounter:
    """Rows have a `key` and a `column` below WIDTH, and may have labels such as a segment.

    Rows with other labels need other counters, so a hash of the labels, the `tag`, is added to the
    key. It is taken off again on disk, where a key's rows share a partition whatever their labels.
    """

    def __init__(self, scratch: Location, capacity: int) -> None:
        self._scratch = scratch
        self._known = Rows(key=np.zeros(0, np.uint64))
        self._index = KeyIndex(self._known["key"])
        self._counts = np.zeros((capacity + 1, WIDTH), np.uint32)  # a spare row for loose ones
        self._loose: list[Rows] = []
        self._loose_writer = SpillWriter(scratch, buffer_bytes=_SPILL_BYTES)

    def add(self, rows: Rows) -> None:
        for first in range(0, rows.count, _STEP):
            part = rows.slice(first, first + _STEP)
            loose = ragged.true_rows(self._count(part) == self._index.absent)
            self._loose.append(part.take(loose))
            if sum(waiting.count for waiting in self._loose) >= LOOSE_ROWS:
                _write(self._loose_writer, self._learn(Rows.concat(self._loose)))
                self._loose = []

    def _count(self, rows: Rows) -> Array:
        """Returns each row's entry in the table."""
        entries = self._index.find(rows["key"])
        places = entries * WIDTH
        places += rows["column"]
        np.add.at(self._counts.ravel(), places, np.uint32(1))
        return entries

    def _learn(self, loose: Rows) -> Rows:
        """Give counters to the keys that recur among these rows. Returns the other rows."""
        known = self._known.count
        if not (room := len(self._counts) - 1 - known):
            return loose
        keys = np.sort(loose["key"])
        starts = ragged.runs_in(keys)
        recurring = keys.take(starts[:-1][np.diff(starts) > 1][:room])
        if len(recurring) <= known // 50:  # not worth a new index
            return loose
        self._counts[known] = 0
        self._index = KeyIndex(np.concatenate([self._known["key"], recurring]))
        entries = self._count(loose)
        examples = np.zeros(len(recurring) + 1, np.int64)
        examples[entries - known] = np.arange(loose.count)
        self._known = Rows.concat([self._known, loose.take(examples[:-1])])
        return loose.filter(entries == self._index.absent)

    def finish(self) -> tuple[Spill, Spill]:
        """The keys with their COUNTERS, and the loose rows."""
        if self._loose:
            _write(self._loose_writer, Rows.concat(self._loose))
        self._known.pop("column", None)
        self._known.update(zip(COUNTERS, self._counts[: self._known.count].T, strict=True))
        writer = SpillWriter(self._scratch)
        _write(writer, self._known)
        return writer.finish(), self._loose_writer.finish()


def _write(writer: SpillWriter, rows: Rows) -> None:
    if "tag" in rows:
        rows["key"] = rows["key"] - rows.pop("tag")
    writer.add(rows, rows["key"])
