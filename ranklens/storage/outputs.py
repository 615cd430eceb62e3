"""Which existing files an output may replace: only those of its own kind, unless forced.

A mistyped name must not cost a user a file. Running a command again must still work, so each
output has a `Kind` that tells its own files by their content.
"""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import fs

from ranklens.errors import RanklensError
from ranklens.storage.locations import Location


@dataclass(frozen=True)
class Kind:
    name: str  # as in "a summary"
    recognises: Callable[[Location], bool]


def checked_output(option: str, path: str, kind: Kind, force: bool) -> Location:
    """Fail before the work is done rather than after it."""
    output = Location.of(path)
    named = f"{option} {output.name}".strip()
    output.check_writable(option)
    try:
        info = output.info()
    except OSError as error:
        raise RanklensError(f"{named} cannot be written: {error}") from None
    if info.type == fs.FileType.Directory:
        raise RanklensError(f"{named}: that is not a regular file.")
    if info.size and not force and not _is_of(kind, output):
        raise RanklensError(
            f"{named} would overwrite a file that is not {kind.name}. Choose another name, or "
            "add --force."
        )
    return output


def _is_of(kind: Kind, file: Location) -> bool:
    try:
        return kind.recognises(file)
    except (OSError, ValueError, pa.ArrowException):
        return False
