"""`--where`: conditions that keep or drop whole impressions.

A row is first placed below, at or above the condition's value. Whether its impression passes is
decided later, when all of its rows are together.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays import Array
from ranklens.arrays.rows import as_text
from ranklens.errors import RanklensError, quote
from ranklens.io.columns import values
from ranklens.io.columns.cells import Cells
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
        return values.parse_time(self.value) if _DAY.match(self.value) else None

    @property
    def _orders(self) -> bool:
        return self.operator not in ("=", "!=")

    def passes(self, sides: Array) -> Array:
        passing = np.zeros(4, bool)
        passing[list(_PASSING[self.operator])] = True
        if not self.value and not self._orders:
            passing[EMPTY] = self.operator == "="
        return passing.take(sides)

    def sides(self, cells: Cells, column: str, is_id: bool) -> Array:
        """On which side of the value each row lies."""
        array = cells.single(column)
        if (moment := self.moment) is not None and not is_id:
            times = cells.times(column, needed=False)
            last = moment + (values.MICROS_PER_DAY - 1 if _DAY.fullmatch(self.value) else 0)
            return _sides(times.values < moment, times.values > last, times.empty)
        textual = is_text(getattr(array.type, "value_type", array.type))
        long_id = self.value.lstrip("-").isdecimal() and len(self.value) > 15
        if _NUMBER.fullmatch(self.value) and (self._orders or not (is_id or textual or long_id)):
            return self._number_sides(cells, column)
        if self._orders and (not textual or _LOOSE_DATE.match(self.value)):
            raise RanklensError(
                f"--where {self}: {quote(self.value)} is neither a number nor an ISO time such as "
                "2026-01-31."
            )
        ids, value = as_text(cells.texts(column)), self.value.encode(errors="surrogateescape")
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

    def _number_sides(self, cells: Cells, column: str) -> Array:
        value = float(values.parse_numbers(pa.array([self.value])).values[0])
        numbers, empty, _ = cells.numbers(column, "filter", f" --where {self} needs one.")
        sides = _sides(numbers < value, numbers > value, empty)
        if numbers.dtype.kind == "f":
            sides[np.isnan(numbers)] = EMPTY
        return sides


def _sides(below: Any, above: Any, empty: Array | None) -> Array:
    sides: Array = EQUAL + np.asarray(above).view(np.int8) - np.asarray(below).view(np.int8)
    if empty is not None:
        sides[empty] = EMPTY
    return sides
