"""The table of showings and rewards per pair and cell, which need not fit in memory.

A pair is a query and a document. A cell is a position; under the cascade model it is 1 for a row
with no reward above it, and r + 1 for the row right after a reward at position r.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import EMPTY_KEY, mix, pair_keys
from ranklens.arrays.rows import Rows
from ranklens.engine.workers import pulse
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter
from ranklens.storage.sums import summed
from ranklens.summary.aggregates import PartialResult
from ranklens.summary.segments import segment_keys, segments_in

CELLS = 512
_DENSE_VALUES = 1 << 17


@dataclass(frozen=True)
class Design:
    model: str
    shuffled: bool = False
    by: Sequence[str] = ()
    name: str = "pairs"  # of the spill


class PairCollector:
    """Writes one word per shown row: the pair's hash, the cell, and whether it was rewarded."""

    def __init__(self, design: Design, scratch: Location) -> None:
        self._design = design
        self._writer = SpillWriter(scratch, buffer_bytes=17 << 20)

    def add(self, batch: Batch) -> None:
        design, cells = self._design, batch.position
        if design.model == "cascade":
            cells = _cascade_cells(batch)
        usable = cells < CELLS
        if design.shuffled:
            # Shuffled rows are alike within a list length, or under the cascade within a position.
            alike = batch.position if design.model == "cascade" else batch.per_row(batch.shown)
            words = mix(alike.astype(np.uint64))
        else:
            assert batch.docs is not None
            words = pair_keys(batch.per_row(mix(batch.queries)), batch.docs)
            usable &= batch.docs != EMPTY_KEY
            if (nameless := batch.queries == EMPTY_KEY).any():
                usable &= ~batch.per_row(nameless)
        words &= ~np.uint64(2 * CELLS - 1)
        words |= (cells * 2 + (batch.reward != 0)).astype(np.uint64)
        rows = Rows(word=words)
        if design.by:
            segments, codes = segments_in(batch, design.by)
            rows["segment"] = batch.per_row(segment_keys(segments).take(codes))
        rows = rows.filter(usable)
        self._writer.add(rows, rows["word"])

    def finish(self) -> PartialResult:
        return PartialResult(spills={self._design.name: self._writer.finish()})


def _cascade_cells(batch: Batch) -> Array:
    """Rows further below a reward are no use: the rewards between tell whether the user went on."""
    before = ragged.starts_of(batch.reward != 0)
    above = before[:-1] - batch.per_row(before.take(batch.starts[:-1]))
    after_reward = np.roll(np.where(batch.reward != 0, batch.position + 1, CELLS), 1)
    return np.where(batch.position == UNSHOWN, CELLS, np.where(above == 0, 1, after_reward))


@dataclass(frozen=True)
class PairCounts:
    """One segment's pairs that were rewarded and seen in several cells: only they tell anything."""

    pairs: list[Spill]  # rows of pair, cell and showings, with the pair's rewards
    rewards: Array  # per cell
    all_rewards: Array  # per cell, with those of the other pairs
    links: Array  # whether some pair was rewarded in one cell and shown in another
    unmoved: float  # rewards of pairs that were shown five times or more, always in one cell

    def __add__(self, other: "PairCounts") -> "PairCounts":
        size = max(len(self.links), len(other.links))
        links = np.zeros((size, size), bool)
        for own in (self.links, other.links):
            links[: len(own), : len(own)] |= own
        return PairCounts(
            self.pairs + other.pairs,
            self.rewards + other.rewards,
            self.all_rewards + other.all_rewards,
            links,
            self.unmoved + other.unmoved,
        )


def counts_in(pairs: Spill, scratch: Location, partition: range) -> dict[int, PairCounts]:
    """By segment key."""
    counted: dict[int, list[Rows]] = {}
    for rows in pairs.stream(partition):
        pulse(rows.count)
        for segment, words in _by_segment(rows):
            parts = counted.setdefault(segment, [])
            parts.append(_counted(words))
            parts[:] = [summed(parts)] if len(parts) > 1 else parts
    return {segment: _informative(parts[0], scratch) for segment, parts in counted.items()}


def _by_segment(rows: Rows) -> Iterator[tuple[int, Array]]:
    if "segment" not in rows:
        yield int(segment_keys([()])[0]), rows["word"]
        return
    order, starts = ragged.group_by(rows["segment"])
    for members in np.split(order, starts[1:-1]):
        yield int(rows["segment"][members[0]]), rows["word"].take(members)


def _counted(words: Array) -> Rows:
    words = np.sort(words)
    keys = words >> np.uint64(1)
    starts = ragged.runs_in(keys)
    rewards = np.diff(ragged.starts_of((words & np.uint64(1)).view(np.int64)).take(starts))
    return Rows(
        {"key": keys.take(starts[:-1]), "sum:showings": np.diff(starts), "sum:rewards": rewards}
    )


def _informative(counted: Rows, scratch: Location) -> PairCounts:
    cells, rewards = (counted["key"] & np.uint64(CELLS - 1)).view(np.int64), counted["sum:rewards"]
    starts = ragged.runs_in(counted["key"] // np.uint64(CELLS))
    sizes, totals = np.diff(starts), ragged.sums(rewards, starts)
    informative = np.flatnonzero((sizes > 1) & (totals > 0))
    kept = ragged.spans(starts[informative], sizes[informative])
    rows = Rows(
        pair=np.repeat(np.arange(len(informative), dtype=np.int32), sizes[informative]),
        cell=cells.take(kept).astype(np.int16),
        showings=counted["sum:showings"].take(kept).astype(np.float64),
        rewards=rewards.take(kept).astype(np.float64),
    )
    size = int(rows["cell"].max(initial=0)) + 1
    links = np.zeros((size, size), bool)
    for showings, rewarded in dense_blocks(rows, size):
        links |= rewarded.T @ showings > 0
    writer = SpillWriter(scratch)
    writer.add(rows, None)
    by_cell = np.bincount(rows["cell"], rows["rewards"], CELLS)
    return PairCounts(
        [writer.finish()] if rows.count else [],
        by_cell,
        np.bincount(cells, rewards, CELLS),
        links,
        float(totals[(sizes == 1) & (counted["sum:showings"].take(starts[:-1]) >= 5)].sum()),
    )


def dense_blocks(rows: Rows, size: int) -> Iterator[tuple[Array, Array]]:
    """The showings and the rewards, as matrices of a few pairs by `size` cells."""
    step = max(1, _DENSE_VALUES // size)
    for first in range(0, int(rows["pair"][-1]) + 1 if rows.count else 0, step):
        block = rows.slice(
            *np.searchsorted(rows["pair"], np.array([first, first + step], np.int32))
        )
        places = (block["pair"] - first).astype(np.int64) * size + block["cell"]
        showings, rewards = np.zeros((2, int(block["pair"][-1]) - first + 1, size))
        showings.ravel()[places], rewards.ravel()[places] = block["showings"], block["rewards"]
        yield showings, rewards
