"""A light table for the way from a file to a batch: numbers in numpy, ids and labels in Arrow.

Ids stay whole, so that impressions are told apart exactly and messages can quote them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays import Array
from ranklens.arrays.keys import id_keys, text_layout
from ranklens.arrays.ragged import starts_at


def decoded(ids: pa.Array) -> pa.Array:
    return ids.dictionary_decode() if isinstance(ids, pa.DictionaryArray) else ids


def as_text(ids: pa.Array) -> pa.Array:
    ids = decoded(ids)
    return ids.cast(pa.string()).view(pa.binary()) if ids.type == pa.int64() else ids


def changes(column: Any) -> Array:
    """Whether each row after the first differs from the one before."""
    if isinstance(column, pa.DictionaryArray):
        return changes(column.indices.to_numpy())
    if isinstance(column, np.ndarray) or column.type == pa.int64():
        values = np.asarray(column)
        differs: Array = values[1:] != values[:-1]
        return differs
    bounds, data = text_layout(column)
    width = int(bounds[1] - bounds[0]) if len(column) > 1 else 0
    if not (0 < width <= 64 and width % 4 == 0 and (bounds[1:] - bounds[:-1] == width).all()):
        return np.asarray(pc.not_equal(column[1:], column[:-1]))
    # Ids of one length, such as UUIDs, compare faster as a block of words than one by one.
    words = data[bounds[0] : bounds[-1]].view(np.uint32 if width % 8 else np.uint64)
    per_id = width // words.itemsize
    unequal, step = words[per_id:] != words[:-per_id], 1 << min(3, per_id.bit_length() - 1)
    differs = np.zeros(len(column) - 1, bool)
    for offset in {*range(0, per_id - step + 1, step), per_id - step}:
        differs |= np.ndarray(len(differs), f"u{step}", unequal, offset, (per_id,)) != 0
    return differs


def take(column: Any, rows: Array) -> Any:
    """Arrow's own `take` is slower than numpy's for numbers."""
    if isinstance(column, pa.DictionaryArray):
        codes, words = column.indices.to_numpy().take(rows), column.dictionary
        if len(codes) < len(words):
            return words.take(codes)
        return pa.DictionaryArray.from_arrays(codes, words, safe=False)
    if isinstance(column, np.ndarray) or column.type != pa.int64():
        return column.take(rows)
    return pa.array(column.to_numpy().take(rows))


def row_keys(ids: pa.Array) -> Array:
    """As `id_keys`, for ids that tend to repeat from row to row: text is hashed once per run."""
    if ids.type != pa.binary() or len(starts := starts_at(changes(ids))) > len(ids) // 2:
        return id_keys(ids)
    return np.repeat(id_keys(ids.take(starts[:-1])), np.diff(starts))


def distinct(column: pa.Array) -> tuple[pa.Array, Array]:
    """The distinct values, and each row's index among them."""
    if isinstance(column, pa.DictionaryArray):
        codes = column.indices.to_numpy()
        used = np.zeros(len(column.dictionary), bool)
        used[codes] = True
        if used.all():
            return column.dictionary, codes
        return column.dictionary.filter(used), (used.cumsum() - 1).take(codes)
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()


def _joined(columns: list[Any]) -> Any:
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    if len({column.type for column in columns}) > 1:
        columns = [as_text(column) for column in columns]
    return pa.concat_arrays(columns)  # which unites dictionaries


class Rows(dict[str, Any]):
    """Ids are Arrow arrays without nulls: int64, binary, or a dictionary of distinct binary values.

    Everything else is numpy.
    """

    @property
    def count(self) -> int:
        return len(next(iter(self.values()), ()))

    def take(self, rows: Array) -> "Rows":
        return Rows({name: take(column, rows) for name, column in self.items()})

    def filter(self, keep: Array) -> "Rows":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def slice(self, start: int, stop: int) -> "Rows":
        return Rows({name: column[start:stop] for name, column in self.items()})

    @staticmethod
    def concat(parts: Sequence["Rows"]) -> "Rows":
        """Join parts. A number column that some of them lack is 0 there."""
        if len(parts) == 1:
            return parts[0]
        joined = Rows()
        for name, example in {name: part[name] for part in parts for name in part}.items():
            joined[name] = _joined(
                [p[name] if name in p else np.zeros(p.count, example.dtype) for p in parts]
            )
        return joined
