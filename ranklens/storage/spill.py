"""Partition rows on disk by a key: the one step behind everything that outgrows memory.

A writer cuts the key space into `FAN_OUT` slices and sorts each file by slice. A reader then takes
any range of slices from all files, so the size of a partition is chosen after the rows are counted.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.rows import Rows
from ranklens.storage.locations import Location
from ranklens.storage.records import Layout, pack, unpack
from ranklens.storage.spill_file import FAN_OUT, SpillFile, write_file

BUFFER_BYTES = 24 << 20
PARTITION_ROWS = 400_000

Pieces = Callable[[], Iterable[Rows]]
"""Gives the same rows each time that it is called."""


@dataclass(frozen=True)
class Spill:
    """Rows on disk. Those with equal keys fall in the same partition, in the order written."""

    files: tuple[SpillFile, ...] = ()

    def __add__(self, other: "Spill") -> "Spill":
        return Spill(self.files + other.files)

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def stream(self, partition: range = range(FAN_OUT)) -> Iterator[Rows]:
        """A partition in pieces, for when one key may hold more rows than fit in memory."""
        return in_bulk(self._pieces(partition), 2 * PARTITION_ROWS)

    def _pieces(self, partition: range) -> Iterator[Rows]:
        """Files that are laid out alike are unpacked together, as each may hold but a few rows."""
        for layout, files in groupby(self.files, attrgetter("layout")):
            waiting, size = [], 0
            for file in files:
                waiting.append(file.read(partition))
                size += len(waiting[-1][0])
                if size >= 2 * PARTITION_ROWS * layout.record.itemsize:
                    yield _joined(layout, waiting)
                    size = 0
            if size:
                yield _joined(layout, waiting)

    def by_file(self) -> Iterator[Rows]:
        """The rows in the parts that were written together."""
        return (Spill((file,)).read() for file in self.files)

    def read(self, partition: range = range(FAN_OUT)) -> Rows:
        parts = list(self.stream(partition))
        return Rows.concat(parts) if parts else Rows()


def _joined(layout: Layout, pieces: list[list[bytes]]) -> Rows:
    """Empties `pieces`, to free them."""
    parts = [b"".join(part) for part in zip(*pieces, strict=True)]
    pieces.clear()
    return unpack(layout, parts)


def partitions(rows: int) -> list[range]:
    """Ranges of the key space that each hold a comfortable share of `rows`."""
    count = min(FAN_OUT, -(-rows // PARTITION_ROWS))
    return [range(FAN_OUT * i // count, FAN_OUT * (i + 1) // count) for i in range(count)]


def rereadable(read: Pieces) -> Pieces:
    """For several passes over a partition: it is held in memory, unless it is overfull."""
    held: list[Rows] = []
    for rows in read():
        held.append(rows)
        if sum(part.count for part in held) > 2 * PARTITION_ROWS:
            return read
    return lambda: held


def in_bulk(parts: Iterator[Rows], least: int) -> Iterator[Rows]:
    """The same rows, with small parts joined."""
    waiting: list[Rows] = []
    count = 0
    for part in parts:
        if part.count:
            waiting.append(part)
            count += part.count
        if count >= least:
            joined = Rows.concat(waiting)
            waiting, count = [], 0  # frees the parts while the caller works
            yield joined
    if waiting:
        yield Rows.concat(waiting)


class SpillWriter:
    def __init__(self, folder: Location, buffer_bytes: int = BUFFER_BYTES) -> None:
        self._folder = folder
        self._buffer_bytes = buffer_bytes
        self._waiting: list[Rows] = []
        self._slices: list[Array] = []
        self._bytes = 0
        self._files: list[SpillFile] = []

    def add(self, rows: Rows, mixed_keys: Array | None) -> None:
        """Rows without keys all go to the first partition."""
        if not rows.count:
            return
        self._waiting.append(rows)
        if mixed_keys is None:
            self._slices.append(np.zeros(rows.count, np.int16))
        else:
            top_bits = mixed_keys >> np.uint64(65 - FAN_OUT.bit_length())
            self._slices.append(top_bits.astype(np.int16))
        self._bytes += 10 * rows.count + sum(column.nbytes for column in rows.values())
        if self._bytes >= self._buffer_bytes:
            self._flush()

    def finish(self) -> Spill:
        self._flush()
        return Spill(tuple(self._files))

    def _flush(self) -> None:
        if not self._waiting:
            return
        rows, slices = Rows.concat(self._waiting), np.concatenate(self._slices)
        self._waiting, self._slices, self._bytes = [], [], 0
        layout, parts, bounds = pack(rows, slices, FAN_OUT)
        self._files.append(write_file(self._folder, layout, bounds, parts))
