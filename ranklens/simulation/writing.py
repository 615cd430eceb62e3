"""Tables to Parquet or CSV, a block at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain

import numpy as np
import pyarrow as pa

from ranklens.errors import RanklensError, redact
from ranklens.storage.simulated import marked_writer

_SUFFIXES = (".parquet", ".csv", ".csv.gz")


def suffix_of(path: str) -> str:
    for suffix in _SUFFIXES:
        if redact(path).lower().endswith(suffix):
            return redact(path)[-len(suffix) :]
    raise RanklensError(f"{path}: the name gives the format, so end it in {', '.join(_SUFFIXES)}.")


def write_tables(tables: Iterator[pa.Table], suffix: str, stream: pa.NativeFile) -> tuple[int, int]:
    """Returns the rows written, and how many of them have a reward."""
    first, rows, rewarded = next(tables), 0, 0
    with ExitStack() as stack:
        if suffix.lower() == ".csv.gz":
            stream = stack.enter_context(pa.CompressedOutputStream(stream, "gzip"))
        parquet = suffix.lower() == ".parquet"
        writer = stack.enter_context(marked_writer(stream, first.schema, parquet=parquet))
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
            for name in {"click", "reward"}.intersection(table.column_names):
                rewarded += int(np.count_nonzero(table[name]))
    return rows, rewarded
