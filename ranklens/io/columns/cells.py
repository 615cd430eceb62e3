"""A chunk's values, checked.

`Cells` parses a column for its role and notes the values that break the role's rules. The first is
then named by file, row and column, or under `--skip-bad` all are marked.
"""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays import Array
from ranklens.arrays.rows import as_text, distinct
from ranklens.errors import RanklensError, quote
from ranklens.io.columns import values
from ranklens.io.formats.base import Reader
from ranklens.options import MAX_POSITION

UNSHOWN = 1 << 20
"""The position of a row that was not shown. It sorts after every real one."""

FAULTS = ("", "id", "position", "reward", "propensity", "candidate", "time", "list", "filter")


def parse_prices(text: str | None) -> dict[str, float] | None:
    """The value of `--rewards`."""
    if text is None:
        return None
    prices = {}
    for item in text.split(","):
        label, _, price = item.rpartition("=")
        try:
            value = float(price)
        except ValueError:
            value = -1
        if not label.strip() or not 0 <= value < 1e100:
            raise RanklensError(
                f"--rewards: {quote(item)} is not LABEL=NUMBER with a number of 0 or more, "
                "as in view=0,click=1,buy=10."
            )
        prices[label.strip().lower()] = value
    return prices


def _without_point_zero(ids: pa.Array) -> pa.Array:
    """pandas writes a column of whole numbers as 4.0, 5.0 once it has an empty cell."""
    if not str(next(filter(None, (value.as_py() for value in ids)), "")).endswith(".0"):
        return ids
    floats = pc.all(pc.match_substring_regex(ids, r"^(\d{1,15}\.0)?$")).as_py()
    return pc.utf8_slice_codeunits(ids, 0, -2) if floats else ids


