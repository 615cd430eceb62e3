"""What reading noticed: counts of what it left out, and fingerprints of what it met.

Each task keeps its own, and they add up. The checks of a log work from the counts. The fingerprints
let saved summaries tell whether they hold the same impressions.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import mix
from ranklens.io.batch import Batch
from ranklens.io.columns.times import MICROS_PER_MINUTE, NO_TIME
from ranklens.io.grouping.impressions import Impressions

SAMPLE_SIZE = 1024
ALL_FILES = -1
TIME_STEP = 5 * MICROS_PER_MINUTE

Period = tuple[int, int]
"""The first and the last of some times, in microseconds since 1970."""


def widened(period: Period | None, times: Array | Period | None) -> Period | None:
    known = np.asarray(times if times is not None else (), np.int64)
    known = np.append(known[(known != NO_TIME) & (known != 0)], np.array(period or (), np.int64))
    return (int(known.min()), int(known.max())) if len(known) else None


@dataclass
class ReadStats:
    counts: Counter[str] = field(default_factory=Counter)
    # Per file, the sum of its impressions' hashes, which no order or format changes.
    sums: Counter[int] = field(default_factory=Counter)
    # The smallest hashes: a sample that two logs share as far as they share impressions.
    sample: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    # Per file: its shown rows, the positions that they span, and its rewarded rows.
    rows: dict[int, Array] = field(default_factory=dict)
    period: Period | None = None  # of the impressions that were used, if times were read
    # With events: the period of all impressions, and for each TIME_STEP how many were used, and
    # how many of those got a reward.
    whole_period: Period | None = None
    impressions_at: Counter[int] = field(default_factory=Counter)
    rewarded_at: Counter[int] = field(default_factory=Counter)

    def __add__(self, other: "ReadStats") -> "ReadStats":
        sample = np.union1d(self.sample, other.sample)[:SAMPLE_SIZE]
        rows = self.rows | {file: self.rows.get(file, 0) + own for file, own in other.rows.items()}
        return ReadStats(
            counts=self.counts + other.counts,
            sums=self.sums + other.sums,
            sample=sample,
            rows=rows,
            period=widened(self.period, other.period),
            whole_period=widened(self.whole_period, other.whole_period),
            impressions_at=self.impressions_at + other.impressions_at,
            rewarded_at=self.rewarded_at + other.rewarded_at,
        )

    def count_by_time(self, group: Impressions) -> None:
        steps, timed = group.times // TIME_STEP, group.times != NO_TIME
        rewarded = group.containing(ragged.true_rows(group.rows["reward"] != 0))
        for counter, chosen in ((self.impressions_at, timed), (self.rewarded_at, timed & rewarded)):
            found, sizes = np.unique(steps[chosen], return_counts=True)
            counter.update(dict(zip(found.tolist(), sizes.tolist(), strict=True)))

    def count_rows(self, batch: Batch, files: Array) -> None:
        """`files` holds each impression's."""
        if files.min() == files.max():
            totals = [batch.shown.sum(), batch.spanned.sum(), len(batch.rewarded)]
            found = {int(files[0]): np.array(totals)}
        else:
            shown, spanned = np.bincount(files, batch.shown), np.bincount(files, batch.spanned)
            rewarded_files = files.take(batch.impression_of(batch.rewarded))
            rewarded = np.bincount(rewarded_files, minlength=len(shown))
            table = np.column_stack([shown, spanned, rewarded])
            found = {file: table[file] for file in np.flatnonzero(shown).tolist()}
        self.rows |= {file: self.rows.get(file, 0) + own for file, own in found.items()}

    def fingerprint(self, group: Impressions) -> None:
        hashes = mix(~group.keys)
        self.sums[ALL_FILES] += int(hashes.sum())
        smallest = np.partition(hashes, min(SAMPLE_SIZE, len(hashes) - 1))[:SAMPLE_SIZE]
        self.sample = np.union1d(self.sample, smallest)[:SAMPLE_SIZE]
        files = group.rows["file"]
        if files.min() == files.max():
            self.sums[int(files[0])] += int(hashes.sum())
            return
        pairs = np.sort(files.astype(np.int64) << 32 | group.impression_index)
        pairs = pairs[ragged.runs_in(pairs)[:-1]]
        starts = ragged.runs_in(pairs >> 32)
        sums = ragged.sums(hashes[pairs & 0xFFFFFFFF], starts)
        self.sums.update(dict(zip((pairs[starts[:-1]] >> 32).tolist(), sums.tolist(), strict=True)))
