"""Parquet files and tables in memory."""

import math
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from ranklens.logs.formats import base
from ranklens.logs.formats.base import Chunk, NestedReader, Span, Wanted, even_spans, is_list
from ranklens.logs.sources import Source

_CHUNK_ROW_BYTES = 12
_LIST_LEVELS = re.compile(r"\.(list|bag)\.(element|item|array_element|array)(?=\.|$)")


class ParquetReader(NestedReader):
    def __init__(self, source: Source, file: pa.NativeFile) -> None:
        self.source = source
        # Without these two settings, memory grows with the row group.
        self._file = pq.ParquetFile(
            file, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
        )
        self.describe(self._file.schema_arrow)
        self.rows = self._file.metadata.num_rows

    def spans(self, count: int) -> list[Span]:
        return even_spans(0, self._file.num_row_groups, count)

    def read(self, span: Span | None, wanted: Wanted, threads: bool = False) -> Iterator[Chunk]:
        metadata = self._file.metadata
        first, stop = span or (0, metadata.num_row_groups)
        sizes = [metadata.row_group(group).num_rows for group in range(stop)]
        if not sum(sizes[first:]):
            return
        serial = sum(sizes[:first])
        size, columns = self._batch_size(first, wanted), list(map(self._stored_path, wanted))
        while first < stop:
            # A batch that spans large row groups holds both's buffers, so only small ones join.
            end, rows = first + 1, sizes[first]
            while end < stop and rows < size:
                end, rows = end + 1, rows + sizes[end]
            even = math.ceil(rows / math.ceil(rows / size)) if rows else 1
            for batch in self._file.iter_batches(even, range(first, end), columns, threads):
                yield self.chunk(batch, wanted, serial, None)
                serial += len(batch)
            first = end
        if serial != sum(sizes):
            raise pa.ArrowInvalid("it holds other rows than its footer says")

    def _stored_path(self, name: str) -> str:
        """Parquet's own path to a field, so that its siblings are not decoded."""
        if len(self.paths[name]) > 1:
            for column in self._file.schema:
                if _LIST_LEVELS.sub("", column.path) == name:
                    return str(column.path)
        return self.paths[name][0]

    def _batch_size(self, group_number: int, wanted: Wanted) -> int:
        """Fewer rows where they are wide, or each holds a list."""
        kinds = [self.columns[name] for name in wanted]
        width = sum(kind.bit_width / 8 if pa.types.is_primitive(kind) else 16 for kind in kinds)
        rows = base.CHUNK_ROWS * min(1, _CHUNK_ROW_BYTES / width)
        if any(map(is_list, kinds)):
            group = self._file.metadata.row_group(group_number)
            values = max(group.column(i).num_values for i in range(group.num_columns))
            rows *= max(1, group.num_rows) / max(1, values)
        return max(1, int(rows))


class TableReader(NestedReader):
    def __init__(self, source: Source, table: pa.Table) -> None:
        self.source = source
        self._table = table
        self.describe(table.schema)
        self.rows = len(table)

    def spans(self, count: int) -> list[Span]:
        return even_spans(0, self.rows, count)

    def read(self, span: Span | None, wanted: Wanted, threads: bool = False) -> Iterator[Chunk]:
        serial, stop = span or (0, self.rows)
        table = self._table.select(list({self.paths[name][0] for name in wanted}))
        size = base.CHUNK_ROWS // (16 if any(is_list(self.columns[n]) for n in wanted) else 1)
        for batch in table.slice(serial, stop - serial).to_batches(max(1, size)):
            yield self.chunk(batch, wanted, serial, None)
            serial += len(batch)
