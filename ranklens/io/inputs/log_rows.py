"""A log file's columns as checked rows with fixed names, one row per document.

This is where layouts end: lists are unfolded, pages become positions, and labels become rewards.
What follows sees the same rows whatever the file looked like.
"""

import zlib
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array
from ranklens.arrays.keys import id_keys, mix
from ranklens.arrays.rows import Rows
from ranklens.errors import RanklensError
from ranklens.io.columns import times, values
from ranklens.io.columns.cells import Cells
from ranklens.io.columns.layout import Layout, LayoutFinder
from ranklens.io.columns.lists import Items
from ranklens.io.columns.roles import ROLES
from ranklens.io.formats.base import SERIALS, Chunk, Dialect, Reader, Wanted
from ranklens.io.inputs.documents import Documents
from ranklens.io.inputs.shards import Convert, Input

_TOTALS = ("total", "totals", "grand total", "sum")  # as spreadsheets label a last row
_SKIP_ADVICE = " (--skip-bad leaves out impressions with a bad row.)"


@dataclass(frozen=True)
class LogRows(Input):
    """Gives `impression`, `position`, `reward` and `file`, and by need: other roles, the keys of
    `Batch.values`, `guardrail:NAME`, `label:NAME`, `where:CONDITION`, `doc_id`, `identity` and
    `fault`."""

    dialect: Dialect
    finder: LayoutFinder
    model: Layout  # of the first file
    model_name: str
    identities: bool = False  # also read what tells a repeated row from another one
    digits: bool = False  # read scores as text, so that long whole ones keep their digits
    given_up: frozenset[str] = frozenset()  # optional roles that could not be read

    def bind(self, reader: Reader, number: int) -> tuple[Wanted, Convert]:
        layout = self.finder.layout(reader)
        self._check_same_roles(layout, reader.source.name)
        wanted = self._wanted(layout)
        others: list[str] = []
        if self.identities and layout.doc:
            wanted[layout.doc] = "text"
        elif self.identities:
            others = [
                name
                for name, kind in reader.columns.items()
                if name and name not in wanted and not pa.types.is_nested(kind)
            ]
            wanted |= dict.fromkeys(others, "text")
        for column in self._optional_columns(layout).values():
            wanted.setdefault(column, "text")
        return wanted, partial(self._convert, layout, number, others)

    def _check_same_roles(self, layout: Layout, name: str) -> None:
        own, model = (
            {*found.needed, *(["impression"] if found.impression else [])}
            for found in (layout, self.model)
        )
        if differing := (own ^ model) - ({"position"} if layout.impression else set()):
            role = min(differing)
            has, lacks = (name, self.model_name) if role in own else (self.model_name, name)
            raise RanklensError(
                f"{has} has a {role} column and {lacks} has none. Give the files the same "
                "columns, with empty values where they are not known."
            )

    def _wanted(self, layout: Layout) -> dict[str, Literal["whole", "number", "text"]]:
        wanted: dict[str, Literal["whole", "number", "text"]] = {
            where.column: "text" for where in layout.filters
        }
        wanted |= dict.fromkeys(layout.guardrails.values(), "text" if layout.lists else "number")
        for role, column in (*layout.needed.items(), *layout.values.values()):
            worded = role == "reward" and (self.finder.prices or column == layout.doc)
            as_text = layout.lists or worded or (role == "score" and self.digits)
            wanted[column] = "text" if as_text else ROLES[role].read_as
        return wanted | dict.fromkeys([*layout.impression, *layout.labels.values()], "text")

    def _optional_columns(self, layout: Layout) -> dict[str, str]:
        """Those of the first file's optional roles that this one has too."""
        own = layout.roles | ({"doc": layout.doc} if layout.doc else {})
        roles = (self.model.optional & self.model.roles.keys()) - self.given_up
        return {role: own[role] for role in sorted(roles) if role in own}

    def _convert(
        self,
        layout: Layout,
        number: int,
        others: list[str],
        outer: Cells,
        chunk: Chunk,
        counts: Counter[str],
    ) -> Rows:
        rows = self._of_impressions(layout, number, outer, chunk)
        if self.identities and not layout.doc:
            rows["identity"] = _row_hashes(outer, others)
        documents = Documents(self.finder, layout, outer, self.identities, self.digits)
        items = documents.items
        rows = documents.added_to(rows, counts)
        self._add_optional(layout, outer, items, rows)
        rows["file"] = np.full(rows.count, number, np.min_scalar_type(number))
        if not self.finder.options.skip_bad:
            outer.raise_first(_SKIP_ADVICE)
            documents.cells.raise_first(_SKIP_ADVICE)
        elif (faults := _faults(outer, items)) is not None:
            rows["fault"] = faults
        rows = documents.without_padding(rows)
        if outer.ignored is not None:
            rows = _without_other_records(rows, layout, counts)
        return _without_nameless(rows, counts) if "fault" in rows else rows

    def _of_impressions(self, layout: Layout, number: int, cells: Cells, chunk: Chunk) -> Rows:
        """The columns that describe an impression rather than a document."""
        roles, rows = layout.needed, Rows()
        for where in layout.filters:
            rows[where.key] = where.sides(cells)
        if layout.impression:
            rows["impression"] = cells.compound_ids(layout.impression, "impression", needed=True)
            column = layout.impression[0]
            if cells.reader.separator and str(cells.columns[column][-1]).lower() in _TOTALS:
                last = np.arange(cells.count) == cells.count - 1
                cells.reject("id", column, last, "marks a row of totals. Delete that row.")
        else:
            first = number * SERIALS + chunk.serial
            rows["impression"] = pa.array(np.arange(first, first + cells.count))
        for role in ("query", "user"):
            if role in roles:
                rows[role] = cells.ids(roles[role], role, role in self.finder.needs.roles)
        if "time" in roles:
            rows["time"] = cells.times(roles["time"]).values
        if page := roles.get("page"):
            rows["page"] = cells.places(page, "position", page in layout.zero_based)
        for name, column in layout.labels.items():
            rows[f"label:{name}"] = cells.spelled(column)
        return rows

    def _add_optional(self, layout: Layout, outer: Cells, items: Items | None, rows: Rows) -> None:
        """A bad id here raises even under `--skip-bad`, and the scan then gives up these roles."""
        columns, cells, found = self._optional_columns(layout), outer.apart(), Rows()
        for role in sorted(self.model.optional & self.model.roles.keys()):
            column = columns.get(role)
            if role == "time":
                array = outer.columns[column] if column else pa.nulls(outer.count, pa.int64())
                found[role] = times.times_or_none(array)
            elif role != "doc":
                found[role] = cells.ids(column, role) if column else pa.repeat(b"", outer.count)
            else:
                ids = _docs(cells, column, items) if column else pa.repeat(b"", rows.count)
                rows["doc"] = id_keys(ids)
                if self.finder.needs.doc_ids:
                    rows["doc_id"] = ids
        cells.raise_first()
        rows.update(found.take(items.parents) if items else found)


