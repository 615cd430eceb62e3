"""Rows grouped into impressions.

Most logs keep an impression's rows together, and are cut where the id changes. The others are
sorted by id, one partition at a time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import id_keys
from ranklens.arrays.rows import Rows, changes, distinct, take


@dataclass(frozen=True)
class Impressions:
    rows: Rows
    starts: Array
    keys: Array  # of each impression's id

    @staticmethod
    def adjacent(rows: Rows) -> "Impressions":
        """Each run of rows with one id, taken for an impression."""
        return Impressions._cut_at(rows, changes(rows["impression"]))

    @staticmethod
    def _cut_at(rows: Rows, new_id: Array) -> "Impressions":
        starts = ragged.starts_at(new_id)
        return Impressions(rows, starts, id_keys(take(rows["impression"], starts[:-1])))

    @staticmethod
    def regrouped(rows: Rows) -> "Impressions":
        """All rows with one id, wherever they stand. Ids are compared whole, not by their keys."""
        ids = rows["impression"]
        new_id = changes(ids)
        if 2 * np.count_nonzero(new_id) < rows.count:
            pieces = Impressions._cut_at(rows, new_id)
            if not ragged.has_repeats(pieces.keys):
                return pieces
        # Sorting by the top positions too usually spares a second sort.
        order = ragged.sort_order(_codes(ids), np.minimum(rows["position"], 255))
        return Impressions.adjacent(rows.take(order))

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def lengths(self) -> Array:
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def impression_index(self) -> Array:
        return ragged.group_index(self.starts)

    @cached_property
    def times(self) -> Array:
        """An impression's time is that of its earliest row."""
        return self.least("time")

    def heads(self, column: str) -> Any:
        """The value in each impression's first row."""
        return take(self.rows[column], self.starts[:-1])

    def least(self, column: str) -> Array:
        return np.minimum.reduceat(self.rows[column], self.starts[:-1])

    def containing(self, rows: Array) -> Array:
        """Whether each impression holds one of the given rows."""
        found = np.zeros(len(self), bool)
        found[np.searchsorted(self.starts, rows, "right") - 1] = True
        return found

    def between(self, first: int, stop: int) -> "Impressions":
        starts = self.starts[first : stop + 1]
        rows = self.rows.slice(int(starts[0]), int(starts[-1]))
        return Impressions(rows, starts - starts[0], self.keys[first:stop])

    def rows_of(self, chosen: Array) -> Rows:
        """A copy of the rows of the impressions with these indices."""
        firsts = self.starts[chosen]
        return self.rows.take(ragged.spans(firsts, self.starts[chosen + 1] - firsts))

    def keeping(self, keep: Array) -> "Impressions":
        if keep.all():
            return self
        chosen = np.flatnonzero(keep)
        starts = ragged.starts_of(self.lengths[chosen])
        return Impressions(self.rows_of(chosen), starts, self.keys[chosen])

    def with_rows(self, rows: Rows) -> "Impressions":
        return Impressions(rows, self.starts, self.keys)

    def without_rows(self, dropped: Array) -> "Impressions":
        """Drop rows, by sorted index. Each impression must keep one."""
        keep = np.ones(self.rows.count, bool)
        keep[dropped] = False
        starts = self.starts - np.searchsorted(dropped, self.starts)
        return Impressions(self.rows.filter(keep), starts, self.keys)


def _codes(ids: pa.Array) -> Array:
    """A small whole number for each id, which no other id has."""
    if ids.type == pa.int64():
        numbers: Array = ids.to_numpy()
        lowest = numbers.min()
        if int(numbers.max()) - int(lowest) < 1 << 34:
            return np.asarray(numbers - lowest)
    return distinct(ids)[1]
