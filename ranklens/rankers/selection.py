"""Some rows of a batch, such as the rewarded ones, so that only those need be worked on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.io.batch import Batch


@dataclass(frozen=True, eq=False)
class Selection:
    batch: Batch
    rows: Array | None = None  # sorted; None is all of them

    def __len__(self) -> int:
        return len(self.batch.position if self.rows is None else self.rows)

    @cached_property
    def indices(self) -> Array:
        return np.arange(len(self)) if self.rows is None else self.rows

    @cached_property
    def impression_index(self) -> Array:
        return (
            self.batch.impression_index
            if self.rows is None
            else self.batch.impression_of(self.rows)
        )

    @cached_property
    def position(self) -> Array:
        return self.take(self.batch.position).astype(np.int64)

    def take(self, per_row: Array) -> Array:
        return per_row if self.rows is None else per_row.take(self.rows)

    def broadcast(self, per_impression: Array) -> Array:
        """Each selected row's value of its impression."""
        if self.rows is None:
            return self.batch.per_row(per_impression)
        return per_impression.take(self.impression_index)

    def per_impression(self, values: Array) -> Array:
        """The sum of the selected rows' values in each impression."""
        if self.rows is None:
            return self.batch.per_impression(values)
        return ragged.sums_at(self.impression_index, values, len(self.batch))

    def places_of(self, rows: Array) -> Array:
        """Where these rows of the batch, which are all selected, stand in the selection."""
        return rows if self.rows is None else np.searchsorted(self.rows, rows)

    def subset(self, chosen: Array) -> "Selection":
        return Selection(self.batch, chosen if self.rows is None else self.rows.take(chosen))
