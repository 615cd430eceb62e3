"""Partition rows on disk by a key: the one step behind everything that outgrows memory."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array
from ranklens.arrays.ragged import sort_order, starts_of
from ranklens.arrays.rows import Rows, decoded
from ranklens.errors import RanklensError
from ranklens.storage.locations import Location, is_url

FAN_OUT = 4096
BUFFER_BYTES = 24 << 20
PARTITION_ROWS = 400_000


@contextmanager
def scratch_folder(parent: str | None) -> Iterator[Location]:
    """A private folder that is removed however the block ends."""
    try:
        if parent and is_url(parent):
            folder = Location.of(parent).child(f"ranklens-{secrets.token_hex(8)}")
            folder.filesystem.create_dir(folder.path)
        else:
            folder = Location.of(tempfile.mkdtemp(prefix="ranklens-", dir=parent))
    except OSError as error:
        raise RanklensError(f"No temporary folder can be made ({error}). See --temp-dir.") from None
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.filesystem.delete_dir(folder.path)


@contextmanager
def scratch_file(folder: Location) -> Iterator[tuple[Location, pa.NativeFile]]:
    location = folder.child(secrets.token_hex(8))
    try:
        with location.create() as stream:
            yield location, stream
    except OSError as error:
        raise RanklensError(
            f"Temporary files cannot be written ({error}). Give --temp-dir a folder with room, "
            "which on a cluster every worker must reach."
        ) from None


@dataclass(frozen=True)
class _Column:
    name: str
    kind: str  # "numbers", "integer ids" or "text ids"
    offset: int
    stored: str = "u1"  # numpy types
    dtype: str = "u1"


@dataclass(frozen=True)
class _File:
    """Columns one after another, sorted by slice of the key space, after the slices' starts."""

    location: Location
    rows: int
    columns: tuple[_Column, ...]

    def read(self, slices: range) -> Rows:
        with self.location.open() as file:

            def part(offset: int, dtype: str, first: int, stop: int) -> Array:
                size = np.dtype(dtype).itemsize
                data = file.read_at((stop - first) * size, offset + first * size)
                return np.frombuffer(data, dtype)

            first, stop = part(0, "i4", slices.start, slices.stop + 1)[[0, -1]].tolist()
            rows = Rows()
            for column in self.columns if stop > first else ():
                if column.kind == "text ids":
                    bounds = part(column.offset, "i4", first, stop + 1)
                    text_offset = column.offset + 4 * (self.rows + 1)
                    text = part(text_offset, "u1", int(bounds[0]), int(bounds[-1]))
                    buffers = [None, pa.py_buffer(bounds - bounds[0]), pa.py_buffer(text)]
                    rows[column.name] = pa.Array.from_buffers(pa.binary(), stop - first, buffers)
                else:
                    values = part(column.offset, column.stored, first, stop)
                    values = values.astype(column.dtype, copy=False)
                    rows[column.name] = values if column.kind == "numbers" else pa.array(values)
            return rows


@dataclass(frozen=True)
class Spill:
    """Rows on disk. Those with equal keys fall in the same partition, in the order written."""

    files: tuple[_File, ...] = ()

    def __add__(self, other: "Spill") -> "Spill":
        return Spill(self.files + other.files)

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)

    def stream(self, partition: range = range(FAN_OUT)) -> Iterator[Rows]:
        """A partition in pieces, for when one key may hold more rows than fit in memory."""
        return in_bulk((file.read(partition) for file in self.files), 2 * PARTITION_ROWS)

    def read(self, partition: range = range(FAN_OUT)) -> Rows:
        parts = list(self.stream(partition))
        return Rows.concat(parts) if parts else Rows()


def partitions(rows: int) -> list[range]:
    """Ranges of the key space that each hold a comfortable share of `rows`."""
    count = min(FAN_OUT, -(-rows // PARTITION_ROWS))
    return [range(FAN_OUT * i // count, FAN_OUT * (i + 1) // count) for i in range(count)]


def in_bulk(parts: Iterator[Rows], least: int) -> Iterator[Rows]:
    """The same rows, with small parts joined."""
    waiting: list[Rows] = []
    count = 0
    for part in parts:
        if part.count:
            waiting.append(part)
            count += part.count
        if count >= least:
            joined, waiting, count = Rows.concat(waiting), [], 0
            yield joined
    if waiting:
        yield Rows.concat(waiting)


def _narrowed(values: Array) -> Array:
    """Whole numbers in the smallest type that holds them, since writing is the slow part."""
    if values.dtype.kind != "i" or values.itemsize == 1 or values.min() < 0:
        return values
    return values.astype(np.min_scalar_type(values.max()))


class SpillWriter:
    def __init__(self, folder: Location, buffer_bytes: int = BUFFER_BYTES) -> None:
        self._folder = folder
        self._buffer_bytes = buffer_bytes
        self._waiting: list[Rows] = []
        self._slices: list[Array] = []
        self._bytes = 0
        self._files: list[_File] = []

    def add(self, rows: Rows, mixed_keys: Array | None) -> None:
        """Rows without keys all go to the first partition."""
        if not rows.count:
            return
        self._waiting.append(rows)
        if mixed_keys is None:
            self._slices.append(np.zeros(rows.count, np.int16))
        else:
            self._slices.append(
                (mixed_keys >> np.uint64(65 - FAN_OUT.bit_length())).astype(np.int16)
            )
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
        order = sort_order(slices) if slices.any() else None
        starts = np.append(0, np.full(FAN_OUT, len(slices)))
        if order is not None:
            starts = starts_of(np.bincount(slices, minlength=FAN_OUT))
        columns = []
        with scratch_file(self._folder) as (location, stream):
            stream.write(starts.astype(np.int32))
            for name in list(rows):
                column, offset = decoded(rows.pop(name)), stream.tell()
                if isinstance(column, pa.Array) and column.type != pa.int64():
                    _, bounds, text = (
                        pa.concat_arrays([column]) if order is None else column.take(order)
                    ).buffers()
                    stream.write(bounds[: 4 * (len(slices) + 1)])
                    stream.write(text or b"")
                    columns.append(_Column(name, "text ids", offset))
                else:
                    original = np.asarray(column)
                    values = _narrowed(original)
                    values = values if order is None else values.take(order, mode="wrap")
                    stream.write(np.ascontiguousarray(values).view(np.uint8))
                    kind = "integer ids" if isinstance(column, pa.Array) else "numbers"
                    columns.append(
                        _Column(name, kind, offset, values.dtype.str, original.dtype.str)
                    )
        self._files.append(_File(location, len(slices), tuple(columns)))
