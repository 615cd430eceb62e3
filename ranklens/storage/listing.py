"""What a folder holds and what a glob matches, by the same rules on a disk and in a bucket.

Links are followed, but each folder is entered once, so links that loop end at once. A link whose
target is gone is listed as not found, for the caller to refuse.
"""

import os
import re
from collections import deque
from fnmatch import fnmatchcase

from pyarrow import fs

from ranklens.storage.locations import Location

Entry = tuple[Location, fs.FileInfo]
_WILDCARD = re.compile(r"[*?\[]")


def is_hidden(name: str) -> bool:
    """Such as Spark's _temporary folder, whose files are not yet part of the data."""
    return name.startswith((".", "_")) and "=" not in name


def is_folder(info: fs.FileInfo) -> bool:
    return bool(info.type == fs.FileType.Directory)


def is_dead(info: fs.FileInfo) -> bool:
    """Of a listed entry: a link whose target is gone."""
    return bool(info.type == fs.FileType.NotFound)


def children(folder: Location) -> list[Entry]:
    if folder.local:  # Arrow's own listing passes over dangling links
        paths = [folder.child(name).path for name in os.listdir(folder.path)]
        infos = folder.filesystem.get_file_info(paths)
    else:
        infos = folder.filesystem.get_file_info(fs.FileSelector(folder.path))
    return [(folder.child(i.base_name), i) for i in sorted(infos, key=lambda info: info.path)]


def descendants(folder: Location) -> list[Entry]:
    """Everything at any depth, in order. Hidden folders are listed, but not what they hold."""
    if folder.local:
        found = _walked(folder)
    else:  # one request for a thousand keys, rather than one for each folder
        infos = folder.filesystem.get_file_info(fs.FileSelector(folder.path, recursive=True))
        inside = [(info.path[len(folder.path) :].strip("/"), info) for info in infos]
        found = [
            (folder.child(path), info)
            for path, info in inside
            if not any(map(is_hidden, path.split("/")[:-1]))
        ]
    return sorted(found, key=lambda entry: entry[0].path)


def _walked(root: Location) -> list[Entry]:
    found: list[Entry] = []
    entered = {root.identity, *(above.path for above in root.resolved().parents())}
    waiting = deque([root])
    links: deque[Entry] = deque()  # last, so that a folder is read under its own `key=value` name

    def visit(location: Location, info: fs.FileInfo) -> None:
        if is_folder(info) and not is_hidden(info.base_name):
            if location.identity in entered:
                return
            entered.add(location.identity)
            waiting.append(location)
        found.append((location, info))

    while waiting or links:
        if not waiting:
            visit(*links.popleft())
            continue
        for location, info in children(waiting.popleft()):
            if os.path.islink(location.path):
                links.append((location, info))
            else:
                visit(location, info)
    return found


def matches(pattern: Location) -> list[Entry]:
    """The files and folders that a path names. If it exists as it is spelled, it is no glob."""
    info = pattern.info()
    if info.type != fs.FileType.NotFound or (pattern.local and os.path.islink(pattern.path)):
        return [(pattern, info)]
    if not _WILDCARD.search(pattern.path) or not pattern.parents():
        return []
    name = pattern.path.rpartition("/")[2]
    found: dict[str, Entry] = {}
    for folder, info in matches(pattern.parents()[0]):
        if not is_folder(info):
            inside = [(folder, info)] if is_dead(info) else []
        elif name == "**":
            below = [(f, i) for f, i in descendants(folder) if not is_hidden(i.base_name)]
            inside = [(folder, info), *((f, i) for f, i in below if is_folder(i) or is_dead(i))]
        else:
            inside = [(f, i) for f, i in children(folder) if _is_match(i.base_name, name)]
        found |= {entry[0].path: entry for entry in inside}
    return list(found.values())


def _is_match(name: str, pattern: str) -> bool:
    return name == pattern or (fnmatchcase(name, pattern) and not is_hidden(name))
