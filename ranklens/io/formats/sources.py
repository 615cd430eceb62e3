"""From what the user gave (files, folders, globs, pipes, tables) to a list of sources.

A log may need a second pass, so whatever can be read only once is first copied to a temporary
file.
"""

import hashlib
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from ranklens.errors import RanklensError
from ranklens.io.formats import batches
from ranklens.io.formats.batches import Batches
from ranklens.io.formats.delta import Delta
from ranklens.io.formats.tables import Tables
from ranklens.storage import listing
from ranklens.storage.locations import Location
from ranklens.storage.scratch import scratch_file

_NEVER_EMPTY = (".parquet", ".parq", ".pq", ".orc", ".arrow", ".feather", ".gz", ".zst", ".bz2")


@dataclass(frozen=True)
class Source:
    """One file, or one table in memory."""

    name: str
    size: int
    data: Location | Batches = field(repr=False)
    partition: dict[str, str] = field(default_factory=dict)
    is_part: bool = False  # of a folder, where an empty text file is no fault
    modified: int | None = None  # when it was found, in nanoseconds
    schema: pa.Schema | None = field(default=None, repr=False)  # of its table, which may be wider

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
    sources, tables = [], Tables()
    for item in given:
        found = _sources_of(item, scratch, tables)
        name = item.name if isinstance(item, Location) else item
        if not found and not _is_marker(os.path.basename(name)):
            raise RanklensError(f"{name} holds no data files.")
        sources += found
    if not sources:
        raise RanklensError("No input was given. Name a file, a folder, or - for standard input.")
    return sources


def check_unchanged(sources: list[Source]) -> None:
    """A file is opened several times in a run, so a change could mix two versions of it."""
    files = [s for s in sources if s.modified is not None]
    is_remote = any(isinstance(s.data, Location) and not s.data.local for s in files)
    with ThreadPoolExecutor(16) as pool:
        list((pool.map if is_remote else map)(_check_unchanged, files))


def _check_unchanged(source: Source) -> None:
    assert isinstance(source.data, Location) and source.modified is not None
    try:
        info = source.data.info()
    except OSError as error:
        raise RanklensError(f"{source.name} cannot be read: {error}") from None
    # A bucket's listing has milliseconds, and its answer about one key only seconds.
    slack = 0 if source.data.local else 999_999_999
    if info.size != source.size or abs(info.mtime_ns - source.modified) > slack:
        raise RanklensError(
            f"{source.name} was changed, replaced or removed while it was being read. Run again "
            "when it is complete, or read a copy."
        )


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


def _sources_of(item: Any, scratch: Location, tables: Tables) -> list[Source]:
    if isinstance(item, Location):
        return _found_at(item, scratch, tables)
    if not isinstance(item, str | os.PathLike):
        return [_from_memory(item, scratch)]
    path = os.fspath(item)
    if path == "-" or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))):
        return [_spooled(path, scratch)]
    return _found_at(Location.of(path), scratch, tables)


def _found_at(named: Location, scratch: Location, tables: Tables) -> list[Source]:
    try:
        entries = listing.matches(named)
        if not entries:
            raise RanklensError(f"{named.name}: no such file or folder.")
        is_part = entries[0][0].path != named.path or os.path.basename(named.path).startswith(
            "part-"
        )
        found = (s for entry in entries for s in _files_at(*entry, is_part, tables, scratch))
        return list({source.name: source for source in found}.values())  # `**` matches overlap
    except (OSError, UnicodeError) as error:
        hint = " For a plain-HTTP server, add scheme=http." if "SSL" in str(error) else ""
        raise RanklensError(f"{named.name} cannot be read: {error}{hint}") from None


def _from_memory(item: Any, scratch: Location) -> Source:
    """A table, or a pyarrow Dataset, Scanner or RecordBatchReader."""
    if hasattr(type(item), "get_fragments"):
        data = batches.of_dataset(item)
        return Source("the dataset", data.rows * 8 * len(data.schema), data)
    if hasattr(type(item), "scan_batches"):
        item = item.to_reader()
    if isinstance(item, pa.RecordBatchReader):
        return _copy(batches.spooled(item, scratch), "the stream")
    table = _as_table(item)
    return Source("the table", table.get_total_buffer_size(), batches.of_table(table))


def _copy(file: Location, name: str) -> Source:
    """A temporary file, under the name of what it is a copy of."""
    return Source(name, file.info().size, replace(file, name=name))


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
    return _copy(copy, "standard input" if path == "-" else path)


def _is_marker(name: str) -> bool:
    return name.startswith(("_SUCCESS", "_started_", "_committed_")) or name.endswith(
        (".crc", "_$folder$", "_metadata")
    )


def _files_at(
    location: Location, info: fs.FileInfo, is_part: bool, tables: Tables, scratch: Location
) -> list[Source]:
    if not listing.is_folder(info):
        if _is_marker(info.base_name):
            return []
        tables.refuse_inside(location)
        return [_file(location, info, is_part)]
    if delta := tables.delta_around(location):
        return _delta_sources(delta, location, scratch)
    below = listing.descendants(location)
    tables.refuse_among(location, below)
    return [_file(*entry, is_part=True) for entry in below if _is_data(entry[1])]


def _is_data(info: fs.FileInfo) -> bool:
    if listing.is_hidden(info.base_name) or _is_marker(info.base_name):
        return False
    if info.is_file:
        return bool(info.size or info.path.endswith(_NEVER_EMPTY))
    return listing.is_dead(info)


def _file(location: Location, info: fs.FileInfo, is_part: bool) -> Source:
    if not info.is_file:
        raise RanklensError(
            f"{location.name} is a link to nothing, so its rows are missing. Restore what it "
            "points to, or remove it."
        )
    if not info.size and location.path.endswith(_NEVER_EMPTY):
        raise RanklensError(
            f"{location.name} is empty. Even without rows such a file holds some bytes, so it was "
            "cut off or is still being written. Restore it, or remove it."
        )
    partition = partition_of(location)
    return Source(location.name, info.size, location, partition, is_part, modified=info.mtime_ns)


def _delta_sources(delta: Delta, folder: Location, scratch: Location) -> list[Source]:
    if delta.needs_scan:
        return [_copy(delta.copy(folder, scratch), folder.name)]
    return [
        Source(file.name, size, file, partition_of(file) | partition, schema=delta.schema)
        for file, size, partition in delta.files_in(folder)
    ]


def partition_of(file: Location) -> dict[str, str]:
    """The `key=value` folders in its path, as Hive spells them."""
    pairs = (part.split("=", 1) for part in file.path.split("/")[:-1] if "=" in part)
    return {
        unquote(key): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }
