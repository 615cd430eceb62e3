"""Tables to Parquet or CSV, a block at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from ranklens.errors import RanklensError, redact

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
        if suffix.lower() == ".parquet":
            writer = pq.ParquetWriter(stream, first.schema, write_page_checksum=True)
        else:
            writer = arrow_csv.CSVWriter(stream, first.schema)
        stack.enter_context(writer)
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
            for name in {"click", "reward"}.intersection(table.column_names):
                rewarded += int(np.count_nonzero(table[name]))
    return rows, rewarded
