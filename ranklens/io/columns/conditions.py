"""`--where`: conditions that keep or drop whole impressions.

A row is first placed below, at or above the condition's value. Whether its impression passes is
decided later, when all of its rows are together.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays import Array
from ranklens.arrays.rows import as_text
from ranklens.errors import RanklensError, quote
from ranklens.io.columns import times, values
from ranklens.io.columns.cells import Cells
from ranklens.io.columns.roles import Columns
from ranklens.io.formats.base import is_text

BELOW, EQUAL, ABOVE, EMPTY = range(4)
_PASSING = {
    "=": (EQUAL,),
    "!=": (BELOW, ABOVE, EMPTY),
    "<": (BELOW,),
    "<=": (BELOW, EQUAL),
    ">": (ABOVE,),
    ">=": (EQUAL, ABOVE),
}
_CONDITION = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|!=|==|=|<|>)(?![<>=])\s*(.*?)\s*", re.DOTALL)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_LOOSE_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d")
_NUMBER = re.compile(r"(?i)[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|true|false")


@dataclass(frozen=True)
class Condition:
    column: str
    operator: str
    value: str

    @staticmethod
    def parse(text: str) -> "Condition":
        match = _CONDITION.fullmatch(text)
        if not match:
            raise RanklensError(
                f"--where {quote(text)} is not 'COLUMN OP VALUE' with one of =, !=, <, <=, >, >=. "
                "Put it in quotes, so that the shell leaves < and > alone."
            )
        column, operator, value = match.groups()
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1]
        elif re.search(r"(?i)\s(and|or)\s.*[<>=]", value):
            raise RanklensError(f"--where {quote(text)}: give one condition to each --where.")
        return Condition(column, "=" if operator == "==" else operator, value)

    def __str__(self) -> str:
        return f"{self.column}{self.operator}{self.value}"

    @property
    def moment(self) -> int | None:
        return times.parse_time(self.value) if _DAY.match(self.value) else None

    @property
    def _orders(self) -> bool:
        return self.operator not in ("=", "!=")

    def passes(self, sides: Array) -> Array:
        passing = np.zeros(4, bool)
        passing[list(_PASSING[self.operator])] = True
        if not self.value and not self._orders:
            passing[EMPTY] = self.operator == "="
        return passing.take(sides)

    def sides(self, cells: Cells, column: str, is_id: bool, is_time: bool) -> Array:
        """On which side of the value each row lies."""
        array = cells.single(column)
        if (moment := self.moment) is not None and not is_id:
            found = cells.times(column, needed=False)
            last = moment + (times.MICROS_PER_DAY - 1 if _DAY.fullmatch(self.value) else 0)
            return _sides(found.values < moment, found.values > last, found.empty)
        textual = is_text(getattr(array.type, "value_type", array.type))
        long_id = self.value.lstrip("-").isdecimal() and len(self.value) > 15
        if _NUMBER.fullmatch(self.value) and (self._orders or not (is_id or textual or long_id)):
            return self._number_sides(cells, column, is_time)
        if self._orders and (not textual or _LOOSE_DATE.match(self.value)):
            raise RanklensError(
                f"--where {self}: {quote(self.value)} is neither a number nor an ISO time such as "
                "2026-01-31."
            )
        ids, value = as_text(cells.spelled(column)), self.value.encode(errors="surrogateescape")
        if self._orders:
            return _sides(pc.less(ids, value), pc.greater(ids, value), values.empty_ids(ids))
        spellings = pa.array([value] if is_id else self._spellings(value))
        return _sides(pc.invert(pc.is_in(ids, spellings)), False, values.empty_ids(ids))

    @staticmethod
    def _spellings(value: bytes) -> list[bytes]:
        """As a label, 1.10 is not 1.1. But writers spell 1 and true variously."""
        for digit, word in ((b"1", b"true"), (b"0", b"false")):
            if value.lower() in (digit, digit + b".0", word):
                return [digit, digit + b".0", word, word.title(), word.upper()]
        whole = value.removesuffix(b".0")
        return [whole, whole + b".0"] if whole.isdigit() else [value]

    def _number_sides(self, cells: Cells, column: str, is_time: bool) -> Array:
        value = float(values.parse_numbers(pa.array([self.value])).values[0])
        numbers, empty, _ = cells.numbers(column, "filter", f" --where {self} needs one.")
        filled = numbers if empty is None else numbers[~empty]
        unit, own_unit = times.unit_of(filled), times.unit_of(np.array([value]))
        if unit and unit != own_unit and (own_unit or (is_time and value)):
            raise RanklensError(
                f"--where {quote(self)} is in another unit than the times of column "
                f"{quote(column)}, which are {unit}, such as {filled[0]:.0f}."
                + ("" if unit == times.DIGITS else " Write an ISO time, such as 2026-01-31.")
            )
        sides = _sides(numbers < value, numbers > value, empty)
        if numbers.dtype.kind == "f":
            sides[np.isnan(numbers)] = EMPTY
        return sides


class Filter(NamedTuple):
    """A condition, with its column in one file."""

    condition: Condition
    column: str
    on_id: bool
    on_time: bool
    on_record: bool  # the column tells kinds of record apart, so single rows are dropped

    @property
    def key(self) -> str:
        """The name of its sides among the columns of rows."""
        return f"where:{self.condition}"

    def sides(self, cells: Cells) -> Array:
        """Each row's side. A row that fails will not be used, so it is not checked any further."""
        sides = self.condition.sides(cells, self.column, self.on_id, self.on_time)
        if not self.on_time:  # there, a row is kept if its impression began in time
            cells.ignore(~self.condition.passes(sides))
        return sides


def find_filters(conditions: Iterable[Condition], columns: Columns) -> tuple[Filter, ...]:
    """In the order in which they apply: kinds of record first, and times last."""
    ids = {*columns.role("impression"), *map(columns.if_clear, ("query", "doc", "user"))}
    time, record, reward = map(columns.if_clear, ("time", "record", "reward"))
    filters = []
    for condition in conditions:
        column = columns.named(condition.column, "--where")
        on_time = condition.moment is not None or column == time
        on_record = column == record and column != reward
        filters.append(Filter(condition, column, column in ids, on_time, on_record))
    return tuple(sorted(filters, key=lambda where: (where.on_time, not where.on_record)))


def _sides(below: Any, above: Any, empty: Array | None) -> Array:
    sides: Array = EQUAL + np.asarray(above).view(np.int8) - np.asarray(below).view(np.int8)
    if empty is not None:
        sides[empty] = EMPTY
    return sides
