"""CSV, TSV and their relatives."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ranklens.arrays import Array
from ranklens.arrays.keys import text_layout
from ranklens.errors import RanklensError, quote
from ranklens.logs.formats import text
from ranklens.logs.formats.base import Chunk, Dialect, Reader, Span, SplitInsideQuotes, Wanted
from ranklens.logs.formats.header import find_header
from ranklens.logs.formats.text import Block, TextFile
from ranklens.logs.sources import Source

_BLANK = ' \t\r\n,;|"'
_PADDING = ' \t\r"\u00a0'


class DelimitedReader(Reader):
    def __init__(self, source: Source, file: TextFile, dialect: Dialect) -> None:
        self.source = source
        self._file = file
        header = find_header(source.name, file.head, dialect)
        self._names = header.names
        self._start = file.start + header.size
        self._head = file.head[header.size :]
        self.separator: str = header.separator
        self._decimal_comma = self.separator == ";" and bool(re.search(rb"\d,\d", self._head))
        self.columns = dict.fromkeys(header.names, pa.string())
        self.rows = file.rows
        self.unfinished_column = None if file.ends_with_line_break() else header.names[-1]

    def spans(self, count: int) -> list[Span]:
        return self._file.spans(self._start, count)

    def sample(self, column: str) -> list[str]:
        size = self._head.find(b"\n", 1 << 15) + 1 or None
        head = self._head[:size].decode(errors="replace").encode()
        table = self._parse(bytearray(head), {column: pa.string()}, lambda _: "skip")
        return [value.strip() for value in table.column(0).to_pylist() if value.strip()]

    def read(self, span: Span | None, wanted: Wanted, threads: bool = False) -> Iterator[Chunk]:
        for name in wanted:
            if self._names.count(name) > 1:
                raise RanklensError(f"{self.source.name} has two columns named {quote(name)}.")
        types = {n: pa.float64() if kind == "number" else pa.string() for n, kind in wanted.items()}
        unclosed: Block | None = None
        smaller = 1 if "number" in wanted.values() else 3  # lists as text grow when they are split
        for block in self._file.blocks(self._start, span, smaller):
            if unclosed:
                block = Block(unclosed.data + block.data, unclosed.offset)
            table = self._table(block, types)
            unclosed = block if table is None else None
            if table is not None:
                yield self._chunk(table, block)
            elif len(block.data) > text.MAX_LINE_BYTES:
                self._refuse_open_quote(block)
        if unclosed:
            if not self._file.is_last(span):
                raise SplitInsideQuotes
            self._refuse_open_quote(unclosed)

    def _parse(
        self,
        data: bytearray,
        types: dict[str, pa.DataType],
        on_misfit: Callable[[arrow_csv.InvalidRow], str] | None,
    ) -> pa.Table:
        """Parse the lines and one blank row after them, which an open quote would swallow."""
        if self.separator == " ":
            data = bytearray(b"\n".join(b" ".join(line.split()) for line in data.splitlines()))
        size = len(data)
        data += b"\n" + self.separator.encode() * (len(self._names) - 1) + b"\n"
        numbers = {name: str(self._names.index(name)) for name in types}
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(bytes(data))),
                arrow_csv.ReadOptions(
                    use_threads=False,
                    block_size=len(data) + 1,
                    column_names=list(map(str, range(len(self._names)))),
                ),
                arrow_csv.ParseOptions(delimiter=self.separator, invalid_row_handler=on_misfit),
                arrow_csv.ConvertOptions(
                    column_types={numbers[name]: kind for name, kind in types.items()},
                    include_columns=list(numbers.values()),
                    null_values=[""],
                    decimal_point="," if self._decimal_comma else ".",
                ),
            )
        finally:
            del data[size:]
        return table.rename_columns(list(types))

    def _table(self, block: Block, types: dict[str, pa.DataType]) -> pa.Table | None:
        """The block's rows, or None if it ends inside quotes."""
        try:
            table = self._parse(block.data, types, None)
        except pa.ArrowInvalid as error:
            failed = re.match(r"In CSV column #(\d+)", str(error))
            if failed and types[name := self._names[int(failed[1])]] != pa.string():
                types[name] = pa.string()  # True, NA and the like are for the value parsers
                return self._table(block, types)
            block.data.decode()  # refuses another encoding
            return self._table_with_misfits(block, dict.fromkeys(types, pa.string()))
        return self._without_last_row(table)

    def _table_with_misfits(self, block: Block, types: dict[str, pa.DataType]) -> pa.Table | None:
        misfits: list[arrow_csv.InvalidRow] = []

        def note(row: arrow_csv.InvalidRow) -> str:
            if row.text.strip(_BLANK):
                misfits.append(row)
            return "error" if misfits else "skip"

        try:
            return self._without_last_row(self._parse(block.data, types, note))
        except pa.ArrowInvalid:
            if not misfits:
                raise
        row = misfits[0]
        if row.text.rstrip("\n").endswith("\n" + self.separator * (len(self._names) - 1)):
            return None
        few = row.actual_columns < row.expected_columns
        cause = "Is the file cut off?" if few else f"Quote any field that holds {self.separator!r}."
        raise RanklensError(
            f"{self.source.name}, {self._locate(block, row.number - 1, misfits=True)}: "
            f"{row.actual_columns} fields where the header has {row.expected_columns}, "
            f"in {quote(row.text)}. {cause}"
        )

    @staticmethod
    def _without_last_row(table: pa.Table) -> pa.Table | None:
        closed = len(table) and all(column[-1].as_py() in (None, "") for column in table.columns)
        return table.slice(0, len(table) - 1) if closed else None

    def _chunk(self, table: pa.Table, block: Block) -> Chunk:
        columns = {name: _trimmed(table[name]) for name in table.column_names}
        blank = np.ones(len(table), bool)
        for column in columns.values():
            if blank.any():
                blank &= _is_empty(column)
        if not blank.any():
            return Chunk(columns, len(table), block.offset, partial(self._locate, block))
        kept = np.flatnonzero(~blank)
        columns = {name: column.take(kept) for name, column in columns.items()}
        return Chunk(columns, len(kept), block.offset, lambda row: self._locate(block, kept[row]))

    def _records(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """Each record with its line number. Slow, and for errors only."""
        line = first = self._file.line_at(block.offset)
        content = io.StringIO(block.data.decode(errors="replace"), newline="")
        records = csv.reader(content, delimiter=self.separator)
        try:
            for record in records:
                if record:
                    yield line, record
                line = first + records.line_num
        except csv.Error:  # a field too long for the csv module, as an open quote makes
            yield line, [""] * len(self._names)

    def _locate(self, block: Block, row: int, misfits: bool = False) -> str:
        any_width = misfits or self.separator == " "
        lines = (
            n for n, fields in self._records(block) if any_width or len(fields) == len(self._names)
        )
        line = next(itertools.islice(lines, row, None), None)
        return f"line {line}" if line else f"after line {self._file.line_at(block.offset)}"

    def _refuse_open_quote(self, block: Block) -> NoReturn:
        line = max(number for number, _ in self._records(block))
        raise RanklensError(
            f"{self.source.name}, line {line}: a quote is opened and never closed. "
            "Is the file cut off?"
        )


def _is_empty(column: pa.Array) -> Array:
    if column.type == pa.string():
        return np.asarray(np.diff(text_layout(column)[0]) == 0)
    return np.asarray(column.is_null())


def _trimmed(chunked: pa.ChunkedArray) -> pa.Array:
    column = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
    if column.type == pa.string() and len(column):
        # As signed bytes, non-ASCII sorts below the space, so one scan finds all that may pad.
        data = text_layout(column)[1].view(np.int8)
        if data.min(initial=127) <= ord(" "):
            return pc.utf8_trim(column, _PADDING)
    return column
