"""The reader of CSV, TSV and their relatives.

It hands blocks of lines to `csv_blocks`, joins a block that ends inside quotes to the next one,
and drops the padding and blank rows that spreadsheets leave.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays import Array
from ranklens.arrays.keys import text_layout
from ranklens.errors import RanklensError, quote
from ranklens.io.formats import text
from ranklens.io.formats.base import Chunk, Dialect, Reader, Span, SplitInsideQuotes, Wanted
from ranklens.io.formats.csv_blocks import BlockParser, Types
from ranklens.io.formats.csv_dialects import (
    Unclear,
    blank_repeated_headers,
    escapes_quotes,
    standard,
)
from ranklens.io.formats.header import find_header
from ranklens.io.formats.sources import Source
from ranklens.io.formats.text import Block, TextFile

_PADDING = ' \t\r"\u00a0\ufeff'


class DelimitedReader(Reader):
    def __init__(self, source: Source, file: TextFile, dialect: Dialect) -> None:
        self.source = source
        self._file = file
        header = find_header(source.name, file.head, dialect)
        self._names = header.names
        self._start = file.start + header.size
        self._head = file.head[header.size :]
        with suppress(Unclear):  # reading will report it
            header = replace(header, escapes_quotes=escapes_quotes(self._head, header))
        self.separator = header.separator
        self.decimal_comma = self.separator == ";" and bool(re.search(rb"\d,\d", self._head))
        self._parser = BlockParser(file, header, self.decimal_comma)
        self.columns = dict.fromkeys(header.names, pa.string())
        self.rows = file.rows
        self.unfinished_column = None if file.ends_with_line_break() else header.names[-1]

    def spans(self, count: int) -> list[Span]:
        return self._file.spans(self._start, count)

    def sample(self, column: str) -> list[str]:
        size = self._head.find(b"\n", 1 << 15) + 1 or None
        head = bytearray(self._head[:size].decode(errors="replace").encode())
        with suppress(Unclear):
            head = standard(head, self._parser.header)
            blank_repeated_headers(head, self._parser.header)
        table = self._parser.parse(head, {self._names.index(column): pa.string()}, lambda _: "skip")
        return [value.strip() for value in table.column(0).to_pylist() if value.strip()]

    def read(self, span: Span | None, wanted: Wanted, threads: bool = False) -> Iterator[Chunk]:
        for name in wanted:
            if self._names.count(name) > 1:
                raise RanklensError(f"{self.source.name} has two columns named {quote(name)}.")
        kinds = {"whole": pa.int32(), "number": pa.float64(), "text": pa.string()}
        types = {self._names.index(name): kinds[kind] for name, kind in wanted.items()}
        unclosed: Block | None = None
        # Lists as text grow when they are split.
        smaller = 3 if set(wanted.values()) == {"text"} else 1
        for raw in self._file.blocks(self._start, span, smaller):
            if unclosed:
                raw = Block(unclosed.data + raw.data, unclosed.offset)
            block, table = self._parsed(raw, types)
            unclosed = raw if table is None else None
            if table is not None:
                columns = dict(zip(wanted, map(_trimmed, table.columns), strict=True))
                yield self._chunk(columns, block)
            elif len(block.data) > text.MAX_LINE_BYTES:
                raise self._parser.open_quote(block)
        if unclosed and self._file.is_last(span):
            raise self._parser.open_quote(block)
        if unclosed:
            raise SplitInsideQuotes

    def _parsed(self, raw: Block, types: Types) -> tuple[Block, pa.Table | None]:
        try:
            block = Block(standard(raw.data, self._parser.header), raw.offset)
            return block, self._parser.table(block, types)
        except Unclear as unclear:
            line = self._file.line_at(raw.offset) + unclear.lines_before
            raise RanklensError(f"{self.source.name}, line {line}: {unclear.problem}") from None

    def _chunk(self, columns: dict[str, pa.Array], block: Block) -> Chunk:
        locate = partial(self._parser.locate, block)
        blank = _all_empty(list(columns.values()))
        if blank.any():  # a row is blank only if the columns that were not read are too
            whole = self._parser.table(block, dict.fromkeys(range(len(self._names)), pa.binary()))
            if whole is None:
                raise self._parser.open_quote(block)
            texts = (column.combine_chunks().view(pa.string()) for column in whole.columns)
            blank = _all_empty([pc.ascii_trim(column, ' \t\r"') for column in texts])
        if not blank.any():
            return Chunk(columns, len(blank), block.offset, locate)
        kept = np.flatnonzero(~blank)
        columns = {name: column.take(kept) for name, column in columns.items()}
        return Chunk(columns, len(kept), block.offset, lambda row: locate(kept[row]))


def _all_empty(columns: list[pa.Array]) -> Array:
    empty = np.ones(len(columns[0]), bool)
    for column in columns:
        if empty.any():
            empty &= _is_empty(column)
    return empty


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
