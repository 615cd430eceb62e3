"""The forms in which judgments are written. Each takes tables that hold whole queries."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from ranklens.arrays import Array
from ranklens.arrays.keys import text_layout
from ranklens.arrays.rows import changes
from ranklens.errors import RanklensError
from ranklens.relevance.grades import SCHEMA
from ranklens.relevance.ids import respelled, strings
from ranklens.storage.csv_text import safe_cell
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill

_IDS = ("query", "doc")
# trec_eval splits a line at ASCII spaces and skips one that opens with #. ir_measures splits at
# Unicode's spaces too. The first pattern is for Arrow, and the second for Python.
_UNFIT_FOR_QRELS = r"^#|[\pZ\pC]"
_ENCODED = re.compile(r"^#|[\s\x00-\x1f\x7f-\x9f]")


def _column(table: pa.Table, name: str) -> pa.Array:
    return table[name].combine_chunks().cast(pa.string())


def _text(*pieces: pa.Array | str) -> Array:
    """The bytes of each row's pieces, one row after another."""
    bounds, data = text_layout(pc.binary_join_element_wise(*pieces, ""))
    return data[bounds[0] : bounds[-1]]


def _opens_query(table: pa.Table) -> Array:
    return np.append(True, changes(_column(table, "query")))


def write_parquet(tables: Iterable[pa.Table], output: Location) -> None:
    with output.replacing() as stream, pq.ParquetWriter(stream, SCHEMA) as writer:
        for table in tables:
            writer.write_table(table)


def write_csv(tables: Iterable[pa.Table], output: Location) -> None:
    with output.replacing() as stream:
        stream.write(f"{','.join(SCHEMA.names)}\n".encode())
        for table in tables:
            for number, name in enumerate(_IDS):
                ids = respelled(_column(table, name), r"^[\pZ'=+\-@]|\pC", safe_cell)
                table = table.set_column(number, name, ids)
            arrow_csv.write_csv(table, stream, arrow_csv.WriteOptions(include_header=False))


def write_workbench(tables: Iterable[pa.Table], output: Location) -> None:
    """The body of OpenSearch's `PUT _plugins/_search_relevance/judgments`."""
    with output.replacing() as stream:
        stream.write(
            b'{"name": "ranklens judgments", "description": "Grades from clicks", '
            b'"type": "IMPORT_JUDGMENT", "judgmentRatings": ['
        )
        for number, table in enumerate(tables):
            query, doc = (
                respelled(_column(table, name), r'["\\\pC]', lambda id: json.dumps(id)[1:-1])
                for name in _IDS
            )
            opens = _opens_query(table)
            opening = pc.binary_join_element_wise(',\n{"query": "', query, '", "ratings": [', "")
            text = _text(
                pc.if_else(opens, opening, ", "),
                *('{"docId": "', doc, '", "rating": "', _column(table, "grade"), '.000"}'),
                pc.if_else(np.roll(opens, -1), "]}", ""),
            )
            stream.write(text if number else text[1:])  # no comma before the first query
        stream.write(b"\n]}\n")


def _percent_encoded(text: str) -> str:
    return _ENCODED.sub(lambda match: "".join(f"%{b:02X}" for b in match[0].encode()), text)


def unfit_for_qrels(part: Spill) -> set[str]:
    """The id columns that qrels cannot hold as they are."""
    pairs, unfit = part.read(), set()
    for name in _IDS:
        ids = strings(pairs[name])
        suspects = ids.filter(pc.match_substring_regex(ids, _UNFIT_FOR_QRELS))
        if any(_ENCODED.search(id.as_py()) for id in suspects):
            unfit.add(name)
    return unfit


@dataclass(frozen=True)
class Qrels:
    """Lines of `query 0 doc grade`. A topics file gives the text of queries that were encoded."""

    encoded: frozenset[str] = frozenset()  # the id columns that are percent-encoded
    topics: Location | None = None

    def __call__(self, tables: Iterable[pa.Table], output: Location) -> None:
        with ExitStack() as files:  # both files appear, or neither
            stream, topics = files.enter_context(output.replacing()), None
            if self.topics:
                topics = files.enter_context(self.topics.replacing())
            for table in tables:
                query, doc = (self._ids(table, name) for name in _IDS)
                stream.write(_text(query, " 0 ", doc, " ", _column(table, "grade"), "\n"))
                if topics is not None:
                    opens = _opens_query(table)
                    texts = _column(table, "query").filter(opens)
                    texts = pc.replace_substring_regex(texts, r"[\p{Cc}\p{Zl}\p{Zp}]", " ")
                    topics.write(_text(query.filter(opens), "\t", texts, "\n"))

    def _ids(self, table: pa.Table, name: str) -> pa.Array:
        if name not in self.encoded:
            return _column(table, name)
        # Nearly every query has a space, so Arrow does those. % goes first, as encoding adds more.
        ids = pc.replace_substring(_column(table, name), "%", "%25")
        ids = pc.replace_substring(ids, " ", "%20")
        return respelled(ids, _UNFIT_FOR_QRELS, _percent_encoded)


Writer = Callable[[Iterable[pa.Table], Location], None]
WRITERS: dict[str, Writer] = {
    ".csv": write_csv,
    ".parquet": write_parquet,
    ".qrels": Qrels(),
    ".json": write_workbench,
}


def writer_for(output: Location) -> Writer:
    for suffix, writer in WRITERS.items():
        if output.path.lower().endswith(suffix):
            return writer
    raise RanklensError(
        f"--output {output.name}: the name gives the form, so end it in {', '.join(WRITERS)}."
    )
