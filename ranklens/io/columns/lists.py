"""Rows that hold a whole list, as one row per item.

Many logs keep an impression in one row, with parallel lists of documents, clicks and scores. The
lists may be real ones (Parquet, JSON) or spelled as text (CSV).
"""

import re
from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays import Array, ragged
from ranklens.arrays.keys import text_layout
from ranklens.errors import RanklensError, quote
from ranklens.io.columns.cells import Cells
from ranklens.io.formats.base import Reader, is_list, is_text, plain
from ranklens.options import MAX_IMPRESSION_ROWS

_BRACKETED = re.compile(r"[\[({].*[\])}]$", re.DOTALL)
_SPACED_NUMBERS = re.compile(r"(?i)((true|false|[-+.\de]+),?\s+)+(true|false|[-+.\de]+)$")
_JOINED_NUMBERS = re.compile(r"(?i)([\d.]+,){2,}[\d.]+$|((true|false|[-+.\de]+)\|)+[-+.\w]+$")
_OPENING_QUOTE = r"""(^|[\s,])['"]"""  # one inside an item, as in men's, quotes nothing
_ITEM = r"""\s*(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^\s,]+))\s*,?"""


def holds_lists(reader: Reader, column: str | None, of_ids: bool = False) -> bool:
    kind = reader.columns.get(column or "")
    if column is None or kind is None or not is_text(kind):
        return kind is not None and is_list(kind)
    sample = reader.sample(column)
    if of_ids:
        lists = [value for value in sample if _BRACKETED.match(value) or {" ", "|"} & set(value)]
        return 2 * len(lists) > len(sample)
    return any(
        _BRACKETED.match(value) or _SPACED_NUMBERS.match(value) or _JOINED_NUMBERS.match(value)
        for value in sample
    )


def uses_bars(reader: Reader, column: str | None) -> bool:
    """Whether a column's lists are `a|b`, so that `red shoe` on its own is one item."""
    if column not in reader.columns or not is_text(reader.columns[column]):
        return False
    sample = reader.sample(column)
    return 2 * sum("|" in value and not _BRACKETED.match(value) for value in sample) > len(sample)


def as_lists(array: pa.Array, bars: bool = False) -> pa.Array:
    """A list column as it is; text such as `['a', 'b']`, `{a,b}`, `a|b` or `1 2` as lists."""
    array = plain(array)
    if is_list(array.type):
        return array
    text = pc.ascii_trim_whitespace(array.cast(pa.string()))
    absent = pc.equal(text, "")
    if _holds(text, "("):  # numpy prints its numbers as np.int64(4)
        text = pc.replace_substring_regex(text, r"np\.\w+\(([^)]*)\)", "\\1")
    barred = None
    if bars or _holds(text, "|"):
        barred = pc.match_substring_regex(text, r"^[^\[({]" if bars else r"^[^\[({].*\|")
    text = pc.ascii_trim_whitespace(pc.ascii_rtrim(pc.ascii_ltrim(text, "[({"), ",])}"))
    lists, has_comma = _split(text, ","), pc.match_substring(text, ",")
    if not pc.all(has_comma).as_py():
        lists = pc.if_else(has_comma, lists, pc.ascii_split_whitespace(text))
    if _holds(text, "'") or _holds(text, '"'):
        marked = pc.replace_substring_regex(text, _ITEM, "\x1f\\1\\2\\3")
        if _holds(text, "\\"):
            marked = pc.replace_substring_regex(marked, r"""\\(['"\\])""", "\\1")
        quoted = pc.split_pattern(pc.utf8_slice_codeunits(marked, 1), "\x1f")
        lists = pc.if_else(pc.match_substring_regex(text, _OPENING_QUOTE), quoted, lists)
    if barred is not None:
        lists = pc.if_else(barred, _split(text, "|"), lists)
    if pc.any(blank := pc.equal(text, "")).as_py():
        lists = pc.if_else(absent, None, pc.if_else(blank, pa.scalar([], lists.type), lists))
    return lists


def _holds(text: pa.Array, character: str) -> bool:
    return bool((text_layout(text)[1] == ord(character)).any())


def _split(text: pa.Array, separator: str) -> pa.Array:
    lists = pc.split_pattern(text, separator)
    return pa.ListArray.from_arrays(lists.offsets, pc.ascii_trim_whitespace(lists.values))


def lengths_of(lists: pa.Array) -> Array:
    lengths: Array = pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
    return lengths


class Items:
    """The items of parallel lists. An empty list leaves one blank item, so that its row counts."""

    def __init__(self, outer: Cells, names: Iterable[str], bars: bool = False) -> None:
        columns = {name: plain(outer.columns[name]) for name in names}
        lists = {
            n: as_lists(c, bars) for n, c in columns.items() if is_list(c.type) or is_text(c.type)
        }
        if not lists:
            raise not_a_list(outer, next(iter(columns)))
        leader, lengths = next(iter(lists)), np.zeros(outer.count, np.int64)
        for column in reversed(lists.values()):  # the first list that a row has sets its length
            lengths = np.where(column.is_valid(), lengths_of(column), lengths)
        too_long = lengths > MAX_IMPRESSION_ROWS
        outer.reject(
            "list", leader, too_long, f"has over {MAX_IMPRESSION_ROWS:,} items, the limit."
        )
        self.starts = ragged.starts_of(np.maximum(lengths, 1))
        self.parents = ragged.group_index(self.starts)
        self.order = np.arange(len(self.parents)) - self.starts.take(self.parents)
        self.blank = (lengths == 0).take(self.parents) if not lengths.all() else None
        items = {n: c.take(self.parents) for n, c in columns.items() if n not in lists}
        for name, column in lists.items():
            own = lengths_of(column)
            items[name] = column.flatten()
            if self.blank is not None or (own != lengths).any():
                differs = (own != lengths) & np.asarray(column.is_valid())
                outer.reject("list", name, differs, "is not as long as the other lists in its row.")
                sources = ragged.starts_of(own).take(self.parents) + self.order
                is_missing = self.order >= own.take(self.parents)
                items[name] = items[name].take(pa.array(sources, mask=is_missing))
        locate = partial(_locate_item, outer, self.parents, self.order)
        self.cells = Cells(outer.reader, items, len(self.parents), locate)
        if outer.ignored is not None:
            self.cells.ignore(outer.ignored.take(self.parents))


def not_a_list(cells: Cells, column: str) -> RanklensError:
    return RanklensError(
        f"{cells.reader.source.name}: column {quote(column)} holds one value for a whole list, "
        "where one for each document is needed."
    )


def _locate_item(outer: Cells, parents: Array, order: Array, item: int) -> str:
    return f"{outer.locate(int(parents[item]))}, item {order[item] + 1}"


def split_off_labels(cells: Cells, column: str) -> pa.Array:
    """Items such as `N17-1`: leaves their ids in the column, and returns their labels."""
    items = plain(cells.single(column)).cast(pa.string())
    parts = pc.extract_regex(items, r"^(?P<id>.*[^-:])[-:](?P<label>-?[^-:]+)$")
    unlabelled = np.asarray(parts.is_null()) & np.asarray(pc.not_equal(items, "").fill_null(False))
    problem = "is not ID-LABEL, as items must be where one column is both doc and reward."
    cells.reject("list", column, unlabelled, problem)
    ids, labels = parts.flatten()
    cells.columns = {**cells.columns, column: ids}
    return labels
