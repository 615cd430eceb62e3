"""One segment's counts, as the small matrices that a fit passes over.

They are read from disk once if they fit in memory, and otherwise on every pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows
from ranklens.engine.workers import pulse
from ranklens.propensities.counter import COUNTERS, WIDTH
from ranklens.propensities.pairs import BLOCK_BITS, PAIR_MASK
from ranklens.storage.spill import Spill
from ranklens.storage.spill_file import FAN_OUT

REWARDS = [f"reward {column}" for column in range(WIDTH)]
MEMORY_BYTES = 112 << 20
_MATRIX_VALUES = 1 << 16


def blocks_of(keys: Array) -> Array:
    blocks: Array = (keys & np.uint64((1 << BLOCK_BITS) - 1)).view(np.int64)
    return blocks


class Matrices(NamedTuple):
    """Whole numbers, with a column per cell, and a row per pair or per pair and arm."""

    showings: Array
    rewards: Array
    starts: Array  # each pair's first row


@dataclass
class PairCounts:
    spill: Spill  # of all segments
    segment: int
    cells: int  # enough for its pairs
    all_rewards: Array  # per cell, with those of the pairs that tell nothing
    unmoved: float  # rewards of pairs that were shown often, always in one cell
    _held: list[Matrices] | None = field(default=None, repr=False)

    @staticmethod
    def home(segments: Array) -> Array:
        """The key that these segments' rows are spilled by."""
        return mix(segments.astype(np.uint64))

    def __iter__(self) -> Iterator[Matrices]:
        if self._held is not None:
            yield from self._held
            return
        held, size = [], 0
        for rows in self._whole_pairs():
            for matrices in _as_matrices(rows, self.cells):
                size += sum(part.nbytes for part in matrices)
                if size <= MEMORY_BYTES:
                    held.append(matrices)
                yield matrices
        if size <= MEMORY_BYTES:
            self._held = held

    def _whole_pairs(self) -> Iterator[Rows]:
        last = Rows()  # a piece may end in the middle of a pair
        own = int(self.home(np.array([self.segment]))[0]) * FAN_OUT >> 64
        for rows in self.spill.stream(range(own, own + 1)):
            pulse(0)
            rows = rows.filter(rows["segment"] == self.segment)
            rows = Rows.concat([last, rows]) if last else rows
            if rows.count:
                cut = int(ragged.runs_in(rows["key"] & PAIR_MASK)[-2])
                yield rows.slice(0, cut)
                last = rows.slice(cut, rows.count)
        if last:
            yield last


def _as_matrices(rows: Rows, cells: int) -> Iterator[Matrices]:
    pairs = ragged.runs_in(rows["key"] & PAIR_MASK)
    step = max(1, _MATRIX_VALUES * len(pairs) // (cells * max(1, rows.count)))
    for first, stop in pairwise([*pairs[:-1:step].tolist(), rows.count]):
        part = rows.slice(first, stop)
        lines = ragged.runs_in(part["key"] >> np.uint64(BLOCK_BITS))
        places = ragged.group_index(lines), blocks_of(part["key"])
        matrices = []
        for names in (COUNTERS, REWARDS):
            counts = np.column_stack([part[name] for name in names])
            matrix = np.zeros((len(lines) - 1, -(-cells // WIDTH), WIDTH), counts.dtype)
            matrix[places] = counts
            matrices.append(matrix.reshape(len(matrix), -1)[:, :cells])
        starts = ragged.runs_in(part["key"].take(lines[:-1]) & PAIR_MASK)
        yield Matrices(matrices[0], matrices[1], starts)
