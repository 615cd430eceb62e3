"""Notice the folders of table formats, which must never be read as loose files.

A Delta, Iceberg or Hudi folder keeps deleted and superseded Parquet files beside the current ones.
The marker that gives it away may lie above or below the path that the user names.
"""

import os
from contextlib import suppress

from ranklens.errors import RanklensError
from ranklens.io.formats.delta import Delta
from ranklens.storage import listing
from ranklens.storage.locations import Location

_MARKERS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata": "Iceberg"}


class Tables:
    """Remembers what it has seen, as a log's many files share few folders."""

    def __init__(self) -> None:
        self._kinds: dict[str, str | None] = {}
        self._deltas: dict[str, Delta] = {}

    def delta_around(self, folder: Location) -> Delta | None:
        """The Delta table that a folder is, or lies in. Any other table is refused."""
        root = self._root_around(folder.resolved())
        if root is None:
            return None
        if self._kind_of(root) != "Delta":
            raise self._refusal(folder, "lies in", root)
        if root.path not in self._deltas:
            self._deltas[root.path] = Delta(root)
        return self._deltas[root.path]

    def refuse_inside(self, file: Location) -> None:
        if root := self._root_around(file.resolved().parents()[0]):
            raise self._refusal(file, "lies in", root)

    def refuse_among(self, folder: Location, below: list[listing.Entry]) -> None:
        for entry, info in below:
            if info.base_name in _MARKERS and self._kind_of(root := entry.parents()[0]):
                raise self._refusal(folder, "holds", root)
            if entry.local and os.path.islink(entry.path) and not listing.is_hidden(info.base_name):
                self.refuse_inside(entry)

    def _root_around(self, location: Location) -> Location | None:
        return next(filter(self._kind_of, [location, *location.parents()]), None)

    def _kind_of(self, folder: Location) -> str | None:
        if folder.path not in self._kinds:
            self._kinds[folder.path] = None
            for marker, kind in _MARKERS.items():
                with suppress(OSError):  # a user may have no right to the folders above a log
                    if _is_marker(folder.child(marker), kind):
                        self._kinds[folder.path] = kind
                        break
        return self._kinds[folder.path]

    def _refusal(self, named: Location, relation: str, root: Location) -> RanklensError:
        kind = self._kind_of(root)
        subject = f"{named.name} {relation} the {kind} table {root.name}"
        if named.identity == root.identity:
            subject = f"{named.name} is a table in the {kind} format"
        advice = (
            "Name the table's own folder, or a partition's."
            if kind == "Delta"
            else "Export its current version to Parquet, or give the library a reader of it."
        )
        return RanklensError(f"{subject}, whose files also hold deleted rows. {advice}")


def _is_marker(folder: Location, kind: str) -> bool:
    if not listing.is_folder(folder.info()):
        return False
    return kind != "Iceberg" or any(
        ".metadata.json" in info.base_name for _, info in listing.children(folder)
    )
