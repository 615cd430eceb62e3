"""A sweep of candidates, named by a pattern: `--score 'lgbm_*'` or `--run 'runs/*.trec'`."""

import fnmatch
import posixpath
import re
from dataclasses import replace
from typing import Any

from ranklens.errors import RanklensError, listing, quote
from ranklens.io.columns.roles import expected_names, parse_mapping
from ranklens.io.formats.base import Dialect, fold
from ranklens.io.formats.sources import Source
from ranklens.io.inputs.shards import first_reader
from ranklens.options import Options
from ranklens.rankers.candidates import run_name, split_name
from ranklens.storage.listing import matches
from ranklens.storage.locations import Location
from ranklens.summary.summary import Summary


def with_patterns_expanded(options: Options, logs: list[Source], saved: list[Summary]) -> Options:
    """An exact name wins over a pattern. So does `NAME=PATTERN`, which is one run in many files."""
    runs = tuple(run for given in options.run for run in _runs(given))
    if not any(map(_is_pattern, (*options.score, *options.rank))):
        return replace(options, run=runs)
    expanded: dict[str, Any] = {}
    for kind in ("score", "rank"):
        if logs:
            names = _columns(options, logs)
        else:
            names = [name for name, own in saved[0].settings.rankers.items() if own == kind]
        found = (name for given in getattr(options, kind) for name in _matching(kind, given, names))
        expanded[kind] = tuple(found)
    return replace(options, run=runs, **expanded)


def _is_pattern(given: object, is_path: bool = False) -> bool:
    if not isinstance(given, str) or split_name(given, is_path)[0]:
        return False
    return bool(re.search(r"[*?\[]", given))


def _columns(options: Options, logs: list[Source]) -> list[str]:
    names = tuple(name.strip() for name in options.names.split(",")) if options.names else None
    expected = expected_names(parse_mapping(options.column), "")
    largest_first = sorted(logs, key=lambda source: (-source.size, source.name))
    return list(
        first_reader(largest_first, Dialect(options.encoding_of("log"), names, expected)).columns
    )


def _matching(kind: str, given: str, names: list[str]) -> list[str]:
    last_parts = [name.rpartition(".")[2] for name in names]
    if not _is_pattern(given) or fold(given) in map(fold, (*names, *last_parts)):
        return [given]
    found = [
        name
        for name, last in zip(names, last_parts, strict=True)
        if any(fnmatch.fnmatchcase(own.lower(), given.lower()) for own in (name, last))
    ]
    if not found:
        raise RanklensError(f"--{kind} {quote(given)} matches none of {listing(names)}.")
    return [f"={name}" if "=" in name else name for name in found]


def _runs(given: Any) -> list[Any]:
    """A name and a file for each match."""
    if not _is_pattern(given, is_path=True):
        return [given]
    pattern = Location.of(given)
    found = [match for match, _ in matches(pattern)]
    if not found or found == [pattern]:
        return [given]
    names = [run_name(match.name) for match in found]
    if len(set(names)) < len(names):  # as in runs/*/run.trec
        shared = posixpath.commonpath([match.path for match in found])
        names = [posixpath.relpath(match.path, shared) for match in found]
    return [(name, match) for name, match in zip(names, found, strict=True)]
