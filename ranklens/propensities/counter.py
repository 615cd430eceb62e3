"""Count rows by key and cell: in memory for the keys that recur, and on disk for the rest.

A key gets a row of counters once it is likely to recur, while there is room. Until then its rows
are *loose*, and go to disk as one word each. So the head of a log costs a look-up and an increment
per row, its long tail takes no memory, and adding up both spills gives the exact counts.
"""

from collections.abc import Callable, Mapping
from zlib import crc32

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.keys import mix, spread
from ranklens.arrays.rows import Rows
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter

WIDTH = 10
"""Counters per key. Longer lists take a key for each block of this many cells."""

COLUMN_BITS = 4
"""A row's word is its key, with the counter's column in these lowest bits."""

COUNTERS = [f"count {column}" for column in range(WIDTH)]
MAX_KEYS = 625_000  # a few more would double the index
LOOSE_BYTES = 4 << 20  # of rows that wait in memory, to show which keys recur
_WORTHWHILE = 0.2  # the share of those rows that must recur, to be worth a new index
_PAUSE = 8  # if they do not, this many more buffers go to disk unexamined
_MOST_COUNTED = 2**32 - 1
_WRITTEN_KEYS = 1 << 16  # at once, so that the table is not copied whole
_TAG_SHIFT = 16  # a tag leaves these low bits of a key alone
_KEY_MASK = ~np.uint64((1 << COLUMN_BITS) - 1)


def split_words(words: Array) -> tuple[Array, Array]:
    """The keys and the columns."""
    return words & _KEY_MASK, (words & ~_KEY_MASK).view(np.int64)


def tags_of(labels: Mapping[str, Array]) -> Array | np.uint64:
    """A hash of each row's labels, to which a label of 0 adds as little as a missing one."""
    tags: Array | np.uint64 = np.uint64(0)
    for name, label in labels.items():
        tags = tags + mix(label * np.uint64(2 * crc32(name.encode()) + 1))
    return tags << np.uint64(_TAG_SHIFT)


class CellCounter:
    """Rows have a key and a column, and may have labels such as a segment.

    Rows with other labels need other counters, so the caller adds `tags_of` them to the key. That
    is taken off again on disk, where a key's rows share a partition whatever their labels.
    """

    def __init__(self, scratch: Location, capacity: int) -> None:
        """It holds up to `capacity` keys."""
        self._known = Rows(word=np.zeros(0, np.uint64))
        self._index = KeyIndex(self._known["word"])
        self._counts = np.zeros((capacity + 1, WIDTH), np.uint32)  # a spare row for loose ones
        self._counted = 0  # rows, which no counter can exceed
        self._loose: list[Rows] = []
        self._loose_bytes = 0
        self._known_writer = SpillWriter(scratch, buffer_bytes=LOOSE_BYTES)
        self._loose_writer = SpillWriter(scratch, buffer_bytes=LOOSE_BYTES)
        self._pause = 0

    def add(self, keys: Array, columns: Array, labels_of: Callable[[Array], Rows]) -> None:
        """`labels_of` gives those of some of the rows. Only the loose ones need theirs."""
        loose = ragged.true_rows(self._count(keys, columns))
        if not len(loose):
            return
        words = keys.take(loose) + columns.take(loose).astype(np.uint64)
        self._loose.append(Rows(labels_of(loose), word=words))
        self._loose_bytes += sum(column.nbytes for column in self._loose[-1].values())
        if self._loose_bytes >= LOOSE_BYTES:
            _write(self._loose_writer, self._learn(self._take_loose()))

    def _count(self, keys: Array, columns: Array) -> Array:
        """Returns which rows have no counter."""
        if self._counted + len(keys) > _MOST_COUNTED:
            self._write_counts()
        self._counted += len(keys)
        places = self._index.find(spread(keys))
        loose: Array = places == self._index.absent
        places *= WIDTH
        places += columns
        np.add.at(self._counts.ravel(), places, np.uint32(1))
        self._counts[self._index.absent] = 0
        return loose

    def _take_loose(self) -> Rows:
        loose, self._loose, self._loose_bytes = self._loose, [], 0
        return Rows.concat(loose)

    def _learn(self, loose: Rows) -> Rows:
        """Give counters to the keys that recur among these rows. Returns the other rows."""
        room = len(self._counts) - 1 - self._known.count
        self._pause -= 1
        if self._pause >= 0 or not room:
            return loose
        if not len(examples := _likely_to_recur(loose["word"])[:room]):
            self._pause = _PAUSE
            return loose
        self._known = Rows.concat([self._known, loose.take(examples)])
        self._known["word"] &= _KEY_MASK
        del self._index, examples  # to make room
        self._index = KeyIndex(spread(self._known["word"]))
        parts = np.array_split(loose["word"], 4)
        return loose.filter(np.concatenate([self._count(*split_words(part)) for part in parts]))

    def _write_counts(self) -> None:
        for first in range(0, self._known.count, _WRITTEN_KEYS):
            known = self._known.slice(first, first + _WRITTEN_KEYS)
            counts = self._counts[first : first + known.count]
            narrow = counts.astype(np.min_scalar_type(counts.max()))
            _write(self._known_writer, known, **dict(zip(COUNTERS, narrow.T, strict=True)))
            counts[:] = 0
        self._counted = 0

    def finish(self) -> tuple[Spill, Spill]:
        """The keys with their COUNTERS, and the loose rows."""
        if self._loose:
            _write(self._loose_writer, self._take_loose())
        self._write_counts()
        return self._known_writer.finish(), self._loose_writer.finish()


def _likely_to_recur(words: Array) -> Array:
    """The first row of each key that was met twice. Or once, unless those are a long tail.

    The rows stay in order. So a query's documents get counters side by side, which the cache likes.
    """
    row_mask = np.uint64((1 << len(words).bit_length()) - 1)
    packed = spread(words & _KEY_MASK) & ~row_mask  # a hash of the key, and then the row
    packed |= np.arange(len(words), dtype=np.uint32)
    packed.sort()
    starts = ragged.runs_in(packed & ~row_mask)
    sizes = np.diff(starts)
    if len(words) - len(sizes) <= _WORTHWHILE * len(words):
        return starts[:0]
    # Good and Turing: as many rows again would meet a key seen once 2 · twice / once times.
    tail = 3 * np.count_nonzero(sizes == 2) < np.count_nonzero(sizes == 1)
    firsts = packed.take(starts[:-1][sizes > 1] if tail else starts[:-1])
    return np.sort(firsts & row_mask).view(np.int64)


def _write(writer: SpillWriter, rows: Rows, **counts: Array) -> None:
    """`counts` are further columns."""
    labels = {name: column for name, column in rows.items() if name != "word"}
    words = rows["word"] - tags_of(labels) if labels else rows["word"]
    writer.add(Rows(rows | counts, word=words), words)
