"""The format of spill files: rows as records of one size, sorted by group.

Any range of groups is then one range of bytes, which is written and read in one piece. Whole
numbers are narrowed, and a text id is stored once for each run of rows that share it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import text_layout
from ranklens.arrays.rows import Rows, changes, decoded, distinct, take

NUMBER_IDS, TEXT_IDS = "number ids", "text ids"
_ZEROS = np.dtype("V0")  # a column of them takes no room


class Layout(NamedTuple):
    """Text is kept beside the records. They hold its length plus 1, or 0 for "as above"."""

    record: np.dtype[np.void]
    kinds: tuple[str, ...]  # of each column: one of the two above, or a numpy type

    @property
    def parts(self) -> int:
        return 1 + self.kinds.count(TEXT_IDS)


class Packed(NamedTuple):
    layout: Layout
    parts: list[Array]  # the records' bytes, then those of each column of text
    bounds: Array  # for each group, and then the end: where it begins in each part


def pack(rows: Rows, groups: Array, group_count: int) -> Packed:
    """The rows in the order of their groups, each of which can be unpacked on its own."""
    order = ragged.sort_order(groups) if groups.any() else None
    grouped = groups if order is None else groups.take(order)
    starts = np.searchsorted(grouped, np.arange(group_count + 1, dtype=groups.dtype))
    fields, kinds = {}, []
    texts, text_bounds = [], []
    for name, column in rows.items():
        if isinstance(column, np.ndarray) or column.type == pa.int64():
            fields[name] = np.asarray(column)
            kinds.append(column.dtype.str if isinstance(column, np.ndarray) else NUMBER_IDS)
            continue
        opens = np.append(True, changes(column) | changes(groups))
        places = ragged.true_rows(opens if order is None else opens.take(order))
        firsts = places if order is None else order.take(places)
        bounds, text = text_layout(decoded(take(column, firsts)))
        fields[name] = np.zeros(rows.count, np.int32)
        fields[name][firsts] = np.diff(bounds) + 1
        kinds.append(TEXT_IDS)
        texts.append(text[: bounds[-1]])
        text_bounds.append(bounds.take(np.searchsorted(places, starts)))
    types = {name: _narrowest(values) for name, values in fields.items()}
    if not any(kind.itemsize for kind in types.values()):  # a record of no bytes cannot be counted
        types = dict.fromkeys(types, np.dtype(np.uint8))
    records = _records(fields, types, order)
    return Packed(
        Layout(records.dtype, tuple(kinds)),
        [records.view(np.uint8), *texts],
        np.column_stack([starts * records.itemsize, *text_bounds]),
    )


def _records(
    fields: dict[str, Array], types: dict[str, np.dtype[np.generic]], order: Array | None
) -> Array:
    """Each pass in a new order misses the cache, so many narrow columns are joined before it."""
    stored = {name: values for name, values in fields.items() if types[name] != _ZEROS}
    records = np.zeros(len(next(iter(stored.values()))), _record_type(types, order is not None))
    narrow = len(stored) > 2 and records.itemsize <= 32
    for name, values in stored.items():
        records[name] = values if order is None or narrow else values.take(order, mode="wrap")
    if order is None or not narrow:
        return records
    return records.view(f"V{records.itemsize}").take(order, mode="wrap").view(records.dtype)


def _record_type(types: dict[str, np.dtype[np.generic]], reordered: bool) -> np.dtype[np.void]:
    """numpy reorders items of 8, 16 or 32 bytes twice as fast, which is worth a little padding."""
    size = sum(kind.itemsize for kind in types.values())
    if reordered:
        size = next((quick for quick in (8, 16, 32) if size <= quick <= size * 1.25), size)
    return np.dtype({"names": list(types), "formats": list(types.values()), "itemsize": size})


def _narrowest(values: Array) -> np.dtype[np.generic]:
    """Whole numbers go in the smallest type that holds them, since writing is the slow part."""
    if not (_are_counts(values[:16]) and _are_counts(values)):  # most floats fail on the first few
        return values.dtype
    largest = int(values.max())
    return np.min_scalar_type(largest) if largest else _ZEROS


def _are_counts(values: Array) -> bool:
    if values.dtype.kind == "f":
        in_range = values.min() >= 0 and values.max() < 2**32
        return bool(in_range and (values == np.floor(values)).all())
    return values.dtype.kind == "u" or bool(values.dtype.kind == "i" and values.min() >= 0)


def unpack(layout: Layout, parts: Sequence[bytes]) -> Rows:
    records = np.frombuffer(parts[0], layout.record)
    texts = iter(parts[1:])
    rows = Rows()
    for name, kind in zip(layout.record.names or (), layout.kinds, strict=True):
        values = records[name] if records[name].dtype != _ZEROS else np.zeros(len(records), np.int8)
        if kind == TEXT_IDS:
            rows[name] = _text_ids(values.astype(np.int32), next(texts))
        elif kind == NUMBER_IDS:
            rows[name] = pa.array(values.astype(np.int64))
        else:
            rows[name] = np.ascontiguousarray(values, kind)
    return rows


def _text_ids(marks: Array, text: bytes) -> pa.Array:
    firsts = ragged.true_rows(marks != 0)
    bounds = ragged.starts_of(marks.take(firsts) - 1).astype(np.int32)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(text)]
    words, codes = distinct(pa.Array.from_buffers(pa.binary(), len(firsts), buffers))
    codes = np.repeat(codes, np.diff(firsts, append=len(marks)))
    return pa.DictionaryArray.from_arrays(codes, words, safe=False)
