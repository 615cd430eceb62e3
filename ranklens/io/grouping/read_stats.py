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
from ranklens.io.grouping.impressions import Impressions

SAMPLE_SIZE = 1024
ALL_FILES = -1


@dataclass
class ReadStats:
    counts: Counter[str] = field(default_factory=Counter)
    # Per file, the sum of its impressions' hashes, which no order or format changes.
    sums: Counter[int] = field(default_factory=Counter)
    # The smallest hashes: a sample that two logs share as far as they share impressions.
    sample: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    # Per file: its shown rows, the positions that they span, and its rewarded rows.
    rows: dict[int, Array] = field(default_factory=dict)

    def __add__(self, other: "ReadStats") -> "ReadStats":
        sample = np.union1d(self.sample, other.sample)[:SAMPLE_SIZE]
        rows = self.rows | {file: self.rows.get(file, 0) + own for file, own in other.rows.items()}
        return ReadStats(self.counts + other.counts, self.sums + other.sums, sample, rows)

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
