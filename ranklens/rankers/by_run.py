"""A candidate given as whole lists."""

from functools import cached_property

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import mix, pair_keys
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.io.run_table import UNRANKED, set_digests
from ranklens.metrics import Discount
from ranklens.rankers.ranking import Candidate, Exposure, Ranking
from ranklens.rankers.selection import Selection


class RunLookup:
    """A batch's impressions and rows, found in the runs that share a kind of key.

    An impression that showed just the documents of its lists has none unlisted, unshown or shown
    twice. Only the others are `doubtful`, and have all their rows looked up.
    """

    def __init__(self, batch: Batch, keyed_by: str) -> None:
        assert batch.docs is not None
        self.table, self._docs = batch.runs[keyed_by], batch.docs
        self._keys = mix(batch.queries if keyed_by == "query" else batch.keys)
        self.lists = self.table.lists.find(self._keys)
        self.doubtful = self._differs_from_its_lists(batch)
        chosen = np.flatnonzero(self.doubtful)
        if len(chosen) > len(batch) // 2:
            self.doubtful[:], self.doubtful_rows = True, Selection(batch)
        else:
            self.doubtful_rows = Selection.of_impressions(batch, chosen)
        pairs = self._pairs(self.doubtful_rows)
        self.later_showings = self.doubtful_rows.subset(_later_showings(self.doubtful_rows, pairs))
        self._latest = self.doubtful_rows, self.table.pairs.find(pairs)

    def _differs_from_its_lists(self, batch: Batch) -> Array:
        if self.table.shortest > batch.longest:
            return np.ones(len(batch), bool)
        digests = set_digests(batch.per_impression(mix(self._docs)), batch.lengths)
        differs: Array = digests != self.table.digests.take(self.lists)
        return differs if batch.all_shown else differs | (batch.shown < batch.lengths)

    @cached_property
    def is_later(self) -> Array:
        """Whether each row is one of `later_showings`."""
        marks = np.zeros(len(self._docs), bool)
        marks[self.later_showings.indices] = True
        return marks

    def _pairs(self, rows: Selection) -> Array:
        return pair_keys(rows.broadcast(self._keys), rows.take(self._docs))

    def entries(self, rows: Selection) -> Array:
        """Each row's entry in the table. The runs ask for the same rows in turn."""
        if self.doubtful_rows.rows is None:
            return rows.take(self._latest[1])
        if rows is not self._latest[0]:
            self._latest = rows, self.table.pairs.find(self._pairs(rows))
        return self._latest[1]


def _later_showings(rows: Selection, pairs: Array) -> Array:
    """Among the rows of whole impressions, those whose document was shown higher up."""
    batch, suspects = rows.batch, np.zeros(0, np.int64)
    if not len(rows):
        return suspects
    if batch.longest > 32:
        suspects = np.arange(len(pairs))
    else:  # few rows share 16 bits of their key with a near neighbour, so check only those
        salts = rows.broadcast(np.arange(len(batch)).astype(np.uint16))
        short = (pairs >> np.uint64(48)).astype(np.uint16) + salts
        suspect = np.zeros(len(rows), bool)
        for distance in range(1, batch.longest):
            suspect[distance:] |= short[distance:] == short[:-distance]
        near = np.flatnonzero(suspect)[:, None] - np.arange(batch.longest)
        suspect[np.maximum(near, 0)] = True
        suspects = np.flatnonzero(suspect)
    if not batch.all_shown:
        suspects = suspects[rows.subset(suspects).position != UNSHOWN]
    keys = pair_keys(
        pairs.take(suspects), mix(rows.subset(suspects).impression_index.view(np.uint64))
    )
    return suspects.take(ragged.repeated_rows(keys))


class RunRanking(Candidate):
    def __init__(
        self,
        batch: Batch,
        discounts: list[Discount],
        keep_logged: bool,
        name: str,
        lookup: RunLookup,
    ) -> None:
        super().__init__(batch, discounts, keep_logged)
        self.name, self.lookup, self.knows_unshown = name, lookup, len(batch)
        self._doubtful_indices = first, tied = self._look_up(lookup.doubtful_rows)
        deepest_index = first.max(initial=-1)
        if deepest_index == UNRANKED:
            self.note_unranked(lookup.doubtful_rows, first == UNRANKED, self.length == 0)
        self.ranks_all_in_used_positions = not len(first) or (
            tied is None and deepest_index < batch.shown.min()
        )
        if len(later := lookup.later_showings.indices):
            self.slots = self.slots.without(batch, later)
            self.ranks_all_in_used_positions = False

    @cached_property
    def length(self) -> Array:
        return self.lookup.table.length[self.name].take(self.lookup.lists)

    @cached_property
    def staying(self) -> Array | None:
        staying, later = super().staying, self.lookup.later_showings
        if len(later):
            staying = np.zeros(len(self.batch.position), bool) if staying is None else staying
            staying[later.indices[later.broadcast(self.length) > 0]] = True
        return staying

    def _look_up(self, rows: Selection) -> tuple[Array, Array | None]:
        table, entries = self.lookup.table, self.lookup.entries(rows)
        tied = table.tied[self.name].take(entries) if self.name in table.tied else None
        return table.first[self.name].take(entries, mode="wrap"), tied

    def indices(self, rows: Selection) -> tuple[Array, Array | None]:
        known = rows is self.lookup.doubtful_rows
        first, tied = self._doubtful_indices if known else self._look_up(rows)
        if len(self.lookup.later_showings):
            first = np.where(rows.take(self.lookup.is_later), UNRANKED, first)
        return first, tied

    def unshown(self, discount: Discount) -> Array | None:
        if self.ranks_all_in_used_positions and self.batch.all_shown:
            return None  # its top documents are exactly the shown ones
        length = self.length * self.lookup.doubtful
        return self.unshown_of_whole_list(discount, length, self.lookup.doubtful_rows)

    def exposure(self) -> Exposure:
        assert self.batch.docs is not None
        table, run = self.lookup.table, self.lookup.table.runs[self.name]
        deepest = max(discount.values.shape[1] for discount in self.metrics) - 2
        starts = table.start[self.name].take(self.lookup.lists)
        lengths = np.minimum(self.length, deepest)
        if run.tied is not None:  # a tie across the cut-off shares its discount
            last = starts + lengths - 1
            lengths = np.where(lengths > 0, run.first[last] + run.tied[last], 0)
        entries, impression_index = (
            ragged.spans(starts, lengths),
            np.repeat(np.arange(len(lengths)), lengths),
        )
        first, tied = run.first[entries], None if run.tied is None else run.tied[entries]
        listed = [
            self.slots.discounts(d, first, tied, lambda v: v.take(impression_index))
            for d in self.metrics
        ]
        stay = Selection(
            self.batch, np.flatnonzero(False if self.staying is None else self.staying)
        )
        return Exposure(
            np.concatenate([impression_index, stay.impression_index]),
            np.concatenate([run.docs[entries], stay.take(self.batch.docs)]),
            [
                np.concatenate(pair)
                for pair in zip(listed, Ranking.discounts(self, stay), strict=True)
            ],
        )
