"""What every kind of ranker tells about a batch, and the order that was shown."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranklens.arrays import Array
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.io.run_table import UNRANKED
from ranklens.metrics import Discount
from ranklens.rankers.selection import Selection
from ranklens.rankers.used_positions import UsedPositions, look_up


@dataclass(frozen=True)
class Exposure:
    """The documents of a ranker's lists, shown or not, with their discounts."""

    impression_index: Array
    docs: Array
    discounts: list[Array]


class Ranking:
    """The logged order, and the defaults of every other."""

    lacking: Array | None = None  # the impressions where it ranks nothing
    unranked_rows = 0  # shown rows that it leaves out, in the other impressions
    knows_unshown = 0  # the impressions in which it ranks more than the shown rows

    def __init__(self, batch: Batch, discounts: list[Discount]) -> None:
        self.batch = batch
        self.metrics = discounts
        self.slots = UsedPositions.of(batch)

    def discounts(self, rows: Selection) -> list[Array]:
        """Each row's discount under each metric."""
        return [look_up(d.values, d, rows.position, rows.broadcast) for d in self.metrics]

    def places(self, rows: Selection) -> Array:
        return rows.position

    def bounds(self, discount: Discount) -> tuple[Array | float, Array | float]:
        """The least and the most discount that a row at each position can get."""
        values = discount.values.take(np.arange(self.batch.deepest + 1), axis=1, mode="clip")
        return values.min(axis=0), values.max(axis=0)

    @property
    def moved(self) -> Array | None:
        """The rows that may not have their logged place. None if any may not."""
        return None

    def unshown(self, discount: Discount) -> Array | None:
        """Per impression, the discount on used positions where it puts an unshown document."""
        return None

    def exposure(self) -> Exposure | None:
        """None if its lists hold only the batch's rows."""
        return None


class Candidate(Ranking, ABC):
    ranks_all_in_used_positions = False

    def __init__(self, batch: Batch, discounts: list[Discount], keep_logged: bool) -> None:
        super().__init__(batch, discounts)
        self.keep_logged = keep_logged

    @abstractmethod
    def indices(self, rows: Selection) -> tuple[Array, Array | None]:
        """Where each row's tie begins in the order, and how many rows it holds."""

    def note_unranked(self, rows: Selection, unranked: Array, lacking: Array | None = None) -> None:
        """Record the rows without a place. By default, an impression of only those is lacking."""
        batch = self.batch
        if lacking is None:
            lacking = rows.per_impression(unranked) == batch.lengths
        lacking = lacking & (batch.shown > 0)
        self.lacking = lacking if lacking.any() else None
        shown = unranked if batch.all_shown else unranked & (rows.take(batch.position) != UNSHOWN)
        self.unranked_rows = int(np.count_nonzero(shown) - batch.shown[lacking].sum())

    @cached_property
    def staying(self) -> Array | None:
        """The rows that keep their logged position."""
        if self.lacking is None or not self.keep_logged:
            return None
        return self.batch.per_row(self.lacking)

    def discounts(self, rows: Selection) -> list[Array]:
        first, tied = self.indices(rows)
        own = [self.slots.discounts(d, first, tied, rows.broadcast) for d in self.metrics]
        if self.staying is None:
            return own
        stays, logged = rows.take(self.staying), Ranking.discounts(self, rows)
        return [np.where(stays, kept, moved) for kept, moved in zip(logged, own, strict=True)]

    def places(self, rows: Selection) -> Array:
        places = self.slots.places(self.indices(rows)[0], rows.broadcast)
        return (
            places
            if self.staying is None
            else np.where(rows.take(self.staying), rows.position, places)
        )

    def bounds(self, discount: Discount) -> tuple[Array | float, Array | float]:
        deepest = self.batch.deepest if self.ranks_all_in_used_positions else UNRANKED
        return float(discount.values[:, 1 : deepest + 1].min(initial=1)), float(
            discount.values.max()
        )

    def unshown_of_whole_list(self, discount: Discount, length: Array, rows: Selection) -> Array:
        """What a list of this length fills, less what the shown ones among `rows` take of it."""
        taken = self.slots.discounts(discount, *self.indices(rows), rows.broadcast, used_only=True)
        if not self.batch.all_shown:
            taken *= rows.take(self.batch.position) != UNSHOWN
        unshown: Array = self.slots.filled(discount, length) - rows.per_impression(taken)
        return unshown
