"""The reader of everything that `batches` describes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ranklens.io.formats import base
from ranklens.io.formats.base import Chunk, NestedReader, Span, Wanted, even_spans, is_list, plain
from ranklens.io.formats.batches import Batches
from ranklens.io.formats.sources import Source


class BatchReader(NestedReader):
    def __init__(self, source: Source, batches: Batches) -> None:
        self.source = source
        self.rows = batches.rows
        self._parts = batches.parts
        self.describe(batches.schema)

    def spans(self, count: int) -> list[Span]:
        return even_spans(0, len(self._parts), count)

    def read(self, span: Span | None, wanted: Wanted, threads: bool = False) -> Iterator[Chunk]:
        names = sorted({self.paths[name][0] for name in wanted})
        has_lists = any(is_list(self.columns[name]) for name in wanted)
        size = max(1, base.CHUNK_ROWS // 16) if has_lists else base.CHUNK_ROWS
        for number in range(*span or (0, len(self._parts))):
            # A part's length is not known before it is read, so each gets an equal range.
            start, done = number * (base.SERIALS // len(self._parts)), 0
            for batch in self._parts[number](names):
                for first in range(0, len(batch), size):
                    locate = partial(self._locate, names, number, done)
                    chunk = self.chunk(batch.slice(first, size), wanted, start + done, locate)
                    # Unlike Parquet's, these dictionaries may hold a value twice.
                    yield replace(chunk, columns={n: plain(c) for n, c in chunk.columns.items()})
                    done += chunk.count

    def _locate(self, names: list[str], number: int, done: int, row: int) -> str:
        """For errors only: it reads the parts before this one."""
        before = sum(len(batch) for part in self._parts[:number] for batch in part(names[:1]))
        return f"row {before + done + row + 1}"
