"""The reader of JSON Lines: one object per line.

The fields and their types are taken from the first lines, and Arrow then parses only the wanted
ones. A block in which a field changes its type is read again by Python, with every value as text.
"""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.json as arrow_json

from ranklens.errors import RanklensError
from ranklens.io.formats.base import Chunk, Dialect, NestedReader, Span, Wanted, fold, is_list
from ranklens.io.formats.sources import Source
from ranklens.io.formats.text import Block, TextFile

_SCALARS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


class JsonLinesReader(NestedReader):
    omits_nulls = True

    def __init__(self, source: Source, file: TextFile, dialect: Dialect) -> None:
        self.source = source
        self._file = file
        self.rows = file.rows
        self._watched = dialect.watched
        self._head = self._objects(Block(bytearray(file.head), file.start))
        self._describe(self._head)
        untyped = (name for name in self.columns if fold(name) in dialect.expected)
        if any(all(item.get(name, 0) is None for item in self._head) for name in untyped):
            self.look_further()

    def _describe(self, objects: list[Any]) -> None:
        self._kind = _type_of(objects)
        self.describe(pa.schema(list(self._kind) if objects else []))

    def look_further(self) -> None:
        """Find the fields that the first lines lack, as a rare `"click": true` may."""
        examples = {}
        for block in self._file.blocks(self._file.start, None):
            for item in self._objects(block):
                examples[_shape_of(item)] = item
            if block.offset > 1 << 25:
                break
        self._describe([*self._head, *examples.values()])

    def spans(self, count: int) -> list[Span]:
        return self._file.spans(self._file.start, count)

    def read(self, span: Span | None, wanted: Wanted, threads: bool = False) -> Iterator[Chunk]:
        paths = {self.paths[name]: kind for name, kind in wanted.items()}
        typed, textual = (_pruned(self._kind, paths, as_text) for as_text in (False, True))
        options = arrow_json.ParseOptions(
            pa.schema(list(typed)), unexpected_field_behavior="ignore"
        )
        for block in self._file.blocks(self._file.start, span):
            self._refuse_late_fields(block)
            reading = arrow_json.ReadOptions(use_threads=False, block_size=len(block.data) + 1)
            try:
                table = arrow_json.read_json(pa.BufferReader(block.data), reading, options)
                table.validate(full=True)
            except pa.ArrowInvalid:  # Arrow takes no field that is a number here and text there
                table = self._as_text(block, textual)
            for batch in table.combine_chunks().to_batches():
                yield self.chunk(batch, wanted, block.offset, partial(self._locate, block))

    def _refuse_late_fields(self, block: Block) -> None:
        known = {name.rpartition(".")[2] for name in self.columns}
        for name in set(self._watched) - known:
            if f'"{name}":'.encode() in block.data:
                raise RanklensError(
                    f"{self.source.name} has the field {name!r} on some lines but not on its "
                    "first ones. Say which role it plays with -c ROLE=NAME, or turn the role off "
                    "with -c ROLE=."
                )

    def _as_text(self, block: Block, kind: pa.StructType) -> pa.Table:
        rows = []
        for row, item in enumerate(self._objects(block)):
            try:
                rows.append(_conformed(item, kind))
            except TypeError:
                raise RanklensError(
                    f"{self.source.name}, {self._locate(block, row)}: a field that is a list or "
                    "an object on some lines is not on others."
                ) from None
        return pa.Table.from_struct_array(pa.array(rows, kind))

    def _objects(self, block: Block) -> list[Any]:
        objects: list[Any] = []
        for line in filter(bytearray.strip, block.data.splitlines()):
            try:
                item = json.loads(line.decode("utf-8-sig"))  # `cat` leaves byte-order marks
            except (json.JSONDecodeError, RecursionError):
                item = None
            if not isinstance(item, dict):
                raise RanklensError(
                    f"{self.source.name}, {self._locate(block, len(objects))}: not a whole JSON "
                    "object. JSON Lines has one on each line, as `jq -c '.[]'` writes them. "
                    "Is the file cut off?"
                )
            objects.append(item)
        return objects

    def _locate(self, block: Block, row: int) -> str:
        filled = [number for number, line in enumerate(block.data.splitlines()) if line.strip()]
        return f"line {self._file.line_at(block.offset) + filled[min(row, len(filled) - 1)]}"


def _shape_of(value: Any) -> object:
    if isinstance(value, dict):
        return tuple((key, _shape_of(item)) for key, item in value.items())
    return frozenset(map(_shape_of, value)) if isinstance(value, list) else type(value)


def _type_of(values: list[Any]) -> pa.DataType:
    kinds = set(map(type, values)) - {type(None)}
    if dict in kinds:
        fields: dict[str, list[Any]] = {}
        for record in (value for value in values if isinstance(value, dict)):
            for key, item in record.items():
                fields.setdefault(key, []).append(item)
        return pa.struct({key: _type_of(items) for key, items in fields.items()})
    if list in kinds:
        return pa.list_(_type_of([item for v in values if isinstance(v, list) for item in v]))
    if kinds == {int, float}:
        return pa.float64()
    return _SCALARS[kinds.pop()] if len(kinds) == 1 else pa.string()


def _pruned(kind: pa.DataType, paths: dict[tuple[str, ...], Any], as_text: bool) -> pa.DataType:
    """The type with only the wanted fields."""
    if is_list(kind):
        return pa.list_(_pruned(kind.value_type, paths, as_text))
    if pa.types.is_struct(kind):
        inside = {f: {p[1:]: use for p, use in paths.items() if p[0] == f.name} for f in kind}
        return pa.struct({f.name: _pruned(f.type, p, as_text) for f, p in inside.items() if p})
    if as_text:
        return pa.string()
    return pa.float64() if kind == pa.int64() and paths[()] != "text" else kind


def _conformed(value: Any, kind: pa.DataType) -> Any:
    if value is None:
        return None
    if pa.types.is_struct(kind) and isinstance(value, dict):
        return {field.name: _conformed(value.get(field.name), field.type) for field in kind}
    if is_list(kind):
        items = value if isinstance(value, list) else [value]
        return [_conformed(item, kind.value_type) for item in items]
    if kind != pa.string() or isinstance(value, dict | list):
        raise TypeError
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value)
