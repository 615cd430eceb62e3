"""Count rows by key and cell: in memory for the keys that recur, and on disk for the rest.

A key gets a row of counters once it is likely to recur, while there is room. Until then its rows
are *loose*, and go to disk as one word each. So the head of a log costs a look-up and an increment
per row, its long tail takes no memory, and adding up both spills gives the exact counts.
"""

from collections.abc import Callable

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.rows import Rows
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter

WIDTH = 10
"""Counters per key. Longer lists take a key for each block of this many cells."""

COLUMN_BITS = 4
"""A row's word is its key, with the counter's column in these lowest bits."""

COUNTERS = [f"count {column}" for column in range(WIDTH)]
MAX_KEYS = 750_000
LOOSE_BYTES = 4 << 20  # of rows that wait in memory, to show which keys recur
_WORTHWHILE = 0.2  # the share of those rows that must recur, to be worth a new index
_PAUSE = 8  # if they do not, this many more buffers go to disk unexamined
_STEP = 1 << 15  # rows whose temporary arrays stay in the cache; and half of a counter's range
_KEY_MASK = ~np.uint64((1 << COLUMN_BITS) - 1)


def split_words(words: Array) -> tuple[Array, Array]:
    """The keys and the columns."""
    return words & _KEY_MASK, (words & ~_KEY_MASK).view(np.int64)


class CellCounter:
    """Rows have a `word`, and may have labels such as a segment.

    Rows with other labels need other counters, so a hash of the labels, the `tag`, is added to the
    word. It is taken off again on disk, where a key's rows share a partition whatever their labels.
    """

    def __init__(self, scratch: Location, capacity: int, patience: int) -> None:
        """It holds up to `capacity` keys, and looks for new ones every `patience` loose bytes."""
        self._scratch, self._patience = scratch, patience
        self._known = Rows(word=np.zeros(0, np.uint64))
        self._index = KeyIndex(self._known["word"])
        # Narrow counters stay in the cache. The few that fill up carry over into wide ones.
        self._counts = np.zeros((capacity + 1, WIDTH), np.uint16)  # a spare row for loose ones
        self._carried = np.zeros(self._counts.shape, np.int64)
        self._loose: list[Rows] = []
        self._loose_bytes = 0
        self._loose_writer = SpillWriter(scratch, buffer_bytes=2 * LOOSE_BYTES)
        self._pause = 0

    def add(self, words: Array, labels_of: Callable[[Array], Rows]) -> None:
        """`labels_of` gives those of some of the rows. Only the loose ones need theirs."""
        for first in range(0, len(words), _STEP):
            loose = ragged.true_rows(
                self._count(words[first : first + _STEP]) == self._index.absent
            )
            if not len(loose):
                continue
            part = Rows(labels_of(first + loose), word=words.take(first + loose))
            self._loose.append(part)
            self._loose_bytes += sum(column.nbytes for column in part.values())
            if self._loose_bytes >= self._patience:
                _write(self._loose_writer, self._learn(self._take_loose()))

    def _count(self, words: Array) -> Array:
        """Returns each row's entry in the table."""
        keys, places = split_words(words)
        entries = self._index.find(keys)
        places += entries * WIDTH
        counts = self._counts.ravel()
        np.add.at(counts, places, np.uint16(1))
        self._counts[self._index.absent] = 0
        if (reached := counts.take(places)).max(initial=0) >= _STEP:
            full = np.unique(places[reached >= _STEP])
            self._carried.ravel()[full] += counts[full]
            counts[full] = 0
        return entries

    def _take_loose(self) -> Rows:
        loose, self._loose, self._loose_bytes = self._loose, [], 0
        return Rows.concat(loose)

    def _learn(self, loose: Rows) -> Rows:
        """Give counters to the keys that recur among these rows. Returns the other rows."""
        known = self._known.count
        room = len(self._counts) - 1 - known
        self._pause -= 1
        if self._pause >= 0 or not room:
            return loose
        if not len(new := _likely_to_recur(loose["word"] & _KEY_MASK)[:room]):
            self._pause = _PAUSE
            return loose
        self._index = KeyIndex(np.concatenate([self._known["word"], new]))
        steps = range(0, loose.count, _STEP)
        entries = np.concatenate([self._count(loose["word"][at : at + _STEP]) for at in steps])
        learnt = Rows(word=new)
        for name in sorted(loose.keys() - {"word"}):
            labels = np.zeros(len(new) + 1, loose[name].dtype)
            labels[entries - known] = loose[name]
            learnt[name] = labels[:-1]
        self._known = Rows.concat([self._known, learnt])
        return loose.filter(entries == self._index.absent)

    def finish(self) -> tuple[Spill, Spill]:
        """The keys with their COUNTERS, and the loose rows."""
        if self._loose:
            _write(self._loose_writer, self._take_loose())
        counts, carried = self._counts[: self._known.count], self._carried[: self._known.count]
        self._known.update(
            zip(COUNTERS, (counts + carried if carried.any() else counts).T, strict=True)
        )
        writer = SpillWriter(self._scratch)
        _write(writer, self._known)
        return writer.finish(), self._loose_writer.finish()


def _likely_to_recur(keys: Array) -> Array:
    """Those met twice. Those met once as well, unless they are a long tail."""
    keys.sort()
    starts = ragged.runs_in(keys)
    sizes = np.diff(starts)
    if len(keys) - len(sizes) <= _WORTHWHILE * len(keys):
        return keys[:0]
    # Good and Turing: as many rows again would meet a key seen once 2 · twice / once times.
    tail = 3 * np.count_nonzero(sizes == 2) < np.count_nonzero(sizes == 1)
    return keys.take(starts[:-1][sizes > 1] if tail else starts[:-1])


def _write(writer: SpillWriter, rows: Rows) -> None:
    if "tag" in rows:
        rows["word"] = rows["word"] - rows.pop("tag")
    writer.add(rows, rows["word"])
