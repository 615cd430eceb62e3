"""Run files: a candidate's ranked list for each query or impression.

Unlike a score column, a run can bring in documents that the log never showed. This module finds a
run's columns and reads its rows; `io/run_table.py` indexes them.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.keys import id_keys
from ranklens.arrays.rows import Rows, row_keys
from ranklens.errors import RanklensError
from ranklens.io.columns.cells import Cells
from ranklens.io.columns.lists import Items, holds_lists
from ranklens.io.columns.roles import Columns
from ranklens.io.formats.base import Chunk, Dialect, Reader, Wanted, is_list
from ranklens.io.inputs.shards import Convert, Input


@dataclass(frozen=True)
class RunLayout:
    keyed_by: str  # "impression" or "query"
    key: tuple[str, ...]
    doc: str
    score: str | None
    rank: str | None
    lists: bool

    @staticmethod
    def find(reader: Reader, mapping: dict[str, str]) -> "RunLayout":
        return reader.find(partial(RunLayout._among_columns, mapping))

    @staticmethod
    def _among_columns(mapping: dict[str, str], reader: Reader) -> "RunLayout":
        columns = Columns(reader, mapping, "run.")
        impression = () if mapping.get("run.query") else columns.role("impression")
        key = impression or columns.role("query")
        if not key:
            raise columns.missing(["query"], ", nor an impression column")
        score = columns.one("score")
        rank = None if score and not mapping.get("run.rank") else columns.one("rank")
        score = None if rank and not mapping.get("run.score") else score
        others = [
            n for n, kind in reader.columns.items() if is_list(kind) and n not in (score, rank)
        ]
        doc = columns.one("doc") or (others[0] if len(others) == 1 else None)
        if doc is None:
            raise columns.missing(["doc"])
        ordered_by = score or rank
        lists = holds_lists(reader, ordered_by or doc, of_ids=not ordered_by)
        if not (ordered_by or lists):
            raise columns.missing(["score"], ", nor a rank column")
        return RunLayout("impression" if impression else "query", key, doc, score, rank, lists)


@dataclass(frozen=True)
class RunRows(Input):
    """Gives `key` and `doc` as keys, and `order`, which is lowest for the best document."""

    dialect: Dialect
    mapping: dict[str, str]
    keyed_by: str

    def bind(self, reader: Reader, number: int) -> tuple[Wanted, Convert]:
        layout = RunLayout.find(reader, self.mapping)
        if layout.keyed_by != self.keyed_by:
            raise RanklensError(
                f"{reader.source.name} is not keyed by {self.keyed_by}, as the run's other files "
                "are."
            )
        wanted: dict[str, Literal["number", "text"]] = dict.fromkeys(
            (*layout.key, layout.doc), "text"
        )
        if ordered_by := layout.score or layout.rank:
            wanted[ordered_by] = "text" if layout.lists else "number"
        return wanted, partial(_convert, layout)


def _convert(layout: RunLayout, outer: Cells, chunk: Chunk, counts: Counter[str]) -> Rows:
    key = row_keys(outer.compound_ids(layout.key, needed=True))
    ordered_by = layout.score or layout.rank
    cells, listed = outer, np.ones(outer.count, bool)
    order: Array = np.zeros(0)
    if layout.lists:
        items = Items(outer, [layout.doc, *([ordered_by] if ordered_by else [])])
        cells, key, order = items.cells, key.take(items.parents), items.order.astype(np.float64)
        listed = np.ones(cells.count, bool) if items.blank is None else ~items.blank
    if ordered_by:
        order = -cells.scores(ordered_by) if layout.score else cells.scores(ordered_by)
    if layout.rank:
        problem = "is negative. Leave out a document that has no rank."
        cells.reject("candidate", layout.rank, order < 0, problem)
    rows = Rows(key=key, doc=id_keys(cells.ids(layout.doc, listed)), order=order)
    outer.raise_first()
    cells.raise_first()
    return rows.filter(listed & ~np.isnan(order))
