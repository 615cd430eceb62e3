"""How `simulate` marks the files that it writes, so that it replaces no others.

Its columns have the names that real logs have, so they prove nothing. A Parquet file gets an entry
in its footer. A CSV file has no room for one, so every other name in its header is quoted: all
parsers read that as the plain names, and no other writer spells a header so. A program that edits
the file and saves it drops either mark, and the file is then the user's.
"""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from ranklens.storage.locations import Location
from ranklens.storage.outputs import Kind

_FOOTER_KEY = b"ranklens.simulate"


@contextmanager
def marked_writer(stream: pa.NativeFile, schema: pa.Schema, parquet: bool) -> Iterator[Any]:
    """A writer of Parquet or CSV, with `write_table`."""
    header = _header(schema.names)
    if parquet:
        with pq.ParquetWriter(stream, schema, write_page_checksum=True) as writer:
            yield writer
            writer.add_key_value_metadata({_FOOTER_KEY: header})
    else:
        stream.write(header)
        options = arrow_csv.WriteOptions(include_header=False)
        with arrow_csv.CSVWriter(stream, schema, write_options=options) as writer:
            yield writer


def _header(names: list[str]) -> bytes:
    spelled = [
        name if number % 2 and name.isidentifier() else '"' + name.replace('"', '""') + '"'
        for number, name in enumerate(names)
    ]
    return ",".join(spelled).encode() + b"\n"


def _is_marked(location: Location) -> bool:
    magic = location.head(4)
    with location.open() as file:
        if magic == b"PAR1":
            parquet = pq.ParquetFile(file)
            mark = (parquet.metadata.metadata or {}).get(_FOOTER_KEY)
            return mark == _header(parquet.schema_arrow.names)
        head = pa.input_stream(file, "gzip" if magic[:2] == b"\x1f\x8b" else None).read(1 << 16)
    names = next(csv.reader(head.decode(errors="replace").splitlines()[:1]), [])
    return len(names) > 2 and names[1].isidentifier() and head.startswith(_header(names))


SIMULATED = Kind("the output of simulate", _is_marked)
