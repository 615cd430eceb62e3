"""What every format's reader offers, so that later steps need not know the format.

A reader names its columns, cuts its file into spans that workers read on their own, and yields
the wanted columns of a span in chunks. Nested fields appear as columns named `a.b`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.errors import RanklensError, quote

if TYPE_CHECKING:
    from ranklens.io.formats.sources import Source

CHUNK_ROWS = 1 << 19
SERIALS = 1 << 42  # a file's rows are numbered below this

Found = TypeVar("Found")

Span = tuple[int, int]
"""A part of a file that can be read on its own: row groups, bytes or rows."""

Wanted = Mapping[str, Literal["whole", "number", "text"]]
"""The columns to read. Formats without types may parse the numbers themselves, and `whole`
ones are likely to be whole."""


@dataclass(frozen=True)
class Dialect:
    """What is known of a text file before it is opened."""

    encoding: str = "utf-8"
    names: tuple[str, ...] | None = None
    expected: frozenset[str] = frozenset()  # folded column names that mark the header
    trec: bool = False  # the file may be a TREC run, or `{query: {doc: score}}`
    qrels: bool = False  # it may be TREC qrels, or `{query: {doc: rating}}`
    watched: tuple[str, ...] = ()  # optional fields that change the result if they are overlooked


@dataclass(frozen=True)
class Chunk:
    columns: dict[str, pa.Array]
    count: int
    serial: int  # with a row's index added, a number that no other row of the file has
    locate: Callable[[int], str]  # a row's index, as "line 7" or "row 7"


class SplitInsideQuotes(Exception):
    """A byte range ended inside a quoted field, so the file must be read in one piece."""


class Reader(ABC):
    source: "Source"
    columns: dict[str, pa.DataType]  # nested fields as a.b
    rows: int  # an estimate for text files
    separator: str | None = None  # of delimited text
    decimal_comma = False
    omits_nulls = False  # so a file may lack a column that is merely empty in it
    unfinished_column: str | None = None  # the last one, if the file ends without a line break

    @abstractmethod
    def spans(self, count: int) -> list[Span]:
        """At most `count` parts that cover the file; none if it cannot be split."""

    @abstractmethod
    def read(self, span: Span | None, wanted: Wanted, threads: bool = False) -> Iterator[Chunk]: ...

    def look_further(self) -> None:  # noqa: B027
        """Search for more columns, in a format whose first lines need not name them all."""

    def find(self, among_columns: Callable[["Reader"], Found]) -> Found:
        """Look for some columns, and if that fails once more after looking further."""
        try:
            return among_columns(self)
        except RanklensError:
            self.look_further()
            return among_columns(self)

    def sample(self, column: str) -> list[str]:
        """The first values of a text column."""
        for chunk in self.read(None, {column: "text"}):
            return [value for value in plain(chunk.columns[column][:1000]).to_pylist() if value]
        return []


def fold(name: str) -> str:
    """A column name without its case, spaces and underscores."""
    return name.lower().replace("_", "").replace(" ", "")


def even_spans(start: int, stop: int, count: int) -> list[Span]:
    count = max(1, min(count, stop - start))
    cuts = [start + (stop - start) * i // count for i in range(count + 1)]
    return [(cuts[i], cuts[i + 1]) for i in range(count)]


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def plain(array: pa.Array) -> pa.Array:
    """The array without the encodings that differ between writers."""
    if isinstance(array, pa.ExtensionArray):
        return _uuid_text(array.storage) if array.type == pa.uuid() else plain(array.storage)
    if pa.types.is_dictionary(array.type):
        return plain(array.dictionary).take(array.indices)
    if array.type in (pa.large_string(), pa.string_view(), pa.null()):
        return array.cast(pa.string())
    if array.type in (pa.large_binary(), pa.binary_view()):
        return array.cast(pa.binary())
    return array


def _uuid_text(ids: pa.Array) -> pa.Array:
    """As other files spell them."""
    raw = ids.buffers()[1][16 * ids.offset : 16 * (ids.offset + len(ids))].to_pybytes()
    digits = np.frombuffer(raw.hex().encode(), np.uint8).reshape(-1, 32)
    text = pa.py_buffer(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).tobytes())
    spelled = pa.Array.from_buffers(pa.binary(36), len(ids), [None, text]).cast(pa.binary())
    return pc.if_else(ids.is_valid(), spelled.view(pa.string()), None)


def leaves(name: str, kind: pa.DataType) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    """The path and type of each field inside a column. A list of structs gives lists."""
    if pa.types.is_struct(kind):
        for field in kind:
            for path, leaf in leaves(field.name, field.type):
                yield (name, *path), leaf
    elif is_list(kind):
        for path, leaf in leaves(name, kind.value_type):
            yield path, pa.list_(leaf)
    else:
        yield (name,), kind.value_type if pa.types.is_dictionary(kind) else kind


def leaf_at(array: pa.Array, path: tuple[str, ...]) -> pa.Array:
    if not path:
        return array
    if is_list(array.type):
        lengths = pc.list_value_length(array).fill_null(0).cast(pa.int32())
        bounds = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
        return pa.ListArray.from_arrays(bounds, leaf_at(array.flatten(), path))
    return leaf_at(pc.struct_field(array, array.type.get_field_index(path[0])), path[1:])


class NestedReader(Reader):
    """A reader of typed columns that may hold structs and lists."""

    def describe(self, schema: pa.Schema) -> None:
        found = [leaf for field in schema for leaf in leaves(field.name, field.type)]
        self.paths = {".".join(path): path for path, _ in found}
        self.columns = {".".join(path): kind for path, kind in found}

    def chunk(
        self, batch: pa.RecordBatch, wanted: Wanted, serial: int, locate: Callable[[int], str]
    ) -> Chunk:
        paths = {name: self.paths[name] for name in wanted}
        for top, *_ in paths.values():
            if batch.schema.get_field_index(top) < 0:
                raise RanklensError(f"{self.source.name} has two columns named {quote(top)}.")
        columns = {name: leaf_at(batch.column(path[0]), path[1:]) for name, path in paths.items()}
        return Chunk(columns, len(batch), serial, locate)
