"""Local paths and object-store URLs behind one type.

A `Location` pairs a pyarrow file system and a path with the name that messages may show, which
holds no credentials. Paths are separated by `/` on every system, as pyarrow's are.
"""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, quote, unquote

import pyarrow as pa
from pyarrow import fs

from ranklens.errors import RanklensError

_URL = re.compile(r"[a-z][a-z0-9+]+://")
# A key is taken as it is spelled, so its `?` is a wildcard unless `name=` follows.
_BUCKET_URL = re.compile(
    r"(?P<scheme>s3|gs|gcs)://(?P<login>[^/@]*@|[^/:@]*:[^@]*@)?(?P<bucket>[^/?]*)"
    r"(?P<key>.*?)(?P<query>\?[a-z_]+=[^?]*)?",
    re.DOTALL,
)
_LOCAL = fs.LocalFileSystem()


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


@dataclass(frozen=True)
class Location:
    filesystem: fs.FileSystem = field(repr=False)
    path: str
    name: str  # as users know it, without credentials
    # The URL's login and query, for libraries that make their own connection.
    settings: dict[str, str] = field(default_factory=dict, repr=False, compare=False)

    @staticmethod
    def of(path: str) -> "Location":
        if not is_url(path):
            return Location(_LOCAL, _slashed(os.path.abspath(os.path.expanduser(path))), path)
        try:
            if path.startswith("file://"):
                return Location(_LOCAL, fs.FileSystem.from_uri(path)[1].rstrip("/"), path)
            if url := _BUCKET_URL.fullmatch(path):
                return _in_bucket(**url.groupdict(""))
        except (OSError, pa.ArrowException) as error:
            raise RanklensError(f"{path} cannot be opened: {error}") from None
        raise RanklensError(f"{path}: only local paths, s3:// and gs:// can be read.")

    @property
    def local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def identity(self) -> str:
        """Equal for two names of one file."""
        return _slashed(os.path.realpath(self.path)) if self.local else self.path

    def resolved(self) -> "Location":
        """Where its links lead."""
        path = self.identity
        return self if path == self.path else replace(self, path=path, name=path)

    def child(self, name: str) -> "Location":
        shown = f"{self.name.rstrip('/')}/{name}" if self.name != os.curdir else name
        return replace(self, path=f"{self.path.rstrip('/')}/{name}", name=shown)

    def parents(self) -> list["Location"]:
        """The folders above it, from the nearest to the root or bucket."""
        path, _, own = self.path.rpartition("/")
        if not own or not (path or self.local):
            return []
        if self.local and (not path or path.endswith(":")):  # the root, or a drive's
            path += "/"
        name, _, typed = _slashed(self.name).rstrip("/").rpartition("/")
        parent = replace(self, path=path, name=name if name and typed == own else path)
        if self.name == own:
            parent = replace(parent, name=os.curdir)
        return [parent, *parent.parents()]

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def create(self) -> pa.NativeFile:
        return self.filesystem.open_output_stream(self.path, compression=None, buffer_size=1 << 20)

    def head(self, size: int = 1 << 16) -> bytes:
        with self.open() as file:
            return bytes(file.read(size))

    def check_writable(self, option: str) -> None:
        """Fail before the work is done rather than after it."""
        if self.local and not os.path.isdir(os.path.dirname(self.path)):
            raise RanklensError(f"{option} {self.name}: its folder does not exist.")
        if self.local and os.path.exists(self.path) and not os.path.isfile(self.path):
            raise RanklensError(f"{option} {self.name}: that is not a regular file.")

    def draft(self) -> "Location":
        """A hidden name in the same folder, from which a file can be moved here in one step."""
        folder, _, name = self.identity.rpartition("/")
        return replace(self, path=f"{folder}/.{name[:100]}.{secrets.token_hex(4)}.tmp")

    @contextmanager
    def replacing(self) -> Iterator[pa.NativeFile]:
        """A stream whose bytes become this file only if the block ends well."""
        draft = self.draft()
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


def _slashed(path: str) -> str:
    return path.replace(os.path.sep, "/")


def _in_bucket(scheme: str, login: str, bucket: str, key: str, query: str) -> Location:
    """pyarrow sees the URL without its key, which it would decode or refuse."""
    user, colon, secret = (unquote(part) for part in login.removesuffix("@").partition(":"))
    login = login and f"{quote(user, safe='')}{colon}{quote(secret, safe='')}@"
    filesystem, _ = fs.FileSystem.from_uri(f"{scheme}://{login}{bucket}{query}")
    settings = dict(parse_qsl(query[1:])) | {"user": user, "secret": secret}
    return Location(filesystem, bucket + key.rstrip("/"), f"{scheme}://{bucket}{key}", settings)
