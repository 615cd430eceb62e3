"""A hash table that looks up whole arrays of keys.

Runs and events are joined to every row of a log. A binary search costs a cache miss for each step,
and this table about one in all.
"""

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.keys import mix
from ranklens.arrays.ragged import true_rows

_CACHED_SLOTS = (1 << 18) - 1  # up to this size, a sparser table with fewer levels is faster
_BLOCK = 1 << 16  # keys inserted at once, so that temporary arrays stay small


class KeyIndex:
    """Finds distinct, well-spread 64-bit keys. Keys that lose a slot go to a further level.

    A key's top bits choose its slot, which holds the other bits and the value. So a look-up is
    exact, and costs one cache miss.
    """

    def __init__(self, keys: Array, values: Array | None = None, absent: int | None = None) -> None:
        """By default a key's value is its place in `keys`. Values lie below `absent`."""
        self.absent = len(keys) if absent is None else absent
        values = np.arange(len(keys), dtype=np.uint32) if values is None else values
        wanted = max(2 * len(keys), min(16 * len(keys), _CACHED_SLOTS), self.absent, 255)
        self._bits = np.uint64(wanted.bit_length())
        self._table = np.full(1 << int(self._bits), self.absent, np.uint64)
        lost = np.zeros(len(keys), bool)
        for block in (slice(first, first + _BLOCK) for first in range(0, len(keys), _BLOCK)):
            lost[block] = self._insert(keys[block], values[block])
        self._next = KeyIndex(mix(keys[lost]), values[lost], self.absent) if lost.any() else None

    def _insert(self, keys: Array, values: Array) -> Array:
        """Returns which keys got no slot. Those of earlier blocks keep theirs."""
        slots, entries = self._slots(keys), keys << self._bits | values.astype(np.uint64)
        held = self._table.take(slots)
        self._table[slots] = np.where(held == self.absent, entries, held)
        return np.asarray(self._table.take(slots) != entries)

    def _slots(self, keys: Array) -> Array:
        slots: Array = (keys >> np.uint64(64) - self._bits).view(np.int64)
        return slots

    def find(self, keys: Array) -> Array:
        """Each key's value, or `absent`."""
        entries = self._table.take(self._slots(keys), mode="wrap")
        found: Array = keys << self._bits
        found ^= entries
        missed = true_rows(found >= self.absent)
        found[missed] = self.absent
        if self._next:  # where another key holds the slot, this one may have lost it
            taken = missed.take(true_rows(entries.take(missed) != self.absent))
            if len(taken):
                found[taken] = self._next.find(mix(keys.take(taken)))
        return found.view(np.int64)
