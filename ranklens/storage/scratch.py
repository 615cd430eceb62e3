"""The folder of temporary files: spills, and copies of input that can be read only once.

Each run has a folder of its own, which may be in a bucket so that a cluster's workers share it.
"""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa

from ranklens.errors import RanklensError
from ranklens.storage.locations import Location, is_url


@contextmanager
def scratch_folder(parent: str | None) -> Iterator[Location]:
    """A private folder that is removed however the block ends."""
    try:
        if parent and is_url(parent):
            folder = Location.of(parent).child(f"ranklens-{secrets.token_hex(8)}")
            folder.filesystem.create_dir(folder.path)
        else:
            folder = Location.of(tempfile.mkdtemp(prefix="ranklens-", dir=parent))
    except OSError as error:
        raise RanklensError(f"No temporary folder can be made ({error}). See --temp-dir.") from None
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.filesystem.delete_dir(folder.path)


@contextmanager
def scratch_file(folder: Location) -> Iterator[tuple[Location, pa.NativeFile]]:
    location = folder.child(secrets.token_hex(8))
    try:
        with location.create() as stream:
            yield location, stream
    except OSError as error:
        raise RanklensError(
            f"Temporary files cannot be written ({error}). Give --temp-dir a folder with room, "
            "which on a cluster every worker must reach."
        ) from None
