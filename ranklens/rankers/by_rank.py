"""A candidate given as a rank per row. Numbers that it skips stand for unlogged documents."""

from functools import cached_property

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.rows import changes
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.io.run_table import UNRANKED
from ranklens.metrics import Discount
from ranklens.rankers.ranking import Candidate, Indices, Totals
from ranklens.rankers.selection import Selection


class RankRanking(Candidate):
    def __init__(self, batch: Batch, keep_logged: bool, column: str) -> None:
        super().__init__(batch, keep_logged)
        self.ranks = batch.values[f"rank:{column}"]
        self.first: Array | None = None
        self.ranks_all_in_used_positions = _surely_permutations(self.ranks, batch)
        if not self.ranks_all_in_used_positions:
            self._resolve()

    def _resolve(self) -> None:
        """Work out ties and skipped numbers, with each impression's rows in rank order."""
        batch = self.batch
        order = ragged.sort_order(batch.impression_index, self.ranks)
        ranks, offsets = self.ranks.take(order), ragged.offsets(batch.starts)
        unranked = ranks == UNSHOWN
        if not batch.gapless:
            # Ranks that rearrange the used positions skip the same numbers, for no document.
            last, shown = batch.per_row(batch.last), batch.per_row(batch.shown)
            fits = np.where(offsets < shown, ranks == batch.position, ranks > last)
            rearranged = batch.per_row(batch.per_impression(~fits) == 0)
            closed_up = np.where(offsets < shown, offsets + 1, ranks - last + shown)
            ranks = np.where(rearranged & ~unranked, closed_up, ranks)
        ties = ragged.starts_at(changes(ranks) | (offsets[1:] == 0))
        sizes = np.diff(ties)
        ahead = np.repeat(offsets.take(ties[:-1]), sizes)
        skipped = np.where(unranked, 0, np.maximum(ranks - 1 - ahead, 0))
        if skipped.any():
            lift = (
                batch.impression_index * UNRANKED
            )  # restarts the running maximum in each impression
            ahead += np.maximum.accumulate(skipped + lift) - lift
        tied = np.where(unranked, 1, np.repeat(sizes, sizes))
        self.length = np.maximum.reduceat(np.where(unranked, 0, ahead + tied), batch.starts[:-1])
        self.first, self.tied = np.empty_like(ahead), np.empty_like(tied)
        self.first[order], self.tied[order] = np.where(unranked, UNRANKED, ahead), tied
        if unranked.any():
            self.note_unranked(self.ranks == UNSHOWN)
        outside = (skipped > 0) | ((batch.position == UNSHOWN) & (self.ranks != UNSHOWN))
        self.knows_unshown = int(np.count_nonzero(batch.per_impression(outside)))
        self.ranks_all_in_used_positions = not (self.knows_unshown or unranked.any())

    def find_indices(self, rows: Selection) -> Indices:
        if self.first is None:
            return rows.take(self.ranks) - 1, None
        return rows.take(self.first), rows.take(self.tied)

    @cached_property
    def moved(self) -> Array | None:
        if self.first is not None:
            return None
        return np.asarray(self.batch.per_impression(self.ranks != self.batch.position) > 0)

    def unshown(self, discount: Discount, total: Totals) -> Array | None:
        if not self.knows_unshown:
            return None
        return self.unshown_of_whole_list(discount, self.length, total)


def _surely_permutations(ranks: Array, batch: Batch) -> bool:
    """Whether the n ranks of each impression are 1 to n, which spares sorting them.

    The sum of n powers of two has n bits set only if no two are equal.
    """
    if not (batch.all_shown and batch.gapless) or batch.longest > 62:
        return False
    one = np.int32(1) if batch.longest < 30 else np.int64(1)
    expected = (2 << batch.longest) - 2 if batch.uniform else (2 << batch.lengths) - 2
    return bool((batch.per_impression(one << ranks) == expected).all())
