"""From what the user gave (files, folders, globs, pipes, tables) to a list of sources.

A log may need a second pass, so whatever can be read only once is first copied to a temporary
file.
"""

import hashlib
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from ranklens.errors import RanklensError
from ranklens.io.formats import batches
from ranklens.io.formats.batches import Batches
from ranklens.storage.locations import Location
from ranklens.storage.scratch import scratch_file


@dataclass(frozen=True)
class Source:
    """One file, or one table in memory."""

    name: str
    size: int
    data: Location | Batches = field(repr=False)
    partition: dict[str, str] = field(default_factory=dict)
    is_part: bool = False  # of a folder, where an empty file is no fault

    @property
    def identity(self) -> str | int:
        """Equal for two mentions of one file or table."""
        return self.data.identity if isinstance(self.data, Location) else self.data.origin

    def digest(self) -> bytes:
        digest = hashlib.sha256()
        if isinstance(self.data, Location):
            with self.data.open() as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        else:
            for part in self.data.parts:
                for batch in part(self.data.schema.names):
                    digest.update(batch.serialize())
        return digest.digest()


def find_sources(given: Iterable[Any], scratch: Location) -> list[Source]:
    sources = []
    for item in given:
        found = list(_sources_of(item, scratch))
        if not found and not _is_marker(os.path.basename(str(item))):
            raise RanklensError(f"{item} holds no data files.")
        sources += found
    if not sources:
        raise RanklensError("No input was given. Name a file, a folder, or - for standard input.")
    return sources


def without_repeats(sources: list[Source], by_content: bool) -> list[Source]:
    """Drop the second mention of a file and, if asked, byte-for-byte copies."""
    kept: dict[object, Source] = {}
    for source in sources:
        kept.setdefault(source.identity, source)
    if not by_content:
        return list(kept.values())
    sizes = Counter(source.size for source in kept.values())
    originals: dict[object, Source] = {}
    for source in kept.values():
        originals.setdefault(source.digest() if sizes[source.size] > 1 else source.size, source)
    return list(originals.values())


def _sources_of(item: Any, scratch: Location) -> Iterator[Source]:
    if not isinstance(item, str | os.PathLike):
        yield _from_memory(item, scratch)
        return
    path = os.fspath(item)
    if path == "-" or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))):
        yield _spooled(path, scratch)
        return
    named = Location.of(path)
    try:
        info = named.info()
        if info.type != fs.FileType.NotFound:
            yield from _files_at(named, info, is_part=os.path.basename(path).startswith("part-"))
            return
        matches = named.matches()
        if not matches:
            raise RanklensError(f"{named.name}: no such file or folder.")
        spelled = set(named.path.split("/"))
        for match in (m for m in matches if not _is_hidden(set(m.path.split("/")) - spelled)):
            yield from _files_at(match, match.info(), is_part=True)
    except OSError as error:
        raise RanklensError(f"{named.name} cannot be read: {error}") from None


def _from_memory(item: Any, scratch: Location) -> Source:
    """A table, or a pyarrow Dataset, Scanner or RecordBatchReader."""
    if hasattr(type(item), "get_fragments"):
        data = batches.of_dataset(item)
        return Source("the dataset", data.rows * 8 * len(data.schema), data)
    if hasattr(type(item), "scan_batches"):
        item = item.to_reader()
    if isinstance(item, pa.RecordBatchReader):
        with scratch_file(scratch) as (copy, stream):
            batches.write_ipc_file(item, stream)
        return Source("the stream", copy.info().size, replace(copy, name="the stream"))
    table = _as_table(item)
    return Source("the table", table.get_total_buffer_size(), batches.of_table(table))


def _as_table(item: Any) -> pa.Table:
    try:
        return item if isinstance(item, pa.Table) else pa.table(item)
    except (TypeError, ValueError, pa.ArrowException) as error:
        if hasattr(item, "select_dtypes"):  # pandas, where one column may hold several types
            return pa.table(item.astype(dict.fromkeys(item.select_dtypes("object"), "string")))
        raise RanklensError(
            f"A {type(item).__name__} is neither a path nor a table that Arrow can read: {error}"
        ) from None


def _spooled(path: str, scratch: Location) -> Source:
    """A pipe can be read only once, and a log may need a second pass."""
    if path == "-" and sys.stdin is None:
        raise RanklensError("Standard input is closed.")
    with (
        nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as pipe,
        scratch_file(scratch) as (copy, stream),
    ):
        shutil.copyfileobj(pipe, stream, 1 << 20)
    name = "standard input" if path == "-" else path
    return Source(name, copy.info().size, replace(copy, name=name))


def _is_hidden(parts: Iterable[str]) -> bool:
    """Such as Spark's _temporary folder, whose files are not yet part of the data."""
    return any(part.startswith((".", "_")) and "=" not in part for part in parts)


def _is_marker(name: str) -> bool:
    return name.startswith(("_SUCCESS", "_started_", "_committed_")) or name.endswith(
        (".crc", "_$folder$", "_metadata")
    )


def _files_at(location: Location, info: fs.FileInfo, is_part: bool) -> Iterator[Source]:
    if info.is_file:
        if not _is_marker(info.base_name):
            yield Source(location.name, info.size, location, _partition_of(location), is_part)
        return
    if location.child("_delta_log").info().type != fs.FileType.NotFound:
        raise RanklensError(
            f"{location.name} is a Delta table, whose folder also holds deleted rows. "
            "Export its current version to Parquet."
        )
    for path, size in location.files_below():
        parts = path.split("/")
        if size and not _is_hidden(parts) and not _is_marker(parts[-1]):
            file = location.child(path)
            yield Source(file.name, size, file, _partition_of(file), is_part=True)


def _partition_of(location: Location) -> dict[str, str]:
    pairs = (part.split("=", 1) for part in location.path.split("/")[:-1] if "=" in part)
    return {
        unquote(key): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }
