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

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import id_keys, mix, pair_keys
from ranklens.arrays.rows import Rows
from ranklens.errors import RanklensError
from ranklens.io.columns import values
from ranklens.io.columns.cells import UNSHOWN, Cells, parse_prices
from ranklens.io.columns.layout import Layout, LayoutFinder
from ranklens.io.columns.lists import Items, as_lists, first_showings, lengths_of
from ranklens.io.columns.roles import ROLES
from ranklens.io.formats.base import Chunk, Dialect, Reader, Wanted
from ranklens.io.inputs.shards import Convert, Input
from ranklens.options import MAX_POSITION

_TOTALS = ("total", "totals", "grand total", "sum")  # as spreadsheets label a last row
_SKIP_ADVICE = " (--skip-bad leaves out impressions with a bad row.)"


@dataclass(frozen=True)
class LogRows(Input):
    """Gives `impression`, `position`, `reward` and `file`, and by need: other roles, the keys of
    `Batch.values`, `label:NAME`, `where:N`, `identity` and `fault`."""

    dialect: Dialect
    finder: LayoutFinder
    model: Layout  # of the first file
    model_name: str
    identities: bool = False  # also read what tells a repeated row from another one

    def bind(self, reader: Reader, number: int) -> tuple[Wanted, Convert]:
        layout = self.finder.layout(reader)
        differing = set(layout.described()) ^ set(self.model.described())
        if differing := differing - ({"position"} if layout.impression else set()):
            role = min(differing)
            names = (reader.source.name, self.model_name)
            has, lacks = names if role in layout.described() else names[::-1]
            raise RanklensError(
                f"{has} has a {role} column and {lacks} has none. Give the files the same "
                f"columns, or turn the role off with -c {role}=."
            )
        wanted: dict[str, Literal["whole", "number", "text"]] = {
            where.column: "text" for where in layout.filters
        }
        for role, column in (*layout.roles.items(), *layout.values.values()):
            priced = role == "reward" and self.finder.options.rewards
            wanted[column] = "text" if layout.lists or priced else ROLES[role].read_as
        wanted |= dict.fromkeys([*layout.impression, *layout.labels.values()], "text")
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
        return wanted, partial(self._convert, layout, number, others)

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
        doc = layout.doc if self.identities or "doc" in layout.roles else None
        items, inner = None, outer
        if layout.lists:
            played = [("doc", doc), *layout.roles.items(), *layout.values.values()]
            items = Items(outer, [name for role, name in played if name and ROLES[role].per_row])
            rows, inner = rows.take(items.parents), items.cells
        self._add_documents(layout, doc, inner, items, rows)
        if items and "rewarded" in layout.roles:
            rows["reward"] = _rewarded(outer, layout.roles["rewarded"], items, rows, counts)
        if self.identities and not layout.doc:
            rows["identity"] += mix(rows["reward"].astype(np.float64).view(np.uint64))
        rows["file"] = np.full(rows.count, number, np.min_scalar_type(number))
        if not self.finder.options.skip_bad:
            outer.raise_first(_SKIP_ADVICE)
            inner.raise_first(_SKIP_ADVICE)
            return rows
        return _with_faults(rows, outer, items, counts)

    def _of_impressions(self, layout: Layout, number: int, cells: Cells, chunk: Chunk) -> Rows:
        """The columns that describe an impression rather than a document."""
        roles, rows = layout.roles, Rows()
        if layout.impression:
            rows["impression"] = cells.compound_ids(layout.impression, needed=True)
            column = layout.impression[0]
            if cells.reader.separator and str(cells.columns[column][-1]).lower() in _TOTALS:
                last = np.arange(cells.count) == cells.count - 1
                cells.reject("id", column, last, "marks a row of totals. Delete that row.")
        else:
            first = (number << 42) + chunk.serial
            rows["impression"] = pa.array(np.arange(first, first + cells.count))
        for role in ("query", "user"):
            if role in roles:
                rows[role] = cells.ids(roles[role], role in self.finder.needs.roles)
        if "time" in roles:
            rows["time"] = cells.times(roles["time"]).values
        if page := roles.get("page"):
            rows["page"] = cells.places(page, "position", page in layout.zero_based)
        for name, column in layout.labels.items():
            rows[f"label:{name}"] = cells.texts(column)
        for index, where in enumerate(layout.filters):
            rows[f"where:{index}"] = where.condition.sides(cells, where.column, where.on_id)
        return rows

    def _add_documents(
        self, layout: Layout, doc: str | None, cells: Cells, items: Items | None, rows: Rows
    ) -> None:
        roles, options = layout.roles, self.finder.options
        position = rows["position"] = self._positions(layout, cells, items, rows.pop("page", None))
        shown = position != UNSHOWN if position.max() == UNSHOWN else True
        if "reward" in roles:
            rows["reward"] = cells.rewards(roles["reward"], parse_prices(options.rewards))
            if shown is not True and "position" in roles:
                problem = "is the position of a rewarded row, which must have been shown."
                cells.reject("position", roles["position"], ~shown & (rows["reward"] > 0), problem)
        else:
            rows["reward"] = np.zeros(cells.count, np.int8)
        if doc:
            needed = "doc" in roles and "doc" not in self.finder.needs.optional
            rows["identity"] = id_keys(cells.ids(doc, shown if needed else False))
        for name, (role, column) in layout.values.items():
            match ROLES[role].kind:
                case "propensity":
                    rows[name] = cells.chances(column, position <= (options.depth or MAX_POSITION))
                case "choice":
                    rows[name] = cells.chances(column, shown, may_be_zero=True)
                case "position":
                    rows[name] = cells.places(column, "candidate", column in layout.zero_based)
                case _:
                    rows[name] = cells.scores(column)

    def _positions(
        self, layout: Layout, cells: Cells, items: Items | None, page: Array | None
    ) -> Array:
        column = layout.roles.get("position")
        if column:
            position = cells.places(column, "position", column in layout.zero_based)
        elif items:
            position = items.order.astype(np.int32) + 1
        else:
            position = np.ones(cells.count, np.int32)
        if items and items.blank is not None:
            position = np.where(items.blank, np.int32(UNSHOWN), position)
        if page is None:
            return position
        size, shown = self.finder.options.page_size or 0, position != UNSHOWN
        overall = (page.astype(np.int64) - 1) * size + position
        blamed = column or next(iter(cells.columns))
        cells.reject(
            "position", blamed, shown & (position > size), f"lies past --page-size {size}."
        )
        beyond = shown & (overall > MAX_POSITION)
        cells.reject("position", blamed, beyond, f"has no page, or lies past {MAX_POSITION:,}.")
        return np.where(shown & ~beyond, overall, position).astype(np.int32)


def _row_hashes(cells: Cells, columns: list[str]) -> Array:
    hashes = np.zeros(cells.count, np.uint64)
    for name in columns:
        salt = np.uint64(zlib.crc32(name.encode()))
        hashes += mix(mix(id_keys(values.parse_ids(cells.columns[name]))) + salt)
    return hashes


def _rewarded(outer: Cells, column: str, items: Items, rows: Rows, counts: Counter[str]) -> Array:
    """Rewards from a list of the ids that got one."""
    lists = as_lists(outer.columns[column])
    impression_index = ragged.group_index(ragged.starts_of(lengths_of(lists)))
    docs = id_keys(values.parse_ids(lists.flatten()))
    keys = mix(np.arange(outer.count, dtype=np.uint64))
    pairs = pair_keys(keys.take(items.parents), rows["identity"])
    found = first_showings(pairs, rows["position"], pair_keys(keys.take(impression_index), docs))
    counts["rewarded_ids"] += len(found)
    counts["unmatched_rewarded_ids"] += int((found < 0).sum())
    reward = np.zeros(len(pairs), np.int8)
    reward[found[found >= 0]] = 1
    return reward


def _with_faults(rows: Rows, outer: Cells, items: Items | None, counts: Counter[str]) -> Rows:
    faults = [items.cells.faults] if items else []
    if outer.faults is not None:
        faults.append(outer.faults.take(items.parents) if items else outer.faults)
    if not (found := [fault for fault in faults if fault is not None]):
        return rows
    rows["fault"] = np.maximum.reduce(found)
    nameless = values.empty_ids(rows["impression"])
    if nameless is None:
        return rows
    # Rows without an id belong to no impression, so each counts as one that was left out.
    counts["bad_impressions"] += int(nameless.sum())
    counts["bad_rewarded_impressions"] += int((nameless & (rows["reward"] > 0)).sum())
    counts["bad:id"] += int(nameless.sum())
    return rows.filter(~nameless)