class Cells:
    def __init__(
        self,
        reader: Reader,
        columns: Mapping[str, pa.Array],
        count: int,
        locate: Callable[[int], str],
    ) -> None:
        self.reader = reader
        self.columns = columns
        self.count = count
        self.locate = locate
        self.faults: Array | None = None  # an index into FAULTS per row
        self._first: tuple[int, str, str] | None = None

    def reject(self, fault: str, column: str, bad: Array | None, problem: str) -> bool:
        """Note the bad rows, if any. `problem` follows the value in the message."""
        if bad is None or not bad.any():
            return False
        if self.faults is None:
            self.faults = np.zeros(self.count, np.uint8)
        self.faults[bad & (self.faults == 0)] = FAULTS.index(fault)
        row = int(bad.argmax())
        if self._first is None or row < self._first[0]:
            self._first = row, column, problem
        return True

    def raise_first(self, advice: str = "") -> None:
        if self._first is None:
            return
        row, column, problem = self._first
        value = self.columns[column][row].as_py()
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        shown = "an empty value" if value in (None, "") else quote(value)
        raise RanklensError(
            f"{self.reader.source.name}, {self.locate(row)}, column {quote(column)}: "
            f"{shown} {problem}{advice}"
        )

    def numbers(self, column: str, fault: str, advice: str = "") -> values.Parsed:
        parsed = values.parse_numbers(self.columns[column], self.reader.decimal_comma)
        problem = f"is not a number, or has a thousands separator.{advice}"
        self.reject(fault, column, parsed.unreadable, problem)
        return parsed

    def scores(self, column: str) -> Array:
        """Floats, with NaN where empty."""
        numbers, empty, _ = self.numbers(column, "candidate")
        numbers = numbers if numbers.dtype.kind == "f" else numbers.astype(np.float64)
        return numbers if empty is None else np.where(empty, np.nan, numbers)

    def places(self, column: str, fault: str, zero_based: bool) -> Array:
        """Whole numbers from 1, with UNSHOWN where empty."""
        numbers, empty, _ = self.numbers(column, fault)
        if numbers.dtype.kind == "f" and fault == "candidate":
            empty = np.isnan(numbers) if empty is None else empty | np.isnan(numbers)
        if empty is not None:
            numbers = np.where(empty, 1, numbers)
        lowest = 0 if zero_based else 1
        highest = MAX_POSITION - 1 + lowest
        if len(numbers) and not (
            lowest <= numbers.min()
            and float(numbers.max()) <= highest
            and (numbers.dtype.kind != "f" or (numbers == np.floor(numbers)).all())
        ):
            numbers = numbers.astype(np.float64)
            advice = " Tied rows need the same whole rank." if fault == "candidate" else ""
            checks = {
                f"is not a whole number.{advice}": numbers != np.floor(numbers),
                f"is below 1, the top. If the column starts at 0, add --zero-based {column}.": (
                    (numbers == 0) & (not zero_based)
                ),
                "is negative. Leave it empty for a row that has no place.": numbers < 0,
                f"is past the limit of {MAX_POSITION:,}.": numbers > highest,
            }
            for problem, bad in checks.items():
                self.reject(fault, column, bad, problem)
                numbers = np.where(bad, 1, numbers)
        places = numbers.astype(np.int32, copy=False)
        places = places + 1 if zero_based else places
        return places if empty is None else np.where(empty, np.int32(UNSHOWN), places)

    def rewards(self, column: str, prices: Mapping[str, float] | None) -> Array:
        if prices is not None:
            return self._priced(column, prices)
        advice = " Labels need prices, as in --rewards view=0,click=1,buy=10."
        numbers = self.numbers(column, "reward", advice).values
        if len(numbers) and not (numbers.min() >= 0 and float(numbers.max()) < 1e100):
            bad = ~((numbers >= 0) & (numbers.astype(np.float64) < 1e100))
            self.reject("reward", column, bad, "is not a reward: a finite number of 0 or more.")
            return np.where(bad, 1, numbers)
        return numbers

    def labels(self, column: str) -> tuple[list[str], Array]:
        """The distinct labels in lower case, and each row's index among them."""
        labels, rows = distinct(self.texts(column))
        return [values.id_text(label).strip().lower() for label in labels.to_pylist()], rows

    def _priced(self, column: str, prices: Mapping[str, float]) -> Array:
        labels, rows = self.labels(column)
        worth = np.array([prices.get(label, -1.0 if label else 0.0) for label in labels]).take(rows)
        self.reject("reward", column, worth < 0, "has no price. Add it to --rewards, as LABEL=0.")
        return np.asarray(np.abs(worth))

    def chances(self, column: str, needed: Array | bool, may_be_zero: bool = False) -> Array:
        numbers, empty, _ = self.numbers(column, "propensity")
        numbers = numbers.astype(np.float64, copy=False)
        good = (numbers >= (0 if may_be_zero else 1e-100)) & (numbers <= 1)
        if empty is not None:
            good &= ~empty
        bounds = "[0, 1]" if may_be_zero else "(0, 1]"
        self.reject("propensity", column, ~good & needed, f"is not a probability in {bounds}.")
        return numbers if good.all() else np.where(good, numbers, 1.0)

    def single(self, column: str) -> pa.Array:
        array = self.columns[column]
        if pa.types.is_nested(array.type):
            raise RanklensError(
                f"{self.reader.source.name}: column {quote(column)} holds lists, where one value "
                "is needed."
            )
        return array

    def texts(self, column: str) -> pa.Array:
        """Labels, in the form of ids."""
        return values.parse_ids(self.single(column))

    def ids(self, column: str, needed: Array | bool = False) -> pa.Array:
        array = self.single(column)
        ids = values.parse_ids(_without_point_zero(array) if self.reader.separator else array)
        if pa.types.is_floating(array.type) and ids.type != pa.int64():
            exact = 2.0 ** (24 if array.type == pa.float32() else 53)
            rounded = np.asarray(pc.greater(pc.abs(array), exact).fill_null(False))
            self.reject("id", column, rounded, "has lost digits as a float. Store ids as text.")
        if needed is not False and (empty := values.empty_ids(ids)) is not None:
            self.reject("id", column, empty & needed, "is not an id.")
        return ids

    def compound_ids(self, columns: tuple[str, ...], needed: bool) -> pa.Array:
        parts = [self.ids(column, needed) for column in columns]
        if len(parts) == 1:
            return parts[0]
        return pc.binary_join_element_wise(*map(as_text, parts), pa.scalar(b"\x1f"))

    def times(self, column: str, needed: bool = True) -> values.Parsed:
        parsed = values.parse_times(self.single(column))
        problem = "is not a time: use ISO 8601, as in 2026-01-31T12:00:00Z, or time since 1970."
        self.reject("time", column, parsed.unreadable, problem)
        self.reject("time", column, parsed.empty if needed else None, problem)
        return parsed
