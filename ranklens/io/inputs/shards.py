"""A set of files of one kind, cut into shards that are read independently.

A shard is one task's work: some files, or spans of them. `Input` is the loop that logs, runs and
events share; each of them only says which columns to read and how to make rows of them.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from ranklens.arrays.rows import Rows
from ranklens.errors import RanklensError
from ranklens.io.columns.cells import Cells
from ranklens.io.formats import base
from ranklens.io.formats.base import Chunk, Dialect, Reader, Span, Wanted
from ranklens.io.formats.opening import decoding, open_reader
from ranklens.io.formats.sources import Source
from ranklens.storage.spill import in_bulk

SHARD_ROWS = 500_000
"""Smaller shards are not worth a task of their own."""


@dataclass(frozen=True)
class Piece:
    number: int  # of the source
    source: Source
    span: Span | None


@dataclass(frozen=True)
class Shard:
    pieces: tuple[Piece, ...]
    rows: int  # an estimate
    threads: bool = False  # cores are to spare, so the reader may use more than one


def _append(pieces: list[Piece], piece: Piece) -> None:
    """Two spans of one file become one."""
    if pieces and pieces[-1].number == piece.number and (last := pieces[-1].span) and piece.span:
        pieces[-1] = replace(piece, span=(last[0], piece.span[1]))
    else:
        pieces.append(piece)


Convert = Callable[[Cells, Chunk, Counter[str]], Rows]


def first_reader(sources: list[Source], dialect: Dialect) -> Reader:
    """The reader whose columns stand for all the sources."""
    for source in sources:
        if reader := open_reader(source, dialect):
            return reader
    raise RanklensError(f"{sources[0].name} is empty.")


def cells_of(reader: Reader, chunk: Chunk, wanted: Wanted) -> Cells:
    constants = {
        # What is in neither the file nor its path is a field that is null throughout.
        name: pa.repeat(pa.scalar(reader.source.partition.get(name), pa.string()), chunk.count)
        for name in wanted
        if name not in reader.columns
    }
    return Cells(reader, chunk.columns | constants, chunk.count, chunk.locate)


class Input(ABC):
    dialect: Dialect

    @abstractmethod
    def bind(self, reader: Reader, number: int) -> tuple[Wanted, Convert]:
        """The columns to read from one file, and what makes rows of them."""

    def shards(
        self, sources: list[Source], jobs: int, split: bool, even: bool = False
    ) -> list[Shard]:
        """A bounded number of shards, so that their results do not grow with the log.

        Each has a cost of its own, so the first are large. The last are small, so that the workers
        end together. `even` gives each worker just one, for a job whose shards cost a lot.
        """
        largest = first_reader(sorted(sources, key=lambda source: -source.size), self.dialect)
        per_byte = max(1, largest.rows) / max(1, largest.source.size)
        total = left = per_byte * sum(source.size for source in sources)
        least = max(SHARD_ROWS, total / (jobs * 24))
        groups: list[list[Piece]] = []
        sizes: list[float] = []
        for number, source in enumerate(sources):
            rows = source.size * per_byte
            reader = open_reader(source, self.dialect) if rows >= 2 * least and split else None
            spans: Sequence[Span | None] = (reader and reader.spans(int(rows / least))) or [None]
            for span in spans:
                share = rows / len(spans)
                most = total / jobs + share / 4 if even else left / (jobs * 1.5)
                if not groups or sizes[-1] + share / 2 > max(least, most):
                    groups.append([])
                    sizes.append(0)
                _append(groups[-1], Piece(number, source, span))
                sizes[-1] += share
                left -= share
        spare = len(groups) < jobs and total > SHARD_ROWS
        return [
            Shard(tuple(pieces), int(rows) + 1, spare)
            for pieces, rows in zip(groups, sizes, strict=True)
        ]

    def rows(self, shard: Shard, counts: Counter[str]) -> Iterator[Rows]:
        chunks = (rows for piece in shard.pieces for rows in self._read(piece, shard, counts))
        return in_bulk(chunks, base.CHUNK_ROWS // 8)

    def _read(self, piece: Piece, shard: Shard, counts: Counter[str]) -> Iterator[Rows]:
        reader = open_reader(piece.source, self.dialect)
        if reader is None or not reader.rows:
            return
        with decoding(piece.source):
            wanted, convert = self.bind(reader, piece.number)
            if wanted.keys() - reader.columns.keys() - reader.source.partition.keys():
                reader.look_further()  # a field that the first lines lack may still come
                wanted, convert = self.bind(reader, piece.number)
            stored = {name: kind for name, kind in wanted.items() if name in reader.columns}
            if reader.unfinished_column in stored:
                counts[f"unfinished:{piece.source.name}"] += 1
            for chunk in reader.read(piece.span, stored, shard.threads):
                if chunk.count:
                    yield convert(cells_of(reader, chunk, wanted), chunk, counts)
