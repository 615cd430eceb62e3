"""Columns of equal length: numbers in numpy, ids and labels in Arrow."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays import Array


def as_text(ids: pa.Array) -> pa.Array:
    return ids.cast(pa.string()).view(pa.binary()) if ids.type == pa.int64() else ids


def changes(column: Any) -> Array:
    """Whether each row after the first differs from the one before."""
    if isinstance(column, pa.Array) and column.type != pa.int64():
        return np.asarray(pc.not_equal(column[1:], column[:-1]))
    values = np.asarray(column)
    result: Array = values[1:] != values[:-1]
    return result


def _joined(columns: list[Any]) -> Any:
    if isinstance(columns[0], np.ndarray):
        return np.concatenate(columns)
    if len({column.type for column in columns}) > 1:
        columns = [as_text(column) for column in columns]
    return pa.concat_arrays(columns)


class Rows(dict[str, Any]):
    """Ids are int64 or binary Arrow arrays without nulls. Everything else is numpy."""

    @property
    def count(self) -> int:
        return len(next(iter(self.values()), ()))

    def take(self, rows: Array) -> "Rows":
        return Rows({name: column.take(rows) for name, column in self.items()})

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
