"""From an index in a ranker's order to a discount.

An order fills the positions that its impression used, then goes on by one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.logs.batch import Batch
from ranklens.rankers.metrics import Discount

Spread = Callable[[Array], Array]
"""Turns a value per impression into one for each of the things being placed."""


def each_impression(values: Array) -> Array:
    return values


def look_up(table: Array, discount: Discount, places: Array, spread: Spread) -> Array:
    """`table` is one of the discount's, or has its shape."""
    if discount.curves is not None:
        width = table.shape[1]
        places = np.minimum(places, width - 1) + spread(discount.curves) * width
    found: Array = table.take(places, mode="clip")
    return found


@dataclass(frozen=True)
class Slots:
    position: Array
    firsts: Array  # per impression: its first row in `position`
    count: Array  # the positions that an order can fill
    last: Array
    gapless: bool

    @staticmethod
    def of(batch: Batch) -> "Slots":
        return Slots(batch.position, batch.starts[:-1], batch.shown, batch.last, batch.gapless)

    def without(self, batch: Batch, rows: Array) -> "Slots":
        """Less the positions of these shown rows."""
        lost = np.bincount(batch.owners_of(rows), minlength=len(batch))
        firsts = self.firsts - ragged.starts_of(lost)[:-1]
        return Slots(np.delete(self.position, rows), firsts, self.count - lost, self.last, False)

    def places(self, index: Array, spread: Spread) -> Array:
        if self.gapless:
            return np.add(index, 1, dtype=np.int64)
        beyond = index - spread(self.count)
        inside = self.position.take(spread(self.firsts) + index, mode="clip")
        return np.where(beyond < 0, inside, spread(self.last) + beyond + 1)

    def discounts(
        self,
        discount: Discount,
        first: Array,
        tied: Array | None,
        spread: Spread,
        used_only: bool = False,
    ) -> Array:
        """The mean discount of the `tied` places from index `first` on."""
        values = look_up(discount.values, discount, self.places(first, spread), spread)
        used_only |= discount.ends_with_list
        if used_only and self.count.min() < discount.values.shape[1] - 2:
            values *= first < spread(self.count)
        if tied is not None and len(sharing := np.flatnonzero(tied > 1)):
            owners = spread(np.arange(len(self.count))).take(sharing)
            start, count = first.take(sharing).astype(np.int64), tied.take(sharing)
            both = np.concatenate([owners, owners])
            sums = self.filled(
                discount, np.concatenate([start, start + count]), lambda v: v.take(both), used_only
            )
            values[sharing] = (sums[len(start) :] - sums[: len(start)]) / count
        return values

    def filled(
        self,
        discount: Discount,
        length: Array,
        spread: Spread = each_impression,
        used_only: bool = True,
    ) -> Array:
        """The discount that an order of this length gathers in all."""
        used_only |= discount.ends_with_list
        inside = np.minimum(length, spread(self.count)) if used_only or not self.gapless else length
        if self.gapless:
            return look_up(discount.cumulative, discount, inside, spread)
        rows = np.diff(self.firsts, append=len(self.position))
        by_row = look_up(discount.values, discount, self.position, lambda v: np.repeat(v, rows))
        running = np.concatenate([[0], by_row.cumsum()])
        firsts = spread(self.firsts)
        total: Array = running.take(firsts + inside) - running.take(firsts)
        if not used_only:
            last = spread(self.last)
            total += look_up(discount.cumulative, discount, last + (length - inside), spread)
            total -= look_up(discount.cumulative, discount, last, spread)
        return total
