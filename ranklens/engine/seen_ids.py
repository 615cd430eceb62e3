"""The proof that no impression was met in two pieces.

Streaming takes each run of rows with one id for a whole impression. That is right only if no id
comes again, so each task records the keys that it met, and they are checked for repeats afterwards.
"""

from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows
from ranklens.engine.workers import Workers, pulse
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter, partitions

MOST_RECURRING = 1_000_000
"""Past this many ids in several pieces, regrouping the whole log is the smaller job."""

_BUFFER_BYTES = 6 << 20


class Scattered(Exception):
    """So few of the impressions are in one piece that all should be regrouped."""


@dataclass(frozen=True)
class SeenIds:
    """The keys that one shard met."""

    ascending: Spill  # inside the chunks that are in the order of their ids
    hashes: Spill  # inside the others: mixed, and partitioned
    edges: Array  # each chunk's first and last, which may go on in another chunk

    def holds_any(self, recurring: KeyIndex) -> bool:
        met = chain(
            [mix(self.edges.ravel())],
            (mix(rows["key"]) for rows in self.ascending.stream()),
            (rows["hash"] for rows in self.hashes.stream()),
        )
        return any((recurring.find(hashes) != recurring.absent).any() for hashes in met)


class SeenIdsWriter:
    def __init__(self, scratch: Location) -> None:
        self._ascending = SpillWriter(scratch, _BUFFER_BYTES)
        self._hashes = SpillWriter(scratch, _BUFFER_BYTES)
        self._edges: list[Array] = []

    def add(self, keys: Array) -> None:
        self._edges.append(keys[[0, -1]])
        if (keys[1:] > keys[:-1]).all():
            self._ascending.add(Rows(key=keys[1:-1]), None)
        else:
            _add_hashes(self._hashes, keys[1:-1])

    def finish(self) -> SeenIds:
        edges = np.array(self._edges, np.uint64).reshape(-1, 2)
        return SeenIds(self._ascending.finish(), self._hashes.finish(), edges)


def recurring_keys(all_seen: list[SeenIds], workers: Workers, scratch: Location) -> KeyIndex | None:
    """An index of the mixed keys that were met twice, if any were."""
    edges = np.concatenate([seen.edges for seen in all_seen])
    hashes = sum((seen.hashes for seen in all_seen), Spill())
    # A log in the order of its ids proves itself: its chunks' ranges only touch.
    ranges = pairwise(sorted(np.sort(edges).tolist()))
    if not hashes.rows and all(below[1] <= above[0] for below, above in ranges):
        return None
    writer = SpillWriter(scratch)
    _add_hashes(writer, np.unique(edges))
    ascending = [seen.ascending for seen in all_seen if seen.ascending.rows]
    hashes = sum(workers.map(partial(_partitioned, scratch), ascending), hashes + writer.finish())
    parts = partitions(hashes.rows)
    found = workers.map(partial(_recurring_in, hashes, MOST_RECURRING // len(parts)), parts)
    return KeyIndex(np.concatenate(found)) if sum(map(len, found)) else None


def _add_hashes(writer: SpillWriter, keys: Array) -> None:
    hashes = mix(keys)
    writer.add(Rows(hash=hashes), hashes)


def _partitioned(scratch: Location, keys: Spill) -> Spill:
    writer = SpillWriter(scratch, 0)
    for rows in keys.stream():
        pulse(0)
        _add_hashes(writer, rows["key"])
    return writer.finish()


def _recurring_in(hashes: Spill, most: int, partition: range) -> Array:
    met = hashes.read(partition).get("hash", np.zeros(0, np.uint64))
    recurring = np.unique(ragged.repeated_values(met))
    if len(recurring) > most:
        raise Scattered
    return recurring
