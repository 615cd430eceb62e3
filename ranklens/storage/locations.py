"""Local paths and object-store URLs behind one type.

A `Location` pairs a pyarrow file system and a path with the name that messages may show, which
holds no credentials. It lists, globs, opens and safely replaces files in the same way everywhere.
"""

import fnmatch
import glob
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import pyarrow as pa
from pyarrow import fs

from ranklens.errors import RanklensError, redact

_URL = re.compile(r"[a-z][a-z0-9+]+://")
_WILDCARD = re.compile(r"[*?\[]")
_LOCAL = fs.LocalFileSystem()


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


@dataclass(frozen=True)
class Location:
    filesystem: fs.FileSystem = field(repr=False)
    path: str
    name: str  # as users know it, without credentials

    @staticmethod
    def of(path: str) -> "Location":
        if not is_url(path):
            return Location(_LOCAL, os.path.abspath(os.path.expanduser(path)), path)
        if not path.startswith(("s3://", "gs://", "gcs://", "file://")):
            raise RanklensError(f"{path}: only local paths, s3:// and gs:// can be read.")
        try:
            filesystem, inside = fs.FileSystem.from_uri(path)
        except (OSError, pa.ArrowException) as error:
            raise RanklensError(f"{path} cannot be opened: {error}") from None
        return Location(filesystem, inside.rstrip("/"), redact(path))

    @property
    def local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def identity(self) -> str:
        """Equal for two names of one file."""
        return os.path.realpath(self.path) if self.local else self.path

    def child(self, name: str) -> "Location":
        return replace(self, path=f"{self.path}/{name}", name=f"{self.name.rstrip('/')}/{name}")

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def create(self) -> pa.NativeFile:
        return self.filesystem.open_output_stream(self.path, compression=None, buffer_size=1 << 20)

    def files_below(self) -> list[tuple[str, int]]:
        """The relative path and size of every file in this folder, at any depth."""
        selector = fs.FileSelector(self.path, recursive=True, allow_not_found=True)
        found = self.filesystem.get_file_info(selector)
        return sorted((i.path[len(self.path) :].lstrip("/"), i.size) for i in found if i.is_file)

    def matches(self) -> list["Location"]:
        """The files and folders that this path names as a glob."""
        wildcard = _WILDCARD.search(self.path)
        if not wildcard:
            return []
        if self.local:
            paths = glob.glob(os.path.expanduser(self.name), recursive=True)
            return [Location.of(path) for path in sorted(paths)]
        base = self.path[: wildcard.start()].rpartition("/")[0]
        pattern = self.path[len(base) + 1 :]
        root = replace(self, path=base, name=f"{self.name.partition('://')[0]}://{base}")
        depth = None if "**" in pattern else pattern.count("/") + 1
        heads = {"/".join(path.split("/")[:depth]) for path, _ in root.files_below()}
        return [root.child(h) for h in sorted(fnmatch.filter(heads, pattern.replace("**/", "*")))]

    def check_writable(self, option: str) -> None:
        """Fail before the work is done rather than after it."""
        if self.local and not os.path.isdir(os.path.dirname(self.path)):
            raise RanklensError(f"{option} {self.name}: its folder does not exist.")
        if self.local and os.path.exists(self.path) and not os.path.isfile(self.path):
            raise RanklensError(f"{option} {self.name}: that is not a regular file.")

    @contextmanager
    def replacing(self) -> Iterator[pa.NativeFile]:
        """A stream whose bytes become this file only if the block ends well."""
        folder, _, name = self.identity.rpartition("/")
        draft = replace(self, path=f"{folder}/.{name[:100]}.{secrets.token_hex(4)}.tmp")
        try:
            with draft.create() as stream:
                if self.local and os.path.exists(self.path):
                    os.chmod(draft.path, os.stat(self.path).st_mode & 0o777)
                yield stream
            self.filesystem.move(draft.path, self.identity)
        except BaseException as error:
            with suppress(OSError):
                self.filesystem.delete_file(draft.path)
            if isinstance(error, OSError):
                reason = os.strerror(error.errno) if error.errno else error
                raise RanklensError(f"{self.name} cannot be written: {reason}.") from None
            raise

    def write(self, text: str) -> None:
        with self.replacing() as stream:
            stream.write(text.encode(errors="replace"))
