"""A candidate given as whole lists."""

from functools import cached_property

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import mix, pair_keys
from ranklens.logs.batch import Batch
from ranklens.logs.cells import UNSHOWN
from ranklens.logs.runs import UNRANKED
from ranklens.rankers.metrics import Discount
from ranklens.rankers.orders import Candidate, Exposure, Order
from ranklens.rankers.selection import Selection


class RunLookup:
    """A batch's impressions and rows, found in the runs that share a kind of key."""

    def __init__(self, batch: Batch, keyed_by: str) -> None:
        assert batch.docs is not None
        self.table = batch.runs[keyed_by]
        keys = mix(batch.queries if keyed_by == "query" else batch.keys)
        pairs = pair_keys(batch.per_row(keys), batch.docs)
        self.lists = self.table.lists.find(keys)
        self.entries = self.table.pairs.find(pairs)
        self.later_showings = _later_showings(batch, pairs)


def _later_showings(batch: Batch, pairs: Array) -> Array:
    """The rows whose document their impression has shown higher up."""
    if batch.longest > 32:
        rows = np.arange(len(pairs))
    else:  # few rows share 16 bits of their key with a near neighbour, so check only those
        short = (pairs >> np.uint64(48)).astype(np.uint16) + batch.per_row(
            np.arange(len(batch)).astype(np.uint16)
        )
        suspect = np.zeros(len(pairs), bool)
        for distance in range(1, batch.longest):
            suspect[distance:] |= short[distance:] == short[:-distance]
        owners = np.unique(batch.owners_of(np.flatnonzero(suspect)))
        rows = ragged.spans(batch.starts[owners], batch.lengths[owners])
    rows = rows if batch.all_shown else rows[batch.position[rows] != UNSHOWN]
    keys = pair_keys(pairs.take(rows), mix(batch.owners_of(rows).view(np.uint64)))
    return rows.take(ragged.repeated_rows(keys))


class RunOrder(Candidate):
    def __init__(
        self,
        batch: Batch,
        discounts: list[Discount],
        keep_logged: bool,
        name: str,
        lookup: RunLookup,
    ) -> None:
        super().__init__(batch, discounts, keep_logged)
        self.name, self.lookup = name, lookup
        self.knows_unshown, table = len(batch), lookup.table
        self.length = table.length[name].take(lookup.lists)
        self.first = table.first[name].take(lookup.entries, mode="wrap")
        self.tied = table.tied[name].take(lookup.entries) if name in table.tied else None
        deepest_index = self.first.max()
        if deepest_index == UNRANKED:
            self.note_unranked(self.first == UNRANKED, self.length == 0)
        self.ranks_all_in_used_positions = self.tied is None and deepest_index < batch.shown.min()
        if len(lookup.later_showings):
            self.slots = self.slots.without(batch, lookup.later_showings)
            self.first[lookup.later_showings] = UNRANKED
            self.ranks_all_in_used_positions = False

    @cached_property
    def staying(self) -> Array | None:
        staying, later = super().staying, self.lookup.later_showings
        if len(later):
            staying = np.zeros(len(self.first), bool) if staying is None else staying
            staying[later[self.length[self.batch.owners_of(later)] > 0]] = True
        return staying

    def indices(self, rows: Selection) -> tuple[Array, Array | None]:
        return rows.pick(self.first), None if self.tied is None else rows.pick(self.tied)

    def unshown(self, discount: Discount) -> Array | None:
        if self.ranks_all_in_used_positions and self.batch.all_shown:
            return None  # its top documents are exactly the shown ones
        shown = None if self.batch.all_shown else self.batch.position != UNSHOWN
        return self.unshown_of_whole_list(discount, self.length, shown)

    def exposure(self) -> Exposure:
        assert self.batch.docs is not None
        table, run = self.lookup.table, self.lookup.table.runs[self.name]
        deepest = max(discount.values.shape[1] for discount in self.metrics) - 2
        starts = table.start[self.name].take(self.lookup.lists)
        lengths = np.minimum(self.length, deepest)
        if run.tied is not None:  # a tie across the cut-off shares its discount
            last = starts + lengths - 1
            lengths = np.where(lengths > 0, run.first[last] + run.tied[last], 0)
        entries, owners = ragged.spans(starts, lengths), np.repeat(np.arange(len(lengths)), lengths)
        first, tied = run.first[entries], None if run.tied is None else run.tied[entries]
        listed = [
            self.slots.discounts(d, first, tied, lambda v: v.take(owners)) for d in self.metrics
        ]
        stay = Selection(
            self.batch, np.flatnonzero(False if self.staying is None else self.staying)
        )
        return Exposure(
            np.concatenate([owners, stay.owners]),
            np.concatenate([run.docs[entries], stay.pick(self.batch.docs)]),
            [
                np.concatenate(pair)
                for pair in zip(listed, Order.discounts(self, stay), strict=True)
            ],
        )
