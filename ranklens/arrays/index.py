"""A hash table that looks up whole arrays of keys."""

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.keys import mix
from ranklens.arrays.ragged import true_rows


class KeyIndex:
    """Finds distinct, well-spread 64-bit keys. Keys that lose a slot go to a smaller level."""

    def __init__(self, keys: Array) -> None:
        self.absent = len(keys)
        self._keys = np.append(keys, np.uint64(0))
        self._levels: list[tuple[np.uint64, Array]] = []
        entries = np.arange(len(keys), dtype=np.int32)
        while len(entries) or not self._levels:
            spare = 8 if self._levels or len(entries) < 50_000 else 3
            bits = max(8, (len(entries) * spare).bit_length())
            shift = np.uint64(64 - bits)
            slots = (keys >> shift).view(np.int64)
            table = np.full(1 << bits, self.absent, np.int32)
            table[slots] = entries
            self._levels.append((shift, table))
            lost = table[slots] != entries
            entries, keys = entries[lost], mix(keys[lost])

    def find(self, keys: Array) -> Array:
        """Where each key stood in the array given at the start, or `absent`."""
        return self._find(keys, keys, 0)

    def _find(self, keys: Array, spread: Array, level: int) -> Array:
        shift, table = self._levels[level]
        found: Array = table.take((spread >> shift).view(np.int64), mode="wrap").astype(np.int64)
        other = self._keys.take(found, mode="wrap") != keys
        other &= found != self.absent
        rows = true_rows(other)
        if len(rows) and level + 1 < len(self._levels):
            found[rows] = self._find(keys.take(rows), mix(spread.take(rows)), level + 1)
        else:
            found[rows] = self.absent
        return found
