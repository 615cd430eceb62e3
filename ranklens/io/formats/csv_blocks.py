"""Parse one block of delimited text, and say exactly where it is broken.

Arrow does the parsing. It lets an unclosed quote swallow rows in silence and reports no line
numbers, so the checks here notice the first, and Python's `csv` finds the second after a fault.
"""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ranklens.errors import RanklensError, quote
from ranklens.io.formats.csv_dialects import blank_repeated_headers
from ranklens.io.formats.header import Header
from ranklens.io.formats.text import Block, TextFile

Types = dict[int, pa.DataType]
"""The columns to parse, by number."""

_BLANK = ' \t\r\n,;|"'


@dataclass(frozen=True)
class BlockParser:
    file: TextFile
    header: Header
    decimal_comma: bool

    @property
    def width(self) -> int:
        return len(self.header.names)

    @property
    def separator(self) -> str:
        return self.header.separator

    def parse(
        self,
        data: bytes | bytearray,
        types: Types,
        on_misfit: Callable[[arrow_csv.InvalidRow], str] | None = None,
        quotes: bool = True,
    ) -> pa.Table:
        """Parse the lines and one blank row after them, which an open quote would swallow."""
        data = b"".join([data, b"\n", self.separator.encode() * (self.width - 1), b"\n"])
        return arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=list(map(str, range(self.width))),
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                quote_char='"' if quotes else False,
                invalid_row_handler=on_misfit,
            ),
            arrow_csv.ConvertOptions(
                column_types={str(number): kind for number, kind in types.items()},
                include_columns=list(map(str, types)),
                null_values=[""],
                decimal_point="," if self.decimal_comma else ".",
            ),
        )

    def table(self, block: Block, types: Types) -> pa.Table | None:
        """The block's rows, or None if it ends inside quotes. A column that fails gets a
        wider type in `types`, for this block and the next."""
        # A header among the rows fails as a number, so only text needs a search beforehand.
        if all(kind == pa.string() for kind in types.values()):
            blank_repeated_headers(block.data, self.header)
        # Counted first, while the block is in the cache. Only quotes can join lines.
        lines = _line_breaks(block.data) if b'"' in block.data else -1
        try:
            table = self.parse(block.data, types)
        except pa.ArrowInvalid as error:
            if blank_repeated_headers(block.data, self.header):
                return self.table(block, types)
            failed = re.match(r"In CSV column #(\d+)", str(error))
            if failed and types[number := int(failed[1])] != pa.string():
                types[number] = pa.float64() if types[number] == pa.int32() else pa.string()
                return self.table(block, types)
            block.data.decode()  # refuses another encoding
            return self._with_misfits(block, dict.fromkeys(types, pa.string()))
        if len(table) <= lines:
            table = self._despite_stray_quotes(block, types, len(table)) or table
        return _without_last_row(table)

    def _despite_stray_quotes(
        self, block: Block, types: Types, rows_so_far: int
    ) -> pa.Table | None:
        """The lines as rows, if each is a whole one and quotes have joined some of them."""
        with suppress(pa.ArrowInvalid):
            table = self.parse(block.data, dict.fromkeys(types, pa.string()), quotes=False)
            if len(table) <= rows_so_far + 1 and not self._joins_whole_rows(block):
                return None
            if self.separator in ",;":  # only the other separators are commonly left unquoted
                raise self.open_quote(block, first=True)
            return table
        return None

    def _joins_whole_rows(self, block: Block) -> bool:
        return any(
            re.search(r"\n.", field) for _, record in self._records(block, 1) for field in record
        )

    def _with_misfits(self, block: Block, types: Types) -> pa.Table | None:
        misfits: list[arrow_csv.InvalidRow] = []

        def note(row: arrow_csv.InvalidRow) -> str:
            if row.text.strip(_BLANK):
                misfits.append(row)
            return "error" if misfits else "skip"

        try:
            return _without_last_row(self.parse(block.data, types, note))
        except pa.ArrowInvalid:
            if not misfits:
                raise
        if table := self._despite_stray_quotes(block, types, len(block.data)):
            return _without_last_row(table)
        row = misfits[0]
        if row.text.rstrip("\n").endswith("\n" + self.separator * (self.width - 1)):
            return None
        cause = f"Quote any field that holds {self.separator!r}, with no space before the quote."
        raise RanklensError(
            f"{self.file.location.name}, {self.locate(block, row.number - 1, misfits=True)}: "
            f"{row.actual_columns} fields where the header has {self.width}, in {quote(row.text)}. "
            + ("Is the file cut off?" if row.actual_columns < self.width else cause)
        )

    def _records(self, block: Block, first: int) -> Iterator[tuple[int, list[str]]]:
        """Each record with its line number. Slow, and for trouble only."""
        line = first
        content = io.StringIO(block.data.decode(errors="replace"), newline="")
        records = csv.reader(content, delimiter=self.separator)
        try:
            for record in records:
                if record:
                    yield line, record
                line = first + records.line_num
        except csv.Error:  # a field too long for the csv module, as an open quote makes
            yield line, ["\n "] * self.width

    def locate(self, block: Block, row: int, misfits: bool = False) -> str:
        first = self.file.line_at(block.offset)
        lines = (
            n for n, fields in self._records(block, first) if misfits or len(fields) == self.width
        )
        line = next(itertools.islice(lines, row, None), None)
        return f"line {line}" if line else f"after line {first}"

    def open_quote(self, block: Block, first: bool = False) -> RanklensError:
        """Of the first record that spans lines, or else of the last one."""
        records = list(self._records(block, self.file.line_at(block.offset)))
        spanning = [line for line, fields in records if first and "\n" in "".join(fields)]
        return RanklensError(
            f"{self.file.location.name}, line {(spanning or [records[-1][0]])[0]}: a quote is "
            "opened and never closed in its row. Is the file cut off, or written without quoting?"
        )


def _line_breaks(data: bytearray) -> int:
    """In steps that stay in the cache, which is several times faster than `data.count`."""
    codes, step = np.frombuffer(data, np.uint8), 1 << 18
    return sum(
        int(np.count_nonzero(codes[at : at + step] == 10)) for at in range(0, len(codes), step)
    )


def _without_last_row(table: pa.Table) -> pa.Table | None:
    closed = len(table) and all(column[-1].as_py() in (None, "", b"") for column in table.columns)
    return table.slice(0, len(table) - 1) if closed else None
