"""Merge the files of a very large spill before it is read.

Each partition is read from every file, and both grow in number with the log. So the reads would
grow with its square, and past some size one more copy of the rows costs less than they do.
"""

from collections.abc import Iterator
from functools import partial

from ranklens.engine.workers import Workers
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, partitions
from ranklens.storage.spill_file import MOST_BYTES, SpillFile, merged_files

MOST_PARTITIONS = 600  # for which the files are left as they are
_FAN_IN = 16  # files that become one
_FULLEST = 1_000_000  # rows in a slice of a merged file, which is read in one piece
_AT_ONCE = 16  # merges, which bounds the open files and the room that the copies take


def compacted(spill: Spill, workers: Workers, scratch: Location) -> Spill:
    """The same rows in each partition, though not in the same order, in fewer files.

    The files that were merged are deleted, so the given spill can no longer be read.
    """
    if len(partitions(spill.rows)) <= MOST_PARTITIONS:
        return spill
    groups = list(_groups(spill))
    merging = {file.location.path for group in groups for file in group}
    files = [file for file in spill.files if file.location.path not in merging]
    for first in range(0, len(groups), _AT_ONCE):
        some = groups[first : first + _AT_ONCE]
        old = Spill(tuple(file for group in some for file in group))
        files += workers.map(partial(merged_files, scratch), some, "", old.rows)
        for file in old.files:  # only now, as a cluster may run a task again
            file.location.filesystem.delete_file(file.location.path)
    return Spill(tuple(files))


def _groups(spill: Spill) -> Iterator[list[SpillFile]]:
    """Files to merge. Rows without keys fill one slice, and their files stay as they are."""
    keyed = [file for file in spill.files if file.fullest < file.rows]
    for layout in dict.fromkeys(file.layout for file in keyed):
        alike = [file for file in keyed if file.layout == layout]
        count = min(
            _FAN_IN,
            MOST_BYTES // max(file.size for file in alike),
            _FULLEST // max(file.fullest for file in alike),
        )
        if count > 1:
            yield from (alike[first : first + count] for first in range(0, len(alike) - 1, count))
