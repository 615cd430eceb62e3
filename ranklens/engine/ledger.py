"""The proof that no impression was met in two pieces, from the keys of the ids."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows
from ranklens.engine.workers import Workers, pulse
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter, partitions

MOST_RECURRING = 1_000_000
"""Past this many ids in several pieces, regrouping the whole log is the smaller job."""

_BUFFER_BYTES = 3 << 20


class Scattered(Exception):
    """So few of the impressions are in one piece that all should be regrouped."""


@dataclass(frozen=True)
class Ledger:
    """The keys that one shard met."""

    inner: Spill
    edges: Array  # each chunk's first and last, which may go on in another chunk
    ascending: bool  # inside each chunk

    def holds_any(self, recurring: KeyIndex) -> bool:
        def among(keys: Array) -> bool:
            return bool((recurring.find(mix(keys)) != recurring.absent).any())

        return among(self.edges.ravel()) or any(among(rows["key"]) for rows in self.inner.stream())


class LedgerWriter:
    def __init__(self, scratch: Location) -> None:
        self._inner = SpillWriter(scratch, _BUFFER_BYTES)
        self._edges: list[Array] = []
        self._ascending = True

    def add(self, keys: Array) -> None:
        self._inner.add(Rows(key=keys[1:-1]), None)
        self._edges.append(keys[[0, -1]])
        self._ascending = self._ascending and bool((keys[1:] > keys[:-1]).all())

    def finish(self) -> Ledger:
        edges = np.array(self._edges, np.uint64).reshape(-1, 2)
        return Ledger(self._inner.finish(), edges, self._ascending)


def recurring_keys(ledgers: list[Ledger], workers: Workers, scratch: Location) -> KeyIndex | None:
    """An index of the mixed keys that were met twice, if any were."""
    edges = np.concatenate([ledger.edges for ledger in ledgers])
    # A log in the order of its ids proves itself: its chunks' ranges only touch.
    apart = all(below[1] <= above[0] for below, above in pairwise(sorted(edges.tolist())))
    if apart and all(ledger.ascending for ledger in ledgers):
        return None
    ends, writer = mix(np.unique(edges)), SpillWriter(scratch)
    writer.add(Rows(hash=ends), ends)
    parts = workers.map(partial(_partitioned, scratch), [ledger.inner for ledger in ledgers])
    hashes = sum(parts, writer.finish())
    ranges = partitions(hashes.rows)
    found = workers.map(partial(_recurring_in, hashes, MOST_RECURRING // len(ranges)), ranges)
    return KeyIndex(np.concatenate(found)) if sum(map(len, found)) else None


def _partitioned(scratch: Location, keys: Spill) -> Spill:
    writer = SpillWriter(scratch, 0)
    for rows in keys.stream():
        pulse(0)
        hashes = mix(rows["key"])
        writer.add(Rows(hash=hashes), hashes)
    return writer.finish()


def _recurring_in(hashes: Spill, most: int, partition: range) -> Array:
    ordered = np.sort(hashes.read(partition).get("hash", np.zeros(0, np.uint64)))
    recurring = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    if len(recurring) > most:
        raise Scattered
    return recurring
