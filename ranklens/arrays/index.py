"""A hash table that looks up whole arrays of keys.

Runs and pairs are joined to every row of a log. A binary search costs a cache miss for each step,
and this table one in all. Keys fall into small buckets, and each bucket moves along the table until
all its keys have a slot to themselves. So a look-up is the same few steps for every key, with no
probing, which numpy would do slowly.

After Pagh, "Hash and displace: efficient evaluation of minimal perfect hash functions", 1999.
"""

from collections.abc import Iterator

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.keys import mix
from ranklens.arrays.ragged import true_rows

_FULLEST = 0.6  # the share of the slots in use
_FURTHEST = 40  # that a bucket moves
_PART_KEYS = 1 << 16  # inserted at once, so that temporary arrays stay small
_MOST_PARTS = 16
_STEP = 1 << 14  # keys looked up at once, so that temporary arrays stay in the cache


class KeyIndex:
    """Finds distinct, well-spread 64-bit keys, exactly.

    A key's top bits choose its slot, and the next ones its bucket. The slot holds all but the top
    bits, and the value in the room that they leave. The very few keys that find no slot go to a
    further index.
    """

    def __init__(self, keys: Array, values: Array | None = None, absent: int | None = None) -> None:
        """By default a key's value is its place in `keys`. Values lie below `absent`."""
        self.absent = len(keys) if absent is None else absent
        values = np.arange(len(keys), dtype=np.uint32) if values is None else values
        bits = max(int(len(keys) / _FULLEST), self.absent, 255).bit_length()
        self._bits, self._other_bits = np.uint64(bits), np.uint64(64 - bits)
        self._table = np.full((1 << bits) + _FURTHEST, self.absent, np.uint64)
        self._moves = np.zeros(1 << bits, np.uint8)  # by bucket
        lost = np.concatenate(
            [part[self._insert(keys.take(part), values.take(part))] for part in self._parts(keys)]
        )
        self._next = KeyIndex(mix(keys[lost])) if len(lost) else None
        self._next_values = np.append(values[lost].astype(np.int64), self.absent)

    def _split(self, keys: Array) -> tuple[Array, Array, Array]:
        """Each key's slot before any move, its bucket, and the bits that its slot holds."""
        rest = keys << self._bits
        return (
            (keys >> self._other_bits).view(np.int64),
            (rest >> self._other_bits).view(np.int64),
            rest,
        )

    def _parts(self, keys: Array) -> Iterator[Array]:
        """The keys' places, with those of one bucket in the same part."""
        count = min(_MOST_PARTS, 1 + len(keys) // _PART_KEYS)
        parts = np.empty(len(keys), np.uint8)
        for step in _steps(keys):
            parts[step] = self._split(keys[step])[1] * count >> int(self._bits)
        return (true_rows(parts == number) for number in range(count))

    def _insert(self, keys: Array, values: Array) -> Array:
        """Returns the places of the keys that got no slot."""
        homes, buckets, entries = self._split(keys)
        entries |= values.astype(np.uint64)
        places = np.arange(len(keys))
        for move in range(_FURTHEST + 1):
            slots = homes + move
            held = self._table.take(slots)
            self._table[slots] = np.where(held == self.absent, entries, held)
            won = self._table.take(slots) == entries
            if move == _FURTHEST or won.all():
                break
            self._moves[buckets[~won]] = move + 1
            moving = np.flatnonzero(self._moves.take(buckets) > move)
            self._table[slots.take(moving)[won.take(moving)]] = self.absent
            homes, buckets, entries, places = (
                column.take(moving) for column in (homes, buckets, entries, places)
            )
        return np.asarray(places[~won])

    def find(self, keys: Array) -> Array:
        """Each key's value, or `absent`."""
        found = np.empty(len(keys), np.uint64)
        moves = np.empty(len(keys), np.uint8)
        for step in _steps(keys):
            slots, buckets, rest = self._split(keys[step])
            slots += self._moves.take(buckets, out=moves[step], mode="wrap")
            rest ^= self._table.take(slots, mode="wrap")  # which leaves the value, if it is the key
            np.minimum(rest, np.uint64(self.absent), out=found[step])
        if self._next:
            furthest = np.flatnonzero(moves == _FURTHEST)
            lost = furthest[found.take(furthest) == self.absent]
            found[lost] = self._next_values.take(self._next.find(mix(keys.take(lost))))
        return found.view(np.int64)


def _steps(keys: Array) -> Iterator[slice]:
    return (slice(first, first + _STEP) for first in range(0, len(keys), _STEP))