def _docs(outer: Cells, column: str, items: Items | None) -> pa.Array:
    """The ids of a column that has had no say in how the rows were unfolded."""
    if items is None:
        return outer.ids(column, "doc")
    own = Items(outer, [column])
    if not np.array_equal(own.starts, items.starts):
        raise RanklensError(f"The lists in {column} differ in length from the others.")
    ids = own.cells.ids(column, "doc")
    own.cells.raise_first()
    return ids


def _row_hashes(cells: Cells, columns: list[str]) -> Array:
    hashes = np.zeros(cells.count, np.uint64)
    for name in columns:
        salt = np.uint64(zlib.crc32(name.encode()))
        hashes += mix(mix(id_keys(values.parse_ids(cells.columns[name]))) + salt)
    return hashes


def _faults(outer: Cells, items: Items | None) -> Array | None:
    if items is None:
        return outer.faults
    if outer.faults is None:
        return items.cells.faults
    of_rows = outer.faults.take(items.parents)
    return of_rows if items.cells.faults is None else np.maximum(of_rows, items.cells.faults)


def _without_other_records(rows: Rows, layout: Layout, counts: Counter[str]) -> Rows:
    """Drop the rows that fail `--where` and are of another kind, or belong to no impression."""
    nameless = values.empty_ids(rows["impression"])
    others = np.zeros(rows.count, bool)
    for where in layout.filters:
        if where.on_record or (nameless is not None and not where.on_time):
            fails = ~where.condition.passes(rows[where.key])
            others |= fails if where.on_record else fails & nameless
    counts["filtered_rows"] += int(np.count_nonzero(others))
    return rows.filter(~others)


def _without_nameless(rows: Rows, counts: Counter[str]) -> Rows:
    """Rows without an id belong to no impression, so each counts as one that was left out."""
    nameless = values.empty_ids(rows["impression"])
    if nameless is None:
        return rows
    counts["bad_impressions"] += int(nameless.sum())
    counts["bad_rewarded_impressions"] += int((nameless & (rows["reward"] > 0)).sum())
    counts["bad:id"] += int(nameless.sum())
    return rows.filter(~nameless)
