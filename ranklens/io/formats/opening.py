"""Choose the reader for a source, and name the file when it cannot be decoded.

The format comes from the first bytes and never from the name, as pipes and warehouse exports
often have no suffix.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from ranklens.errors import RanklensError
from ranklens.io.formats import batches
from ranklens.io.formats.base import Dialect, Reader
from ranklens.io.formats.batch_reader import BatchReader
from ranklens.io.formats.parquet import ParquetReader
from ranklens.io.formats.sources import Source
from ranklens.io.formats.text import TextFile
from ranklens.storage.locations import Location

# With a comment or a Markdown fence above it too, which the JSON reader then refuses by its line.
_JSON = re.compile(rb'\s*(?:[{\[]|(?:#|//|```).*\n\s*\{")')
_OTHER_FORMATS = {
    b"PK\x03\x04": "a ZIP archive or Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\xfd7zXZ": "xz-compressed",
    b"ARROW1": "Arrow IPC inside another compression",
    b"FEA1": "Feather, version 1",
    b"ORC\n": "ORC that is cut off or inside another compression",
    b"Obj\x01": "an Avro file",
    b"PAR1": "Parquet inside another compression",
}


@contextmanager
def decoding(source: Source) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise RanklensError(
            f"{source.name} is not text in the encoding it was read in. Name its own, as in "
            "--encoding cp1252, or for one kind of file --encoding run=utf-8."
        ) from None
    except (OSError, pa.ArrowException) as error:
        reason = " ".join(str(error).split())[:300].rstrip(".")
        hint = "" if isinstance(error, PermissionError) else " Is it cut off or damaged?"
        raise RanklensError(f"{source.name} cannot be read: {reason}.{hint}") from None


def open_reader(source: Source, dialect: Dialect) -> Reader | None:
    """The reader for a source, or None for an empty part of a folder."""
    if not isinstance(source.data, Location):
        return BatchReader(source, source.data)
    with decoding(source):
        file = source.data.open()
        magic = file.read(6)
        if magic.startswith(b"PAR1"):
            return ParquetReader(source, file)
        if magic == b"ARROW1":
            return BatchReader(source, batches.of_ipc_file(file))
        if magic.startswith(batches.IPC_MESSAGE):
            return BatchReader(source, batches.of_ipc_stream(source.data, source.size))
        # A header may start with these letters too, but ORC also ends with them.
        if magic.startswith(b"ORC") and file.read_at(4, max(0, file.size() - 4))[:3] == b"ORC":
            return BatchReader(source, batches.of_orc(file))
        file.close()
        text = TextFile(source.data, source.size, magic, dialect.encoding)
        if not text.head.strip(b' \t\r\n,;|"'):
            if source.is_part and text.complete:
                return None
            raise RanklensError(f"{source.name} is empty.")
        _refuse_binary(source, text.head)
        return _text_reader(source, text, dialect)


def _text_reader(source: Source, text: TextFile, dialect: Dialect) -> Reader:
    # Imported here: a Parquet log should not wait for them.
    from ranklens.io.formats.delimited import DelimitedReader
    from ranklens.io.formats.json_lines import JsonLinesReader
    from ranklens.io.formats.nested_json import NestedJsonReader, is_nested

    if (dialect.trec or dialect.qrels) and is_nested(text.head):
        return NestedJsonReader(source, text, "rating" if dialect.qrels else "score")
    text.limit_line(len(text.head.partition(b"\n")[0]))
    if _JSON.match(text.head) and not dialect.names:
        return JsonLinesReader(source, text, dialect)
    return DelimitedReader(source, text, dialect)


def _refuse_binary(source: Source, head: bytes) -> None:
    for magic, description in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise RanklensError(
                f"{source.name} is {description}. Save it as CSV, JSON Lines or plain Parquet."
            )
    if b"\0" in head[:4096]:
        raise RanklensError(
            f"{source.name} is neither Parquet nor UTF-8 text. If it is text, name its encoding, "
            "as in --encoding utf-16."
        )
