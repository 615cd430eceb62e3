"""Events in memory, with those of one impression side by side.

The same index serves all the events while they fit, and one partition of them when they do not. It
is the events sorted by a hash of their impression, and a directory of where each hash begins. That
adds about 5 bytes to an event, a quarter of what a hash table would.
"""

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows

INDEXING_BYTES = 17
"""What an event takes beside its own columns, at the height of indexing."""

_BLOCK = 1 << 16  # events hashed at once, so that no second copy of them is needed


class EventIndex:
    def __init__(self, events: Rows) -> None:
        """Sorts the events in place, a column at a time."""
        self.events = events
        self._mask = np.uint64((1 << events.count.bit_length()) - 1)
        blocks = [slice(first, first + _BLOCK) for first in range(0, events.count, _BLOCK)]
        order = np.arange(events.count)
        for block in blocks:
            order[block] |= self._slots(events["key"][block]) << 32
        order.sort()
        self._starts = np.zeros(int(self._mask) + 2, np.int32)
        for block in blocks:
            slots = order[block] >> 32
            sizes = np.bincount(slots - slots[0])
            self._starts[slots[0] + 1 : slots[-1] + 2] += sizes
        np.cumsum(self._starts, out=self._starts)
        rows = order.astype(np.uint32)  # the low bits
        del order
        for name in events:
            events[name] = events[name][rows]

    def _slots(self, keys: Array) -> Array:
        """A key's last byte is not hashed, so that ids from a counter are neighbours here too."""
        slots: Array = (mix(keys >> np.uint64(8)) + keys & self._mask).view(np.int64)
        return slots

    def find(self, impressions: Array) -> tuple[Array, Rows]:
        """The events of the impressions with these keys, each with its impression's index."""
        slots = self._slots(impressions)
        firsts = self._starts.take(slots)
        sizes = self._starts.take(slots + 1) - firsts
        owners = np.repeat(np.arange(len(slots)), sizes)
        entries = np.arange(len(owners)) + (firsts - ragged.starts_of(sizes)[:-1]).take(owners)
        own = np.flatnonzero(self.events["key"].take(entries) == impressions.take(owners))
        columns = Rows({name: column for name, column in self.events.items() if name != "key"})
        return owners.take(own), columns.take(entries.take(own))
