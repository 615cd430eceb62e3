"""A candidate given as a score per row: a row's index is how many in its impression beat it."""

from collections.abc import Iterator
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

_GRID_CELLS = 1 << 18
_WIDE = 48
_COMPARISONS_PER_SORTED_ROW = 40


class ScoreRanking(Candidate):
    def __init__(self, batch: Batch, keep_logged: bool, column: str) -> None:
        super().__init__(batch, keep_logged)
        self.scores = batch.values[f"score:{column}"]
        self.complete = not np.isnan(self.scores.max())
        if not self.complete:
            self.note_unranked(np.isnan(self.scores))
        self.ranks_all_in_used_positions = self.complete and batch.all_shown
        if not batch.all_shown:
            scored = (batch.position == UNSHOWN) & ~np.isnan(self.scores)
            self.unshown_rows = Selection(batch, np.flatnonzero(scored))
            self.knows_unshown = len(ragged.runs_in(self.unshown_rows.impression_index)) - 1

    def find_indices(self, rows: Selection) -> Indices:
        ahead, tied = rows_ahead(self.scores, rows)
        if not self.complete:
            unranked = np.isnan(rows.take(self.scores))
            ahead, tied = np.where(unranked, np.int64(UNRANKED), ahead), np.where(unranked, 1, tied)
        return ahead, tied

    @cached_property
    def moved(self) -> Array | None:
        batch, scores = self.batch, self.scores
        if not (self.complete and batch.all_shown):
            return None
        rises = np.append(scores[1:] >= scores[:-1], False)
        rises[batch.starts[1:] - 1] = False
        return np.asarray(batch.per_impression(rises) > 0)

    def tops(self) -> tuple[Array, Array | None]:
        batch = self.batch
        best = ragged.maxima(self.scores, batch.starts, batch.shortest, batch.longest)
        return self.scores == batch.per_row(best), best

    def unshown(self, discount: Discount, total: Totals) -> Array | None:
        if not self.knows_unshown:
            return None
        rows = self.unshown_rows
        taken = self.used.discounts(discount, *self.indices(rows), rows.broadcast, used_only=True)
        return total(taken, rows)


def rows_ahead(scores: Array, rows: Selection) -> tuple[Array, Array]:
    """For each row, how many in its impression score higher, and how many the same.

    Comparing the few rows that matter with their neighbours is cheaper than sorting the batch,
    until long lists with many such rows make it quadratic.
    """
    batch = rows.batch
    lengths = batch.longest if batch.uniform else rows.broadcast(batch.lengths)
    comparisons = len(rows) * batch.longest if batch.uniform else np.sum(lengths)
    if comparisons > _COMPARISONS_PER_SORTED_ROW * len(scores):
        ahead, tied = _by_sorting(scores, batch)
        return rows.take(ahead), rows.take(tied)
    own, firsts = rows.take(scores), rows.broadcast(batch.starts[:-1])
    if not batch.uniform:  # so that a window from the last impression's first row fits
        scores = np.concatenate([scores, scores[: batch.longest]])
    counter = np.min_scalar_type(batch.longest)
    ahead, tied = np.empty(len(rows), counter), np.empty(len(rows), counter)
    for part, width in _alike_in_length(lengths, len(rows)):
        others = _lists(scores, firsts[part], width)
        higher, equal = others > own[part], others == own[part]
        if isinstance(lengths, np.ndarray):
            inside = np.less(
                np.arange(width, dtype=counter)[:, None],
                lengths[part].astype(counter),
                out=np.empty_like(higher),
            )
            higher &= inside
            equal &= inside
        ahead[part] = higher.view(np.uint8).sum(axis=0, dtype=counter)
        tied[part] = equal.view(np.uint8).sum(axis=0, dtype=counter)
    return ahead, tied


def _lists(scores: Array, firsts: Array, width: int) -> Array:
    """A column of `width` scores from each of these rows on, laid out along its longer side."""
    # Each row with those after it is one item, which numpy copies in one step.
    size = scores.itemsize
    windows = np.ndarray(len(scores) - width + 1, f"V{width * size}", scores, strides=(size,))
    grid: Array = windows[firsts].view(scores.dtype).reshape(-1, width).T
    return grid if width > _WIDE else np.ascontiguousarray(grid)


def _alike_in_length(lengths: Array | int, count: int) -> Iterator[tuple[Array | slice, int]]:
    """Parts of the rows that are small enough for the cache, each with its longest list."""
    longest = int(np.max(lengths, initial=1))
    if isinstance(lengths, int) or longest * count <= 2 * lengths.sum():  # alike as they stand
        step = max(1, _GRID_CELLS // longest)
        yield from ((slice(first, first + step), longest) for first in range(0, count, step))
        return
    order = ragged.sort_order(lengths)
    ordered, first = lengths.take(order), 0
    while first < count:
        widest = int(ordered[first]) * 3 // 2 + 2
        stop = min(
            int(np.searchsorted(ordered, widest, "right")), first + max(1, _GRID_CELLS // widest)
        )
        yield order[first:stop], int(ordered[stop - 1])
        first = stop


def _by_sorting(scores: Array, batch: Batch) -> tuple[Array, Array]:
    order = ragged.order_by_value(batch.impression_index, -scores)
    ties = ragged.starts_at(changes(scores.take(order)) | changes(batch.impression_index))
    ahead, tied = np.empty(len(scores), np.int64), np.empty(len(scores), np.int64)
    ahead[order] = np.repeat(ties[:-1], np.diff(ties)) - batch.per_row(batch.starts[:-1])
    tied[order] = np.repeat(np.diff(ties), np.diff(ties))
    return ahead, tied
