"""Count rows by key and cell: in memory for the keys that recur, and on disk for the rest.

A key gets a row of counters once it is likely to recur, while there is room. Until then its rows
are *loose*, and go to disk as one word each. So the head of a log costs a look-up and an increment
per row, its long tail takes no memory, and adding up both spills gives the exact counts.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple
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
_STEP = 1 << 15  # rows counted at once: half of what a counter can hold
_WRITTEN_KEYS = 1 << 16  # at once, so that the table is not copied whole
_TAG_SHIFT = 16  # a tag leaves these low bits of a key alone
_KEY_MASK = ~np.uint64((1 << COLUMN_BITS) - 1)


class Counted(NamedTuple):
    known: Spill  # keys with their COUNTERS. A key may come more than once
    loose: Spill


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

    All rows are counted as showings. Those with a reward are counted again, with the same look-up.
    """

    def __init__(self, scratch: Location, rewards: Iterable[str]) -> None:
        self._known = Rows(word=np.zeros(0, np.uint64))
        self._index = KeyIndex(self._known["word"])
        self._showings = _Counters(scratch)
        self._rewards = {name: _Counters(scratch) for name in rewards}
        self._loose: list[Rows] = []
        self._loose_bytes = 0
        self._pause = 0

    def add(
        self,
        keys: Array,
        columns: Array,
        rewarded: Mapping[str, Array],
        labels_of: Callable[[Array], Rows],
    ) -> None:
        """`rewarded` has the rows with each reward. `labels_of` is asked only for loose rows."""

        def loose(rows: Array) -> Rows:
            words = keys.take(rows) + columns.take(rows).astype(np.uint64)
            return Rows(labels_of(rows), word=words)

        entries = self._index.find(spread(keys))
        for name, rows in rewarded.items():
            counters = self._rewards[name]
            is_loose = counters.add(self._known, entries.take(rows), columns.take(rows))
            counters.add_loose(loose(rows[is_loose]))
        is_loose = self._showings.add(self._known, entries, columns)
        if not is_loose.any():
            return
        self._loose.append(loose(ragged.true_rows(is_loose)))
        self._loose_bytes += sum(column.nbytes for column in self._loose[-1].values())
        if self._loose_bytes >= LOOSE_BYTES:
            self._showings.add_loose(self._learn(self._take_loose()))

    def _take_loose(self) -> Rows:
        loose, self._loose, self._loose_bytes = self._loose, [], 0
        return Rows.concat(loose)

    def _learn(self, loose: Rows) -> Rows:
        """Give counters to the keys that recur among these showings. Returns the other rows."""
        room = MAX_KEYS - self._known.count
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
        is_loose = [
            self._showings.add(self._known, self._index.find(spread(keys)), columns)
            for keys, columns in map(split_words, np.array_split(loose["word"], 4))
        ]
        return loose.filter(np.concatenate(is_loose))

    def finish(self) -> tuple[Counted, dict[str, Counted]]:
        """The showings, and each reward."""
        if self._loose:
            self._showings.add_loose(self._take_loose())
        rewards = {name: own.finish(self._known) for name, own in self._rewards.items()}
        return self._showings.finish(self._known), rewards


class _Counters:
    """Of the showings or of one reward. They are narrow, so that more of them stay in the cache."""

    def __init__(self, scratch: Location) -> None:
        self._counts = np.zeros((MAX_KEYS + 1, WIDTH), np.uint16)  # a spare row for loose ones
        self._known_writer = SpillWriter(scratch, buffer_bytes=LOOSE_BYTES)
        self._loose_writer = SpillWriter(scratch, buffer_bytes=LOOSE_BYTES)

    def add(self, known: Rows, entries: Array, columns: Array) -> Array:
        """`entries` are among the `known` keys, or just past them. Returns which are past them."""
        counts = self._counts.ravel()
        for first in range(0, len(entries), _STEP):
            places = entries[first : first + _STEP] * WIDTH
            places += columns[first : first + _STEP]
            before = counts.take(places, mode="wrap")
            if before.max() >= _STEP:  # this step could make it wrap round
                self._write_counts(known, np.unique(places[before >= _STEP] // WIDTH))
            np.add.at(counts, places, np.uint16(1))
            self._counts[known.count] = 0
        return np.asarray(entries == known.count)

    def add_loose(self, rows: Rows) -> None:
        _write(self._loose_writer, rows)

    def _write_counts(self, known: Rows, entries: Array) -> None:
        """Move these keys' counts to disk."""
        counts = self._counts.take(entries, axis=0)
        _write(
            self._known_writer, known.take(entries), **dict(zip(COUNTERS, counts.T, strict=True))
        )
        self._counts[entries] = 0

    def finish(self, known: Rows) -> Counted:
        for first in range(0, known.count, _WRITTEN_KEYS):
            counts = self._counts[first : min(first + _WRITTEN_KEYS, known.count)]
            self._write_counts(known, first + np.flatnonzero(counts.any(axis=1)))
        return Counted(self._known_writer.finish(), self._loose_writer.finish())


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
