"""What reading noticed: counts of what it left out, and fingerprints of what it met."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import mix
from ranklens.logs.impressions import Impressions

SAMPLE_SIZE = 64
ALL_FILES = -1


@dataclass
class Receipt:
    counts: Counter[str] = field(default_factory=Counter)
    # Per file, the sum of its impressions' hashes, which no order or format changes.
    sums: Counter[int] = field(default_factory=Counter)
    # The smallest hashes: a sample that two logs share as far as they share impressions.
    sample: Array = field(default_factory=lambda: np.zeros(0, np.uint64))

    def __add__(self, other: "Receipt") -> "Receipt":
        sample = np.union1d(self.sample, other.sample)[:SAMPLE_SIZE]
        return Receipt(self.counts + other.counts, self.sums + other.sums, sample)

    def fingerprint(self, group: Impressions) -> None:
        hashes = mix(~group.keys)
        self.sums[ALL_FILES] += int(hashes.sum())
        smallest = np.partition(hashes, min(SAMPLE_SIZE, len(hashes) - 1))[:SAMPLE_SIZE]
        self.sample = np.union1d(self.sample, smallest)[:SAMPLE_SIZE]
        files = group.rows["file"]
        if files.min() == files.max():
            self.sums[int(files[0])] += int(hashes.sum())
            return
        pairs = np.sort(files.astype(np.int64) << 32 | group.owners)
        pairs = pairs[ragged.runs_in(pairs)[:-1]]
        starts = ragged.runs_in(pairs >> 32)
        sums = ragged.sums(hashes[pairs & 0xFFFFFFFF], starts)
        self.sums.update(dict(zip((pairs[starts[:-1]] >> 32).tolist(), sums.tolist(), strict=True)))
