"""Tables that outgrow a task wait on disk, and are added up once, in place.

Many segments with a user column make a table of a million rows. Each task would otherwise hold a
copy of its own, and several more while that is merged and sent back.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.rows import Rows
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter
from ranklens.summary.aggregates import Accumulator, PartialResult
from ranklens.summary.keys import TableKey
from ranklens.summary.segments import segment_keys
from ranklens.summary.table import KEY_BITS, Table

MOST_HELD = 500_000  # numbers in a table
_KEY_WEIGHT = 4  # in merging, a row's key takes the memory of this many


def _spill_names(name: TableKey) -> tuple[str, str]:
    return f"keys of {name}", f"values of {name}"


class OverflowingAccumulator(Accumulator):
    """`with_overflow` completes its result."""

    def __init__(self, scratch: Location) -> None:
        super().__init__()
        self._scratch = scratch
        self._writers: dict[str, SpillWriter] = {}

    def _kept(self, name: TableKey, table: Table) -> Table:
        size = table.values.size + _KEY_WEIGHT * len(table.keys)
        if table.kind != "sum" or not table.segmented or size <= MOST_HELD:
            return table
        # A segment's number differs between tasks, and its key does not.
        segments = segment_keys(list(self.segments)).take(table.keys >> KEY_BITS)
        whole_rows = np.ascontiguousarray(table.values).view(f"V{8 * len(table.columns)}").ravel()
        parts = Rows(segment=segments, key=table.own_keys), Rows(values=whole_rows)
        for spill, rows in zip(_spill_names(name), parts, strict=True):
            self._writers.setdefault(spill, SpillWriter(self._scratch, 0)).add(rows, None)
        return replace(table, keys=table.keys[:0].copy(), values=table.values[:0].copy())

    def result(self) -> PartialResult:
        return PartialResult(self.finish(), {n: own.finish() for n, own in self._writers.items()})


def with_overflow(collected: PartialResult) -> PartialResult:
    """With the rows that waited on disk back in their tables."""
    aggregates, spills = collected.aggregates, dict(collected.spills)
    tables = dict(aggregates.tables)
    for name, table in tables.items():
        keys, values = (spills.pop(spill, None) for spill in _spill_names(name))
        if keys and values:
            tables[name] = _added(table, keys, values, KeyIndex(segment_keys(aggregates.segments)))
    return PartialResult(replace(aggregates, tables=tables), spills)


def _added(table: Table, keys: Spill, values: Spill, segments: KeyIndex) -> Table:
    def keys_by_file() -> Iterator[Array]:
        return (segments.find(rows["segment"]) << KEY_BITS | rows["key"] for rows in keys.by_file())

    distinct = ragged.sorted_distinct(chain([table.keys], keys_by_file()))
    sums = np.zeros((len(distinct), len(table.columns)))
    sums[np.searchsorted(distinct, table.keys)] = table.values
    for own, rows in zip(keys_by_file(), values.by_file(), strict=True):  # no file has a key twice
        sums[np.searchsorted(distinct, own)] += rows["values"].view(float).reshape(len(own), -1)
    return replace(table, keys=distinct, values=sums)
