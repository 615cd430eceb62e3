"""Ratings, as people or a model give them back: the list from `--to-rate` filled in, or qrels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.keys import id_keys, mix, pair_keys
from ranklens.arrays.rows import Rows
from ranklens.errors import RanklensError, listing
from ranklens.io.columns.cells import Cells
from ranklens.io.formats.base import Dialect, Reader, Wanted, fold
from ranklens.io.formats.opening import decoding, open_reader
from ranklens.io.formats.sources import Source
from ranklens.relevance.ids import respelled, strings
from ranklens.storage.locations import Location

_USUAL_NAMES = {
    "query": ("query", "query_id", "qid"),
    "doc": ("doc", "doc_id", "item_id", "product_id"),
    "rating": ("rating", "relevance", "grade", "label"),
}
_GUARD = re.compile(r"^'(?=\s*[=+\-@]|'[=+\-@])")  # what keeps a spreadsheet from running an id


@dataclass(frozen=True)
class Ratings:
    keys: Array  # of pairs, sorted
    values: Array  # the mean, where a pair was rated more than once
    count: int  # of pairs, each of which may have a second key

    def of(self, pairs: Array) -> Array:
        """NaN for a pair without a rating."""
        found = np.minimum(np.searchsorted(self.keys, pairs), len(self.keys) - 1)
        return np.where(self.keys[found] == pairs, self.values[found], np.nan)


def read_ratings(sources: list[Source], encoding: str) -> Ratings:
    expected = frozenset(fold(name) for names in _USUAL_NAMES.values() for name in names)
    parts: list[Rows] = []
    for source in sources:
        if reader := open_reader(source, Dialect(encoding, None, expected, qrels=True)):
            with decoding(source):
                parts += _rated_rows(reader)
    if not sum(part.count for part in parts):
        raise RanklensError(
            f"--ratings: {sources[0].name} holds no rating. Fill in its rating column with "
            "numbers, higher for better documents."
        )
    rows = Rows.concat(parts)
    keys, pair = np.unique(np.concatenate([rows["key"], rows["plain"]]), return_inverse=True)
    means = np.bincount(pair, np.tile(rows["rating"], 2)) / np.bincount(pair)
    return Ratings(keys, means.round(9), len(np.unique(rows["key"])))


def _rated_rows(reader: Reader) -> Iterator[Rows]:
    """`key` is of the ids as they stand, and `plain` of those without ranklens's own escapes."""
    query, doc, rating = (_column(reader, role) for role in _USUAL_NAMES)
    wanted: Wanted = dict.fromkeys((query, doc, rating), "text")
    for chunk in reader.read(None, wanted):
        cells = Cells(reader, chunk.columns, chunk.count, chunk.locate)
        values, empty, _ = cells.numbers(rating, "reward", " Leave it empty for no rating.")
        values = values.astype(np.float64)
        rated = ~np.isnan(values) & (True if empty is None else ~empty)
        cells.reject("reward", rating, rated & (np.abs(values) > 1e9), "is not a rating.")
        ids = [cells.ids(query, "query", rated), cells.ids(doc, "doc", rated)]
        cells.raise_first()
        plain = [respelled(strings(own), "^'|%", _unescaped) for own in ids]
        key, plain_key = (pair_keys(mix(id_keys(q)), id_keys(d)) for q, d in (ids, plain))
        yield Rows(key=key, plain=plain_key, rating=values).filter(rated)


def is_unrated_list(file: Location) -> bool:
    """Whether `--to-rate` may replace this file. One that holds a rating is someone's work."""
    reader = open_reader(Source(file.name, file.info().size, file), Dialect())
    if reader is None or list(reader.columns) != ["query", "doc", "weight", "rating"]:
        return False
    return not any(rows.count for rows in _rated_rows(reader))


def _unescaped(id: str) -> str:
    return id[1:] if _GUARD.match(id) else unquote(id)


def _column(reader: Reader, role: str) -> str:
    by_folded = {fold(name): name for name in reader.columns}
    for name in _USUAL_NAMES[role]:
        if fold(name) in by_folded:
            return by_folded[fold(name)]
    raise RanklensError(
        f"--ratings: {reader.source.name} has no {role} column. It needs the columns query, doc "
        f"and rating, or the four fields of TREC qrels.\nIts columns: {listing(reader.columns)}"
    )
