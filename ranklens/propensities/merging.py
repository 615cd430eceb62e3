"""Add up what the shards counted, a partition at a time, and keep the pairs that tell something.

Without arms, those are the pairs that were rewarded and seen in several cells. With arms, they are
the pairs that two arms or more showed often enough to be compared.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.keys import mix
from ranklens.arrays.ragged import sorted_distinct
from ranklens.arrays.rows import Rows
from ranklens.engine.workers import Workers, dealt, pulse
from ranklens.propensities.counter import COLUMN_BITS, COUNTERS, WIDTH, split_words
from ranklens.propensities.counts import REWARDS, PairCounts, blocks_of
from ranklens.propensities.pairs import BLOCK_BITS, PAIR_MASK, Design, Seen, arm_keys
from ranklens.storage.locations import Location
from ranklens.storage.spill import Pieces, Spill, SpillWriter, partitions, rereadable
from ranklens.summary.aggregates import PartialResult, Segment
from ranklens.summary.segments import segment_keys

MIN_SHOWINGS = 10
"""Of a pair in an arm, for that arm's click rate to be compared."""

_OFTEN = 5  # showings that would hardly all fall in one cell, were the order random


def counts_by_segment(
    design: Design,
    collected: PartialResult,
    workers: Workers,
    scratch: Location,
    subset: str | None = None,
) -> dict[Segment, PairCounts]:
    seen = Seen.of(design, collected)
    segments = sorted(seen.segments, key=str)
    keys = segment_keys(segments)
    spills = {
        kind: [collected.spills.get(name, Spill()) for name in design.spill_names(kind)]
        for kind in ("showings", "rewards")
    }
    merge = _Merge(
        spills,
        segments=np.sort(keys),
        arms=np.sort(arm_keys(list(seen.arms))) if design.arm else None,
        outside=None if subset is None else design.bit_of(subset),
        cells=-(-seen.cells // WIDTH) * WIDTH,
        scratch=scratch,
    )
    rows = sum(spill.rows for own in spills.values() for spill in own)
    if design.arm and len(seen.arms) < 2:  # nothing could be kept
        rows = 0
    # A loose showing is one word, and most are dropped as they are read.
    slight = 0 if design.arm else spills["showings"][1].rows * 2 // 3
    shares = dealt(partitions(rows - slight), 2 * workers.jobs) or [[]]
    parts = workers.map(merge, shares, "Pairing", 2 * rows)
    kept = sum((part.kept for part in parts), Spill())
    rewards = np.sum([part.rewards for part in parts], axis=0)
    unmoved = np.sum([part.unmoved for part in parts], axis=0)
    cells = np.minimum(np.max([part.blocks for part in parts], axis=0) * WIDTH, seen.cells)
    return {
        segment: PairCounts(kept, n, int(cells[n]), all_rewards=rewards[n], unmoved=unmoved[n])
        for segment, n in zip(segments, np.searchsorted(merge.segments, keys).tolist(), strict=True)
    }


@dataclass(frozen=True)
class _Merged:
    kept: Spill
    rewards: Array  # by segment and cell, with those of the pairs that were not kept
    unmoved: Array  # by segment
    blocks: Array  # by segment: how many the kept pairs reach down to


@dataclass(frozen=True)
class _Merge:
    spills: dict[str, list[Spill]]  # of showings and of rewards: the counted, and the loose
    segments: Array  # their keys, sorted
    arms: Array | None  # the same; None to add the arms up
    outside: tuple[str, np.uint8] | None  # marks the rows to leave out
    cells: int
    scratch: Location

    def __call__(self, shares: Sequence[range]) -> _Merged:
        writer = SpillWriter(self.scratch, buffer_bytes=8 << 20)
        all_rewards = np.zeros((len(self.segments), self.cells))
        unmoved, blocks = np.zeros(len(self.segments)), np.ones(len(self.segments), np.int64)
        for partition in shares:
            rewarded, shown = self._read(partition)
            if not len(keys := sorted_distinct(rows["key"] for rows in shown())):
                continue
            index = KeyIndex(mix(keys))
            showings, segments = self._added(shown(), index)
            rewards, _ = self._added(rewarded(), index)
            by_block = all_rewards.reshape(-1, WIDTH)
            places = segments * (self.cells // WIDTH) + blocks_of(keys)
            for total, own in zip(by_block.T, rewards.T, strict=True):
                total += ragged.sums_at(places, own, len(total))

            if self.arms is None:
                starts = ragged.runs_in(keys & PAIR_MASK)
                moved = _total(np.count_nonzero(showings, axis=1), starts) > 1
                stuck = ~moved & (showings.sum(axis=1) >= _OFTEN)
                np.add.at(unmoved, segments[stuck], rewards[stuck].sum(axis=1))
                kept = np.flatnonzero(moved)
            else:
                kept = _in_several_arms(keys, showings.sum(axis=1))
            rows = Rows(key=keys.take(kept), segment=segments.take(kept))
            np.maximum.at(blocks, rows["segment"], blocks_of(rows["key"]) + 1)
            for names, counts in ((COUNTERS, showings), (REWARDS, rewards)):
                narrow = counts.astype(np.min_scalar_type(counts.max()))
                rows.update(zip(names, narrow.take(kept, axis=0).T, strict=True))
            writer.add(rows, PairCounts.home(rows["segment"]))
        return _Merged(writer.finish(), all_rewards, unmoved, blocks)

    def _read(self, partition: range) -> tuple[Pieces, Pieces]:
        """The rewards and the showings. Only a fit between arms needs pairs without a reward."""
        rewards, wanted = rereadable(partial(self._stream, "rewards", partition)), None
        if self.arms is None:
            wanted = KeyIndex(mix(sorted_distinct(rows["key"] & PAIR_MASK for rows in rewards())))
        return rewards, rereadable(partial(self._stream, "showings", partition, wanted))

    def _stream(self, kind: str, partition: range, pairs: KeyIndex | None = None) -> Iterator[Rows]:
        """The counted and the loose rows that are asked for, with their arm's number in the key."""
        for spill in self.spills[kind]:
            for rows in spill.stream(partition):
                pulse(rows.count)
                if pairs:
                    rows = rows.filter(pairs.find(mix(rows["word"] & PAIR_MASK)) != pairs.absent)
                if self.outside and self.outside[0] in rows:
                    rows = rows.filter(rows[self.outside[0]] & self.outside[1] == 0)
                words, rows["column"] = split_words(rows.pop("word"))
                rows["key"] = words & PAIR_MASK | (words & ~PAIR_MASK) >> np.uint64(COLUMN_BITS)
                if self.arms is not None:
                    numbers = np.searchsorted(self.arms, rows["arm"])
                    rows["key"] |= (numbers << BLOCK_BITS).astype(np.uint64)
                    rows = rows.filter(self.arms.take(numbers, mode="clip") == rows["arm"])
                yield rows

    def _added(self, parts: Iterable[Rows], index: KeyIndex) -> tuple[Array, Array]:
        """Each key's counts, and its segment's number."""
        counts = np.zeros((WIDTH, index.absent + 1), np.int64)
        segments = np.zeros(index.absent + 1, np.uint64)
        for rows in parts:
            entries = index.find(mix(rows["key"]))
            if "segment" in rows:
                segments[entries] = rows["segment"]
            if COUNTERS[0] not in rows:
                np.add.at(counts.ravel(), rows["column"] * counts.shape[1] + entries, 1)
            else:
                for total, name in zip(counts, COUNTERS, strict=True):
                    np.add.at(total, entries, rows[name].astype(np.int64))
        return counts.T[:-1], np.searchsorted(self.segments, segments[:-1])


def _total(values: Array, starts: Array) -> Array:
    """For each row, the sum over its group."""
    return np.repeat(ragged.sums(values, starts), np.diff(starts))


def _in_several_arms(keys: Array, showings: Array) -> Array:
    starts = ragged.runs_in(keys >> np.uint64(BLOCK_BITS))
    often = _total(showings, starts) >= MIN_SHOWINGS
    opens = np.zeros(len(keys), bool)
    opens[starts[:-1]] = True
    return np.flatnonzero(often & (_total(often & opens, ragged.runs_in(keys & PAIR_MASK)) > 1))
