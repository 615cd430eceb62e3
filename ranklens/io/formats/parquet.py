"""Parquet files, read a row group at a time and only in the columns that are used.

Most large logs are Parquet, so this reader has its own tuning: the size of a chunk follows the
width of a row, and text that is stored as dictionary codes stays that way.
"""

import math
import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from ranklens.io.formats import base
from ranklens.io.formats.base import (
    Chunk,
    NestedReader,
    Span,
    Wanted,
    even_spans,
    is_list,
    is_text,
    leaves,
)
from ranklens.io.formats.sources import Source

_CHUNK_ROW_BYTES = 22  # wider rows come in smaller chunks
_LEAST_TEXT_BYTES = 28  # since codes or compression may hide a text's length
_OTHER_BYTES = 44  # of a value in a list, say
_BUFFER_BYTES = 1 << 20  # for each column
_MOST_BUFFERS = 8  # further columns share the room of this many
_LIST_LEVELS = re.compile(r"\.(list|bag)\.(element|item|array_element|array)(?=\.|$)")


class ParquetReader(NestedReader):
    def __init__(self, source: Source, file: pa.NativeFile) -> None:
        self.source = source
        # Without the first two settings, memory grows with the row group.
        self._open = partial(
            pq.ParquetFile,
            file,
            pre_buffer=False,
            buffer_size=_BUFFER_BYTES,
            page_checksum_verification=True,
        )
        self._file = self._open()
        self.describe(self._file.schema_arrow)
        self.rows = self._file.metadata.num_rows
        # A table's older files lack the columns that were added later, which are empty there.
        self._absent = {
            name: kind
            for field in source.schema or ()
            for path, kind in leaves(field.name, field.type)
            if (name := ".".join(path)) not in self.columns and name not in source.partition
        }
        self.columns |= self._absent

    def spans(self, count: int) -> list[Span]:
        return even_spans(0, self._file.num_row_groups, count)

    def read(self, span: Span | None, wanted: Wanted, threads: bool = False) -> Iterator[Chunk]:
        stored = {name: use for name, use in wanted.items() if name not in self._absent}
        for chunk in self._read_stored(span, stored or {min(self.paths): "text"}, threads):
            for name in wanted.keys() - stored.keys():
                chunk.columns[name] = pa.nulls(chunk.count, self._absent[name])
            yield chunk

    def _read_stored(self, span: Span | None, wanted: Wanted, threads: bool) -> Iterator[Chunk]:
        metadata = self._file.metadata
        first, stop = span or (0, metadata.num_row_groups)
        sizes = [metadata.row_group(group).num_rows for group in range(stop)]
        serial = sum(sizes[:first])
        columns = [self._stored_path(name) for name in wanted]
        while first < stop:
            coded = self._coded(first, wanted)
            size = self._batch_size(first, wanted, coded)
            # A batch that spans large row groups holds both's buffers, so only small ones join.
            end, rows = first + 1, sizes[first]
            while end < stop and rows < size / 2:
                rows += sizes[end]
                end += 1
            if rows:
                even_size = math.ceil(rows / math.ceil(rows / size))
                file = self._reader(len(columns), coded)
                for batch in file.iter_batches(even_size, range(first, end), columns, threads):
                    yield self.chunk(batch, wanted, serial, partial(_row_name, serial))
                    serial += len(batch)
            first = end
        if serial != sum(sizes):
            raise pa.ArrowInvalid("it holds other rows than its footer says")

    def _reader(self, columns: int, coded: list[str]) -> pq.ParquetFile:
        if columns <= _MOST_BUFFERS and not coded:
            return self._file
        buffer_size = _BUFFER_BYTES * _MOST_BUFFERS // max(columns, _MOST_BUFFERS)
        return self._open(
            metadata=self._file.metadata, read_dictionary=coded, buffer_size=buffer_size
        )

    def _coded(self, group_number: int, wanted: Wanted) -> list[str]:
        """The text columns that this row group stores as codes, to be read as such.

        Text that is spelled out takes over 4 bytes a value, and would be slow to encode.
        """
        texts = {
            name for name in wanted if is_text(self.columns[name]) and len(self.paths[name]) == 1
        }
        group = self._file.metadata.row_group(group_number)
        if not texts or group.num_rows < base.CHUNK_ROWS // 8:  # small groups are joined
            return []
        return [
            stored.path_in_schema
            for stored in map(group.column, range(group.num_columns))
            if stored.path_in_schema in texts
            and stored.total_uncompressed_size < 4 * group.num_rows
        ]

    def _stored_path(self, name: str) -> str:
        """Parquet's own path to a field, so that its siblings are not decoded."""
        if len(self.paths[name]) > 1:
            for column in self._file.schema:
                if _LIST_LEVELS.sub("", column.path) == name:
                    return str(column.path)
        return self.paths[name][0]

    def _batch_size(self, group_number: int, wanted: Wanted, coded: list[str]) -> int:
        """Fewer rows where they are wide, or each holds a list."""
        group = self._file.metadata.row_group(group_number)
        stored = {
            column.path_in_schema: column.total_uncompressed_size / max(1, column.num_values)
            for column in map(group.column, range(group.num_columns))
        }

        def width(name: str) -> float:
            kind = pa.int32() if name in coded else self.columns[name]
            if pa.types.is_primitive(kind):
                return float(kind.bit_width / 8)
            if not is_text(kind):
                return _OTHER_BYTES
            # Text counts for less, as it is hashed and dropped, while numbers beget further arrays.
            return float(max(stored.get(name, 0), _LEAST_TEXT_BYTES) * 2 / 3)

        rows = base.CHUNK_ROWS * min(1, _CHUNK_ROW_BYTES / sum(map(width, wanted)))
        if any(is_list(self.columns[name]) for name in wanted):
            values = max(group.column(i).num_values for i in range(group.num_columns))
            rows *= max(1, group.num_rows) / max(1, values)
        return max(1, int(rows))


def _row_name(first: int, row: int) -> str:
    return f"row {first + row + 1}"
