"""The one container of a summary: named columns of numbers, merged row by row on a key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ranklens.arrays import Array, ragged

Column = tuple[str, ...]
Kind = Literal["sum", "max", "moments"]
_MERGED_AT_ONCE = 2_000_000  # numbers, so that merging large tables does not copy them whole
KEY_BITS = 40


@dataclass(frozen=True)
class Table:
    """A row of `moments` is a count, the columns' means, then their centred cross products."""

    kind: Kind
    columns: tuple[Column, ...]
    keys: Array  # the segment's number above KEY_BITS, and a key of the table's own below
    values: Array
    segmented: bool = True

    @staticmethod
    def sums(
        keys: Array, columns: Mapping[Any, Array | None], segments: Array | None = None
    ) -> "Table":
        """Add up rows by key and segment. A column that is None counts them."""
        size = int(keys.max(initial=0)) + 1
        cells = keys.astype(np.int64, copy=False) if segments is None else segments * size + keys
        if (size if segments is None else cells.max(initial=0)) > 4 * len(cells) + 4096:
            distinct, cells = np.unique(cells, return_inverse=True)
            counts = np.bincount(cells)
            present = np.arange(len(distinct))
        else:
            counts = np.bincount(cells)
            distinct = present = np.flatnonzero(counts)
        values = np.empty((len(present), len(columns)))
        for number, column in enumerate(columns.values()):
            sums = counts if column is None else ragged.sums_at(cells, column, len(counts))
            values[:, number] = sums[present]
        packed = (distinct // size) << KEY_BITS | distinct % size
        return Table("sum", tuple(columns), packed, values, segments is not None)

    @staticmethod
    def per_segment(kind: Kind, columns: Mapping[Any, Array]) -> "Table":
        """A row for each segment, from arrays that hold a value for each."""
        values = np.array(list(columns.values()), np.float64).T
        return Table(kind, tuple(columns), np.arange(len(values)) << KEY_BITS, values)

    @staticmethod
    def by_key(columns: Mapping[Any, Array]) -> "Table":
        """Sums for the whole log, from arrays that hold a value for each key from 0."""
        values = np.array(list(columns.values()), np.float64).T
        used = np.flatnonzero(values.any(axis=1))
        return Table("sum", tuple(columns), used, values[used], segmented=False)

    @staticmethod
    def single(kind: Kind, columns: Mapping[Column, float]) -> "Table":
        """One row, for the whole log."""
        values = np.array([list(columns.values())], np.float64)
        return Table(kind, tuple(columns), np.zeros(1, np.int64), values, segmented=False)

    @staticmethod
    def combined(tables: Sequence["Table"]) -> "Table":
        first = tables[0]
        keys = np.concatenate([table.keys for table in tables])
        if len(keys) == len(first.keys) and (keys[1:] > keys[:-1]).all():
            return first
        parts = [table.ordered(first.columns) for table in tables]
        order = np.argsort(keys, kind="stable")
        starts = ragged.runs_in(keys[order])
        if first.kind == "moments":
            values = merged_moments(np.concatenate(parts)[order], starts, len(first.columns))
        else:
            merge = np.add if first.kind == "sum" else np.maximum
            values = np.empty((len(starts) - 1, len(first.columns)))
            width = 1 + _MERGED_AT_ONCE // len(keys)
            for some in (slice(at, at + width) for at in range(0, len(first.columns), width)):
                rows = np.concatenate([part[:, some] for part in parts]).take(order, axis=0)
                values[:, some] = merge.reduceat(rows, starts[:-1])
        return replace(first, keys=keys[order[starts[:-1]]], values=values)

    def ordered(self, columns: tuple[Column, ...]) -> Array:
        """The values, with the columns in this order."""
        if columns == self.columns:
            return self.values
        order = np.array([self.columns.index(column) for column in columns])
        if self.kind == "moments":
            size = len(self.columns)
            order = np.r_[0, 1 + order, 1 + size + (order[:, None] * size + order).ravel()]
        return self.values[:, order]

    @property
    def own_keys(self) -> Array:
        return self.keys & ((1 << KEY_BITS) - 1)

    def scaled(self, factor: float) -> "Table":
        """As if every number that went into it had been multiplied by this."""
        size = len(self.columns)
        powers = np.repeat([0, 1, 2], [1, size, size * size]) if self.kind == "moments" else 1
        return replace(self, values=self.values * float(factor) ** powers)

    def in_segment(self, segment: int) -> "Table":
        return replace(self, keys=segment << KEY_BITS | self.own_keys, segmented=True)

    def renumbered(self, segments: Array) -> "Table":
        """With segment i as `segments[i]`."""
        if not self.segmented:
            return self
        return replace(self, keys=segments[self.keys >> KEY_BITS] << KEY_BITS | self.own_keys)

    def of(self, segment: int | None) -> "Table":
        """One segment's rows, or with None those of all segments merged."""
        if segment is None or not self.segmented:
            return Table.combined([replace(self, keys=self.own_keys)])
        first, stop = np.searchsorted(self.keys, [segment << KEY_BITS, segment + 1 << KEY_BITS])
        return replace(self, keys=self.keys[first:stop], values=self.values[first:stop])

    def by_segment(self, count: int) -> Array:
        """The sums or maxima of the whole log, and then those of each of `count` segments."""
        combine = np.add if self.kind == "sum" else np.maximum
        values = np.zeros((1 + count, len(self.columns)))
        combine.at(values, 1 + (self.keys >> KEY_BITS), self.values)
        values[0] = combine.reduce(values)
        return values

    def __getitem__(self, column: Column | str) -> Array:
        return self.values[:, self.columns.index((column,) if isinstance(column, str) else column)]

    def total(self, *column: str) -> float:
        """The sum or the maximum of a column."""
        values = self[column]
        return float(values.sum() if self.kind == "sum" else values.max(initial=0))


def moments_of(terms: Array) -> Array:
    """The moments row of observations, one per column of `terms`."""
    mean = terms.mean(axis=1)
    centred = terms - mean[:, None]
    return np.concatenate([[terms.shape[1]], mean, np.dot(centred, centred.T).ravel()])


def merged_moments(rows: Array, starts: Array, size: int) -> Array:
    """Merge each group of moments rows. Centring keeps precision that raw squares would lose."""
    counts, means = rows[:, :1], rows[:, 1 : 1 + size]
    count = np.add.reduceat(counts, starts[:-1])
    mean = np.add.reduceat(counts * means, starts[:-1]) / np.maximum(count, 1)
    shift = means - np.repeat(mean, np.diff(starts), axis=0)
    between = (shift[:, :, None] * shift[:, None, :]).reshape(len(rows), -1) * counts
    return np.hstack([count, mean, np.add.reduceat(rows[:, 1 + size :] + between, starts[:-1])])
