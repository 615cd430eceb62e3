"""From an index in a ranker's order to a discount.

An order fills the positions that its impression used, then goes on by one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.io.batch import Batch
from ranklens.metrics import Discount

Broadcast = Callable[[Array], Array]
"""Turns a value per impression into one for each of the things being placed."""


def each_impression(values: Array) -> Array:
    return values


def look_up(table: Array, discount: Discount, places: Array, broadcast: Broadcast) -> Array:
    """`table` is one of the discount's, or has its shape."""
    if discount.curve_index is not None:
        width = table.shape[1]
        places = (
            np.minimum(places, width - 1, dtype=np.int64) + broadcast(discount.curve_index) * width
        )
    found: Array = table.take(places, mode="clip")
    return found


@dataclass(frozen=True)
class UsedPositions:
    position: Array
    firsts: Array  # per impression: its first row in `position`
    count: Array  # the positions that an order can fill
    last: Array
    gapless: bool

    @staticmethod
    def of(batch: Batch) -> "UsedPositions":
        return UsedPositions(
            batch.position, batch.starts[:-1], batch.shown, batch.last, batch.gapless
        )

    def without(self, batch: Batch, rows: Array) -> "UsedPositions":
        """Less the positions of these shown rows."""
        lost = np.bincount(batch.impression_of(rows), minlength=len(batch))
        firsts = self.firsts - ragged.starts_of(lost)[:-1]
        return UsedPositions(
            np.delete(self.position, rows), firsts, self.count - lost, self.last, False
        )

    def places(self, index: Array, broadcast: Broadcast) -> Array:
        if self.gapless:
            return np.add(index, 1, dtype=np.int64)
        beyond = index - broadcast(self.count)
        inside = self.position.take(broadcast(self.firsts) + index, mode="clip")
        return np.where(beyond < 0, inside, broadcast(self.last) + beyond + 1)

    def discounts(
        self,
        discount: Discount,
        first: Array,
        tied: Array | None,
        broadcast: Broadcast,
        used_only: bool = False,
    ) -> Array:
        """The mean discount of the `tied` places from index `first` on."""
        if self.gapless:  # the place is the index plus 1
            values = look_up(discount.values[:, 1:], discount, first, broadcast)
        else:
            values = look_up(discount.values, discount, self.places(first, broadcast), broadcast)
        used_only |= discount.ends_with_list
        if used_only and self.count.min() < discount.depth:
            values *= first < broadcast(self.count.astype(np.int32))  # half the bytes to repeat
        if tied is not None and len(sharing := np.flatnonzero(tied > 1)):
            impression_index = broadcast(np.arange(len(self.count))).take(sharing)
            start, count = first.take(sharing).astype(np.int64), tied.take(sharing)
            both = np.concatenate([impression_index, impression_index])
            sums = self.filled(
                discount, np.concatenate([start, start + count]), lambda v: v.take(both), used_only
            )
            values[sharing] = (sums[len(start) :] - sums[: len(start)]) / count
        return values

    def filled(
        self,
        discount: Discount,
        length: Array,
        broadcast: Broadcast = each_impression,
        used_only: bool = True,
    ) -> Array:
        """The discount that an order of this length gathers in all."""
        used_only |= discount.ends_with_list
        inside = (
            np.minimum(length, broadcast(self.count)) if used_only or not self.gapless else length
        )
        if self.gapless:
            return look_up(discount.cumulative, discount, inside, broadcast)
        rows = np.diff(self.firsts, append=len(self.position))
        by_row = look_up(discount.values, discount, self.position, lambda v: np.repeat(v, rows))
        running = np.concatenate([[0], by_row.cumsum()])
        firsts = broadcast(self.firsts)
        total: Array = running.take(firsts + inside) - running.take(firsts)
        if not used_only:
            last = broadcast(self.last)
            total += look_up(discount.cumulative, discount, last + (length - inside), broadcast)
            total -= look_up(discount.cumulative, discount, last, broadcast)
        return total
