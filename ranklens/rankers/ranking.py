"""What every kind of ranker tells about a batch: each row's place, and so its discount."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from ranklens.arrays import Array
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.io.run_table import UNRANKED
from ranklens.metrics import Discount
from ranklens.rankers.selection import Selection
from ranklens.rankers.used_positions import UsedPositions, look_up

Indices = tuple[Array, Array | None]
"""For each row, the index in the ranker's order where its tie begins, and the tie's size."""


class Exposure(NamedTuple):
    """The documents of a ranker's lists, shown or not, with their discounts."""

    impression_index: Array
    docs: Array
    discounts: Array


class Totals(Protocol):
    def __call__(self, values: Array, rows: Selection | None = None) -> Array:
        """Each segment's sum of the values, which are the impressions' or else these rows'."""


class Ranking:
    """The logged order, and the defaults of every other."""

    is_missing: Array | None = None  # the impressions where it ranks nothing
    unranked_rows = 0  # shown rows that it leaves out, in the other impressions
    knows_unshown = 0  # the impressions in which it ranks more than the shown rows

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.used = UsedPositions.of(batch)

    def discounts(self, rows: Selection, discount: Discount) -> Array:
        return look_up(discount.values, discount, rows.position, rows.broadcast)

    def places(self, rows: Selection) -> Array:
        return rows.position

    def offered(self, discount: Discount) -> Array:
        """Per impression, the discount on all the positions that it used."""
        return self.used.filled(discount, self.batch.shown)

    def bounds(self, discount: Discount) -> tuple[Array | float, Array | float]:
        """The least and the most discount that a row at each position can get."""
        values = discount.values.take(np.arange(self.batch.deepest + 1), axis=1, mode="clip")
        return values.min(axis=0), values.max(axis=0)

    @property
    def moved(self) -> Array | None:
        """The impressions whose order it changes. None if that is not quick to tell."""
        return None

    def differs_from(self, baseline: "Ranking", discount: Discount) -> Array:
        """The impressions in which the two are not the same order."""
        if type(baseline) is Ranking and self.moved is not None:
            return self.moved
        rows = Selection(self.batch)
        differs = self.discounts(rows, discount) != baseline.discounts(rows, discount)
        return np.asarray(self.batch.per_impression(differs) > 0)

    def unshown(self, discount: Discount, total: Totals) -> Array | None:
        """Per segment, the discount on used positions where it puts an unshown document."""
        return None

    def exposure(self, discount: Discount) -> Exposure | None:
        """None if its lists hold only the batch's rows."""
        return None

    def incoming(self, discount: Discount) -> Exposure | None:
        """The part of its exposure that falls on documents that were not shown."""
        return None


class Candidate(Ranking, ABC):
    """A ranker that gives each row an index in its own order. Places and discounts follow."""

    ranks_all_in_used_positions = False

    def __init__(self, batch: Batch, keep_logged: bool) -> None:
        super().__init__(batch)
        self.keep_logged = keep_logged  # where it ranks nothing
        self._all = Selection(batch)
        self._found = WeakKeyDictionary[Selection, Indices]()

    @abstractmethod
    def find_indices(self, rows: Selection) -> Indices: ...

    def indices(self, rows: Selection) -> Indices:
        if rows.rows is None:  # two selections of all rows are one
            rows = self._all
        if rows not in self._found:
            self._found[rows] = self.find_indices(rows)
        return self._found[rows]

    def tops(self) -> tuple[Array, Array | None]:
        """Whether it puts each row first, alone or tied; and any best score of each impression."""
        return self.indices(self._all)[0] == 0, None

    def note_unranked(self, unranked: Array, is_missing: Array | None = None) -> None:
        """Record the rows without a place. By default, an impression of only those is missing."""
        batch = self.batch
        if is_missing is None:
            is_missing = batch.per_impression(unranked) == batch.lengths
        is_missing = is_missing & (batch.shown > 0)
        self.is_missing = is_missing if is_missing.any() else None
        shown = unranked if batch.all_shown else unranked & (batch.position != UNSHOWN)
        self.unranked_rows = int(np.count_nonzero(shown) - batch.shown @ is_missing)

    @cached_property
    def staying(self) -> Array | None:
        """The rows that keep their logged position."""
        if self.is_missing is None or not self.keep_logged:
            return None
        return self.batch.per_row(self.is_missing)

    def discounts(self, rows: Selection, discount: Discount) -> Array:
        own = self.used.discounts(discount, *self.indices(rows), rows.broadcast)
        if self.staying is None:
            return own
        return np.where(rows.take(self.staying), super().discounts(rows, discount), own)

    def places(self, rows: Selection) -> Array:
        own = self.used.places(self.indices(rows)[0], rows.broadcast)
        if self.staying is None:
            return own
        return np.where(rows.take(self.staying), rows.position, own)

    def bounds(self, discount: Discount) -> tuple[Array | float, Array | float]:
        deepest = self.batch.deepest if self.ranks_all_in_used_positions else UNRANKED
        least = discount.values[:, 1 : deepest + 1].min(initial=1)
        return float(least), float(discount.values.max())

    def unshown_of_whole_list(self, discount: Discount, length: Array, total: Totals) -> Array:
        """What a list of this length fills, less what the shown rows take of it."""
        rows = Selection(self.batch)
        taken = self.used.discounts(discount, *self.indices(rows), rows.broadcast, used_only=True)
        if not self.batch.all_shown:
            taken *= self.batch.position != UNSHOWN
        return np.asarray(total(self.used.filled(discount, length)) - total(taken, rows))
