"""Data that Arrow hands over as record batches: tables in memory, datasets, IPC and ORC files.

Each is described as a list of parts that can be read on their own, such as a dataset's row groups.
One reader then serves them all, a part at a time, so memory does not grow with the data.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from ranklens.io.formats import base
from ranklens.storage.locations import Location
from ranklens.storage.scratch import scratch_file

IPC_MESSAGE = b"\xff\xff\xff\xff"  # opens each message of an IPC stream

Part = Callable[[list[str]], Iterable[pa.RecordBatch]]
"""Given the names of some top-level columns, reads them."""


@dataclass(frozen=True)
class Batches:
    schema: pa.Schema
    rows: int  # may be an estimate
    parts: Sequence[Part]
    origin: int = 0  # the `id` of the user's object


def of_table(table: pa.Table) -> Batches:
    parts = [partial(_table_part, table, first) for first in range(0, len(table), base.CHUNK_ROWS)]
    return Batches(table.schema, len(table), parts, id(table))


def _table_part(table: pa.Table, first: int, names: list[str]) -> Any:
    return table.select(_numbers(table.schema, names)).slice(first, base.CHUNK_ROWS).to_batches()


def of_dataset(dataset: Any) -> Batches:
    # A scan of the whole dataset reads ahead without limit. pyarrow has no public way to the
    # fragments and the condition of a filtered one.
    condition = dataset._scan_options.get("filter")
    fragments: list[Any] = []
    for whole in dataset._get_fragments(condition):
        fragments += whole.split_by_row_group() if hasattr(whole, "row_groups") else [whole]
    parts = [partial(_fragment, fragment, dataset.schema, condition) for fragment in fragments]
    return Batches(dataset.schema, sum(f.count_rows() for f in fragments), parts, id(dataset))


def _fragment(fragment: Any, schema: pa.Schema, condition: Any, names: list[str]) -> Any:
    return fragment.to_batches(
        schema, columns=names, filter=condition, batch_readahead=1, use_threads=False
    )


def of_ipc_file(file: pa.NativeFile) -> Batches:
    """Also known as Feather, version 2."""
    footer = pa.ipc.open_file(file)
    count = footer.num_record_batches
    step = count // 1000 + 1  # each part reads the footer, which grows with the batches
    parts = [
        partial(_ipc_part, file, footer.schema, range(count)[first : first + step])
        for first in range(0, count, step)
    ]
    first_rows = len(next(parts[0](footer.schema.names[:1]))) if parts else 0
    return Batches(footer.schema, max(1, first_rows) * count, parts)


def _ipc_part(
    file: pa.NativeFile, schema: pa.Schema, numbers: range, names: list[str]
) -> Iterator[pa.RecordBatch]:
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=_numbers(schema, names))
    return map(pa.ipc.open_file(file, options=options).get_batch, numbers)


def of_ipc_stream(location: Location, size: int) -> Batches:
    """A stream has no index, so it is one part."""
    with location.open() as file:
        schema = pa.ipc.open_stream(file).schema
    return Batches(schema, size // (8 * len(schema) + 1) + 1, [partial(_ipc_stream, location)])


def _ipc_stream(location: Location, names: list[str]) -> Iterator[pa.RecordBatch]:
    with location.open() as file:
        yield from pa.ipc.open_stream(file)
        # Arrow takes a cut between two batches for the end.
        if file.read_at(8, file.size() - 8) != IPC_MESSAGE + bytes(4):
            raise pa.ArrowInvalid("the stream has no end marker")
        if file.tell() < file.size():
            raise pa.ArrowInvalid("another stream follows the end of the first")


def of_orc(file: pa.NativeFile) -> Batches:
    from pyarrow import orc

    reader = orc.ORCFile(file)
    parts = [partial(_stripe, reader, number) for number in range(reader.nstripes)]
    return Batches(reader.schema, reader.nrows, parts)


def _stripe(reader: Any, number: int, names: list[str]) -> list[pa.RecordBatch]:
    return [reader.read_stripe(number, names)]


def spooled(reader: pa.RecordBatchReader, scratch: Location) -> Location:
    """A copy as an IPC file. That allows one dictionary per column, so they are decoded."""
    schema = pa.schema(
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in reader.schema
    )
    with scratch_file(scratch) as (copy, stream), pa.ipc.new_file(stream, schema) as writer:
        for batch in reader:
            writer.write_batch(batch.cast(schema))
    return copy


def _numbers(schema: pa.Schema, names: list[str]) -> list[int]:
    return [number for number, name in enumerate(schema.names) if name in names]
