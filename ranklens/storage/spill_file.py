"""One file of a spill, whose rows are sorted by slice of the key space.

It opens with a table of where each slice begins in each part of the packed rows. The parts follow.
"""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array
from ranklens.storage.locations import Location
from ranklens.storage.records import Layout
from ranklens.storage.scratch import scratch_file

FAN_OUT = 4096
MOST_BYTES = 2**32 - 1  # that the table can point to
_READ_AHEAD = 1 << 19


class SpillFile(NamedTuple):
    location: Location
    rows: int
    fullest: int  # the most rows in one slice
    size: int  # in bytes
    layout: Layout

    def read(self, slices: range) -> list[bytes]:
        parts = self.layout.parts
        with self.location.open() as file:
            table = file.read_at((len(slices) + 1) * 4 * parts, slices.start * 4 * parts)
            bounds = memoryview(table).cast("I")
            ends = zip(bounds[:parts], bounds[-parts:], strict=True)
            return [
                file.read_at(stop - first, first) if stop > first else b"" for first, stop in ends
            ]


def write_file(
    folder: Location, layout: Layout, bounds: Array, pieces: Iterable[Array | bytes]
) -> SpillFile:
    """`bounds` count from the start of each part, and `pieces` are all the parts' bytes."""
    table = bounds + np.cumsum([4 * bounds.size, *bounds[-1, :-1]])
    with scratch_file(folder) as (location, stream):
        stream.write(table.astype(np.uint32))
        for piece in pieces:
            stream.write(piece)
    rows = np.diff(bounds[:, 0]) // layout.record.itemsize
    return SpillFile(location, int(rows.sum()), int(rows.max()), int(table[-1, -1]), layout)


def merged_files(folder: Location, files: Sequence[SpillFile]) -> SpillFile:
    """One file with the rows of several that are laid out alike. No row is unpacked."""
    layout = files[0].layout
    with ExitStack() as stack:
        streams = [
            stack.enter_context(pa.input_stream(file.location.open(), None, _READ_AHEAD))
            for file in files
        ]
        heads = b"".join(stream.read((FAN_OUT + 1) * 4 * layout.parts) for stream in streams)
        tables = np.frombuffer(heads, np.uint32).reshape(len(files), FAN_OUT + 1, layout.parts)
        sizes = np.diff(tables, axis=1).T.reshape(-1, len(files))  # by part and slice, and by file
        pieces = (
            stream.read(size)
            for own in sizes
            for stream, size in zip(streams, own.tolist(), strict=True)
            if size
        )
        bounds = (tables - tables[:, :1]).sum(axis=0, dtype=np.int64)
        return write_file(folder, layout, bounds, pieces)
