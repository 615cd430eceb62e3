"""Run files: a candidate's ranked list for each query or impression.

Unlike a score column, a run can bring in documents that the log never showed. This module finds a
run's columns and reads its rows; `io/run_table.py` indexes them.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from ranklens.arrays.keys import id_keys
from ranklens.arrays.rows import Rows, row_keys
from ranklens.errors import RanklensError
from ranklens.io.columns import padding, values
from ranklens.io.columns.cells import Cells
from ranklens.io.columns.lists import Items, holds_lists, uses_bars
from ranklens.io.columns.roles import RUN, Columns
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
    bars: bool  # lists in text are written a|b

    @staticmethod
    def find(reader: Reader, mapping: dict[str, str]) -> "RunLayout":
        return reader.find(partial(RunLayout._among_columns, mapping))

    @staticmethod
    def _among_columns(mapping: dict[str, str], reader: Reader) -> "RunLayout":
        columns = Columns(reader, mapping, RUN)
        impression = () if mapping.get("run.query") else columns.role("impression")
        key = impression or columns.role("query")
        if not key:
            raise columns.missing(["query"], ", nor an impression column")
        score = columns.one("score")
        if mapping.get("run.rank") and not mapping.get("run.score"):
            score = None
        rank = columns.if_clear("rank") if score else columns.one("rank")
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
        keyed_by = "impression" if impression else "query"
        return RunLayout(keyed_by, key, doc, score, rank, lists, lists and uses_bars(reader, doc))


@dataclass(frozen=True)
class RunRows(Input):
    """Gives `key` and `doc` as keys, and `order`, which is lowest for the best document.

    Beside scores there may be `rank` and `digits`, which `run_order.py` folds into the order.
    """

    dialect: Dialect
    mapping: dict[str, str]
    keyed_by: str
    padding: str | None
    doc_ids: bool = False  # also give `doc_id`, the documents' own ids

    def bind(self, reader: Reader, number: int) -> tuple[Wanted, Convert]:
        layout = RunLayout.find(reader, self.mapping)
        if layout.keyed_by != self.keyed_by:
            raise RanklensError(
                f"{reader.source.name} is not keyed by {self.keyed_by}, as the run's other files "
                "are."
            )
        # Scores too are read as text, so that long whole ones keep their digits.
        names = (*layout.key, layout.doc, layout.score, layout.rank)
        wanted: dict[str, Literal["text"]] = {name: "text" for name in names if name}
        return wanted, partial(self._convert, layout)

    def _convert(self, layout: RunLayout, outer: Cells, chunk: Chunk, counts: Counter[str]) -> Rows:
        rows = Rows(key=row_keys(outer.compound_ids(layout.key, layout.keyed_by, needed=True)))
        cells, listed = outer, np.ones(outer.count, bool)
        if layout.lists:
            names = filter(None, (layout.doc, layout.score, layout.rank))
            items = Items(outer, names, layout.bars)
            cells, rows = items.cells, rows.take(items.parents)
            rows["order"] = items.order.astype(np.float64)
            listed = np.ones(cells.count, bool) if items.blank is None else ~items.blank
        docs = cells.ids(layout.doc, "doc")
        rows["doc"] = id_keys(docs)
        if self.doc_ids:
            rows["doc_id"] = docs
        if (padded := padding.find_padding(cells, rows["doc"], self.padding)) is not None:
            listed &= ~padded
        cells.require(layout.doc, docs, listed, padding.ADVICE)
        if layout.score:
            scores = cells.scores(layout.score)
            rows["order"] = -scores
            if (digits := cells.lost_digits(layout.score, scores, as_text=True)) is not None:
                rows["digits"] = -digits
            if layout.rank:  # it only breaks ties, so one that cannot be read comes last
                ranks, *missing = values.parse_numbers(cells.columns[layout.rank])
                for mask in (np.isnan(ranks), *(m for m in missing if m is not None)):
                    ranks = np.where(mask, np.inf, ranks)
                rows["rank"] = ranks
        elif layout.rank:
            rows["order"] = cells.scores(layout.rank)
            problem = "is negative. Leave out a document that has no rank."
            cells.reject("candidate", layout.rank, rows["order"] < 0, problem)
        outer.raise_first()
        cells.raise_first()
        return rows.filter(listed & ~np.isnan(rows["order"]))
