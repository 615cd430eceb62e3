"""Runs and ratings as `{query: {doc: score}}`, the form that BEIR, ranx and pytrec_eval use.

The file is one JSON value, so it is parsed whole. Later steps see a row for each document.
"""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from ranklens.errors import RanklensError, quote
from ranklens.io.formats.base import Chunk, Reader, Span, Wanted
from ranklens.io.formats.sources import Source
from ranklens.io.formats.text import TextFile

_OPENING = re.compile(rb'\s*\{\s*"(?:[^"\\]|\\.)*"\s*:\s*\{')
_SPACE = re.compile(r"\s*")


def is_nested(head: bytes) -> bool:
    """As opposed to JSON Lines, whose records may also begin with an object."""
    if not _OPENING.match(head):
        return False
    lines = head.strip().split(b"\n", 2)[:2]
    if len(lines) == 1:
        return True
    try:
        first, second = map(json.loads, lines)
    except (ValueError, RecursionError):
        return True  # one value on several lines
    shares_fields = not isinstance(second, dict) or first.keys() & second.keys()
    return not shares_fields and all(isinstance(docs, dict) for docs in first.values())


class NestedJsonReader(Reader):
    def __init__(self, source: Source, file: TextFile, value: str) -> None:
        self.source = source
        self.rows = source.size // 20 + 1
        self.columns = {"query_id": pa.string(), "doc_id": pa.string(), value: pa.float64()}
        self._file = file

    def spans(self, count: int) -> list[Span]:
        return []

    def read(self, span: Span | None, wanted: Wanted, threads: bool = False) -> Iterator[Chunk]:
        queries, docs, values = [], [], []
        for query, ranked in self._queries():
            if not isinstance(ranked, tuple):
                raise self._malformed(f"the value of {quote(query)} is not an object")
            for doc, value in ranked:
                if isinstance(value, tuple | list):
                    raise self._malformed(f"{quote(doc)} under {quote(query)} has no number")
                queries.append(query)
                docs.append(doc)
                values.append(None if value is None else str(value))
        texts = [pa.array(column, pa.string()) for column in (queries, docs, values)]
        columns = dict(zip(self.columns, texts, strict=True))
        locate = partial(_place, *texts[:2])
        yield Chunk({name: columns[name] for name in wanted}, len(docs), 0, locate)

    def _queries(self) -> Iterator[tuple[str, Any]]:
        """Objects become tuples of pairs, as a dict would hide a key that is there twice."""
        decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_float=str, parse_int=str)
        text, end = self._file.whole().decode().strip(), 0
        while end < len(text):  # some programs write an object for each query
            try:
                pairs, end = decoder.raw_decode(text, end)
            except (json.JSONDecodeError, RecursionError) as error:
                raise self._malformed(f"{error}. It may be cut off") from None
            if not isinstance(pairs, tuple):
                raise self._malformed("it holds a value that is not an object")
            yield from pairs
            end = next(_SPACE.finditer(text, end)).end()

    def _malformed(self, reason: str) -> RanklensError:
        return RanklensError(f"{self.source.name} is not {{query: {{doc: number}}}}: {reason}.")


def _place(queries: pa.Array, docs: pa.Array, row: int) -> str:
    return f"query {quote(queries[row])}, document {quote(docs[row])}"
