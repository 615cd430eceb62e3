"""The current version of a Delta table, through the `deltalake` library.

Its log names the current Parquet files, which are then read like any others: in parallel, only in
the columns used, and pruned by partition. Where the files alone do not give the rows, as with
deletion vectors or column mapping, the library's own scan does.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

import pyarrow as pa

from ranklens.errors import RanklensError, import_extra
from ranklens.io.formats.batches import spooled
from ranklens.storage.locations import Location

# Reader features that leave a file's rows as they are, or whose use is looked for below.
_KNOWN_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
_KNOWN_FEATURES |= {"deletionVectors", "columnMapping"}


class Delta:
    def __init__(self, root: Location) -> None:
        self.root = root
        self._copy: Location | None = None
        library = import_extra("deltalake", "delta", f"{root.name}, a Delta table,")
        with self._reading():
            self._table = library.DeltaTable(_url(root), storage_options=_connection(root))
            self.schema = pa.schema(self._table.schema().to_arrow())
            self._files = pa.table(self._table.get_add_actions())
        self._paths = [unquote(path) for path in self._files["path"].to_pylist()]

    @property
    def needs_scan(self) -> bool:
        """Whether its files, read as plain Parquet, would give other rows or columns."""
        features = set(self._table.protocol().reader_features or ())
        mapping = self._table.metadata().configuration.get("delta.columnMapping.mode", "none")
        return (
            not features <= _KNOWN_FEATURES
            or mapping != "none"
            or any(":/" in path or path.startswith("/") for path in self._paths)  # a clone's
            or (
                "deletionVectors" in features
                and self._files["deletion_vector"].null_count < len(self._paths)
            )
        )

    def copy(self, folder: Location, scratch: Location) -> Location:
        """Its rows in a temporary file. A second mention gets the same one, and so counts once."""
        if folder.identity != self.root.path:
            raise self._no_partition_folders(folder)
        if self._copy is None:
            with self._reading():
                self._copy = spooled(pa.RecordBatchReader.from_stream(self._table.scan()), scratch)
        return self._copy

    def files_in(self, folder: Location) -> Iterator[tuple[Location, int, dict[str, str]]]:
        """Each current file below `folder`, with its size and partition values."""
        keys = self._table.metadata().partition_columns
        prefix = f"{folder.identity}/".removeprefix(f"{self.root.path}/")
        if prefix and not (keys and all(path.startswith(f"{keys[0]}=") for path in self._paths)):
            raise self._no_partition_folders(folder)
        flat = self._files.flatten()
        values = {key: flat[f"partition.{key}"].cast(pa.string()).to_pylist() for key in keys}
        sizes = flat["size_bytes"].to_pylist()
        for path, row in sorted((path, row) for row, path in enumerate(self._paths)):
            if path.startswith(prefix):
                partition = {key: values[key][row] or "" for key in keys}
                yield self.root.child(path), sizes[row], partition

    def _no_partition_folders(self, folder: Location) -> RanklensError:
        return RanklensError(
            f"{folder.name} lies in the Delta table {self.root.name}, which can only be read as a "
            "whole. Name the table, and choose its rows with --where."
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except RanklensError:
            raise
        except Exception as error:  # the library raises plain `Exception` too
            reason = " ".join(str(error).split())[:300]
            raise RanklensError(
                f"{self.root.name} is a Delta table that cannot be read: {reason}"
            ) from None


def _url(root: Location) -> str:
    if root.local:
        return Path(root.path).as_uri()
    return f"{'s3' if root.filesystem.type_name == 's3' else 'gs'}://{quote(root.path)}"


def _connection(root: Location) -> dict[str, str] | None:
    """What the user's URL said, under the library's names. It reads the environment itself."""
    if root.filesystem.type_name != "s3":
        return None
    given = root.settings
    endpoint = given.get("endpoint_override")
    if endpoint and "://" not in endpoint:
        endpoint = f"{given.get('scheme', 'https')}://{endpoint}"
    options = {
        "AWS_ACCESS_KEY_ID": given["user"],
        "AWS_SECRET_ACCESS_KEY": given["secret"],
        "AWS_REGION": root.filesystem.region,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ALLOW_HTTP": "true",  # only if the endpoint is spelled so
    }
    return {name: value for name, value in options.items() if value}
