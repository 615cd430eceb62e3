"""A candidate given as whole lists, which may hold documents that were never shown."""

from functools import cached_property

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import mix, pair_keys
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.io.run_table import UNRANKED
from ranklens.metrics import Discount
from ranklens.rankers.ranking import Candidate, Exposure, Indices, Ranking, Totals
from ranklens.rankers.selection import Selection


class RunLookup:
    """A batch's impressions and rows, found once in all the runs that share a kind of key."""

    def __init__(self, batch: Batch, keyed_by: str) -> None:
        assert batch.docs is not None
        keys = mix(batch.queries if keyed_by == "query" else batch.keys)
        pairs = pair_keys(batch.per_row(keys), batch.docs)
        self.later_showings = Selection(batch, _later_showings(batch, pairs))
        self.table = batch.runs[keyed_by]
        self.lists = self.table.lists.find(keys)
        self.entries = self.table.pairs.find(pairs)


def _later_showings(batch: Batch, pairs: Array) -> Array:
    """The rows whose document was shown higher up in their impression."""
    suspect = np.full(len(pairs), batch.longest > 32)
    if batch.longest <= 32:  # few rows share 16 bits of their key with a near neighbour
        short = batch.per_row(np.arange(len(batch)).astype(np.uint16))
        short += pairs.view("<u2")[3::4]  # the top bits
        for distance in range(1, batch.longest):
            suspect[distance:] |= short[distance:] == short[:-distance]
        near = np.flatnonzero(suspect)[:, None] - np.arange(batch.longest)
        suspect[np.maximum(near, 0)] = True
    rows = np.flatnonzero(suspect)
    rows = rows[batch.position.take(rows) != UNSHOWN]
    keys = pair_keys(pairs.take(rows), mix(batch.impression_of(rows).view(np.uint64)))
    return np.asarray(rows.take(ragged.repeated_rows(keys)))


class RunRanking(Candidate):
    def __init__(self, batch: Batch, keep_logged: bool, name: str, lookup: RunLookup) -> None:
        super().__init__(batch, keep_logged)
        table, later = lookup.table, lookup.later_showings.indices
        self.name = name
        self.lookup = lookup
        self.length = table.length[name].take(lookup.lists)
        self.first = table.first[name].take(lookup.entries, mode="clip")
        unlisted = self.first == UNRANKED
        if unlisted.any():
            self.note_unranked(unlisted, self.length == 0)
        elif not len(later) and name not in table.tied:
            self.ranks_all_in_used_positions = self.first.max() < batch.shown.min()
        if len(later):
            self.first[later], unlisted[later] = UNRANKED, True
            self.used = self.used.without(batch, later)
        if not batch.all_shown:
            unlisted |= batch.position == UNSHOWN
        listed = batch.lengths - batch.per_impression(unlisted) if unlisted.any() else batch.lengths
        self.knows_unshown = int(np.count_nonzero(self.length > listed))

    @cached_property
    def staying(self) -> Array | None:
        """A document that was shown twice is moved only in its first showing."""
        staying, later = super().staying, self.lookup.later_showings
        if len(later):
            staying = np.zeros(len(self.batch.position), bool) if staying is None else staying
            staying[later.indices[later.broadcast(self.length) > 0]] = True
        return staying

    def find_indices(self, rows: Selection) -> Indices:
        tied = self.lookup.table.tied.get(self.name)
        if tied is not None:
            tied = tied.take(rows.take(self.lookup.entries))
        return rows.take(self.first), tied

    def unshown(self, discount: Discount, total: Totals) -> Array | None:
        if self.ranks_all_in_used_positions and self.batch.all_shown:
            return None  # its top documents are exactly the shown ones
        return self.unshown_of_whole_list(discount, self.length, total)

    def exposure(self, discount: Discount) -> Exposure:
        assert self.batch.docs is not None
        listed = self._listed(discount, self._lengths_to(discount.depth), slice(None))
        stay = Selection(self.batch, np.flatnonzero([] if self.staying is None else self.staying))
        staying = Exposure(
            stay.impression_index,
            stay.take(self.batch.docs),
            Ranking.discounts(self, stay, discount),
        )
        return Exposure(*map(np.concatenate, zip(listed, staying, strict=True)))

    def incoming(self, discount: Discount) -> Exposure:
        batch, lengths = self.batch, self._lengths_to(discount.depth)
        assert batch.docs is not None
        on_top = (self.first < discount.depth) & (batch.position != UNSHOWN)
        rows = Selection(batch, np.flatnonzero(on_top))
        index, tied = self.find_indices(rows)
        if tied is not None:  # the index is that of the tie, in which the document is still to find
            starts = rows.broadcast(self._starts)
            firsts, docs = starts + index, self.lookup.table.runs[self.name].docs
            index = ragged.first_matches(docs, firsts, firsts + tied - 1, rows.take(batch.docs))
            index -= starts
        unshown = np.ones(lengths.sum(), bool)
        unshown[rows.broadcast(ragged.starts_of(lengths)) + index] = False
        listed = self._listed(discount, lengths, np.flatnonzero(unshown))
        counting = np.flatnonzero(listed.discounts)
        return Exposure(*(column.take(counting) for column in listed))

    @cached_property
    def _starts(self) -> Array:
        """Where each impression's list begins in the run."""
        return self.lookup.table.start[self.name].take(self.lookup.lists)

    def _lengths_to(self, depth: int) -> Array:
        """Of the lists, cut at this depth. A tie across the cut stays: it shares a discount."""
        run, lengths = self.lookup.table.runs[self.name], np.minimum(self.length, depth)
        if run.tied is None:
            return np.asarray(lengths)
        last = self._starts + lengths - 1
        return np.where(lengths > 0, run.first[last] + run.tied[last], 0)

    def _listed(self, discount: Discount, lengths: Array, chosen: Array | slice) -> Exposure:
        """The `chosen` of the documents in the lists, once those are cut to `lengths`."""
        run = self.lookup.table.runs[self.name]
        impression = ragged.group_index(ragged.starts_of(lengths))[chosen]
        entries = ragged.spans(self._starts, lengths)[chosen]
        tied = None if run.tied is None else run.tied.take(entries)
        discounts = self.used.discounts(
            discount, run.first.take(entries), tied, lambda own: own.take(impression)
        )
        return Exposure(impression, run.docs.take(entries), discounts)
