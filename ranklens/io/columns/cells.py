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
from ranklens.io.columns import times, values
from ranklens.io.formats.base import Reader
from ranklens.options import MAX_POSITION

UNSHOWN = 1 << 20
"""The position of a row that was not shown. It sorts after every real one."""

FAULTS = ("", "id", "position", "reward", "propensity", "candidate", "time", "list", "filter")

# How exports spell null. A query or a label may be any word, and a user is none of them.
_NULL = (b"\\N",)
_NULL_IDS = (*_NULL, b"NULL", b"null")
_NULL_USERS = (*_NULL_IDS, b"Null", b"None", b"none", b"NA", b"N/A", b"<NA>", b"NaN", b"nan")
_EXACT = 2.0**53  # whole numbers from here on lose digits as floats


class NeedsDigits(Exception):
    """Scores that a text format parsed as floats may have lost digits, so are needed as text."""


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
    if ids.type != pa.binary():
        return ids
    if not next(filter(None, (value.as_py() for value in ids)), b"").endswith(b".0"):
        return ids
    floats = pc.all(pc.match_substring_regex(ids, r"^(\d{1,15}\.0)?$")).as_py()
    return pc.binary_slice(ids, 0, -2) if floats else ids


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
        self.ignored: Array | None = None  # rows that will be dropped, whatever they hold
        self._first: tuple[int, str, object, str] | None = None

    def ignore(self, rows: Array) -> None:
        if rows.any():
            self.ignored = rows if self.ignored is None else self.ignored | rows

    def apart(self) -> "Cells":
        """The same values, with a record of faults of its own."""
        other = Cells(self.reader, self.columns, self.count, self.locate)
        other.ignored = self.ignored
        return other

    def reject(self, fault: str, column: str, bad: Array | None, problem: str) -> bool:
        """Note the bad rows, if any. `problem` follows the value in the message."""
        if bad is not None and self.ignored is not None:
            bad = bad & ~self.ignored
        if bad is None or not bad.any():
            return False
        if self.faults is None:
            self.faults = np.zeros(self.count, np.uint8)
        self.faults[bad & (self.faults == 0)] = FAULTS.index(fault)
        row = int(bad.argmax())
        if self._first is None or row < self._first[0]:
            self._first = row, column, self.columns[column][row].as_py(), problem
        return True

    def raise_first(self, advice: str = "") -> None:
        if self._first is None:
            return
        row, column, value, problem = self._first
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

    def lost_digits(self, column: str, scores: Array, as_text: bool) -> Array | None:
        """What tells apart whole scores that are too large to differ as floats."""
        array = self.columns[column]
        floating = pa.types.is_floating(array.type)
        if floating and (as_text or not (self.reader.separator or self.reader.omits_nulls)):
            return None
        if not max(np.fmax.reduce(scores), -np.fmin.reduce(scores)) >= _EXACT:
            return None
        if not ((np.abs(scores) >= _EXACT) & (np.abs(scores) < 2.0**64)).any():
            return None
        if floating:
            raise NeedsDigits
        return values.lost_digits(array, scores)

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
                "is below 1, the top. If 0 stands for no place, leave it empty. If every list "
                f"starts at 0, add --zero-based {column}.": (numbers == 0) & (not zero_based),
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
        numbers, _, unreadable = self.numbers(column, "reward", advice)
        if unreadable is not None:  # like other bad rewards, these count as rewarded
            numbers = np.where(unreadable, 1, numbers)
        if len(numbers) and not (numbers.min() >= 0 and float(numbers.max()) < 1e100):
            numbers = np.where(np.isnan(numbers), 0, numbers)  # as a left join leaves them
            bad = (numbers < 0) | (numbers.astype(np.float64) >= 1e100)
            self.reject("reward", column, bad, "is not a reward: a finite number of 0 or more.")
            return np.where(bad, 1, numbers)
        return numbers

    def labels(self, column: str) -> tuple[list[str], Array]:
        """The distinct labels in lower case, and each row's index among them."""
        labels, rows = distinct(self.spelled(column))
        return [values.id_text(label).strip().lower() for label in labels.to_pylist()], rows

    def has_label(self, column: str, label: str) -> Array:
        labels, rows = self.labels(column)
        return np.array([own == label for own in labels], np.int8).take(rows)

    def _priced(self, column: str, prices: Mapping[str, float]) -> Array:
        labels, rows = self.labels(column)
        worth = np.array([prices.get(label, -1.0 if label else 0.0) for label in labels]).take(rows)
        problem = "has no price. Give it one in --rewards, which is 0 if it is no reward."
        self.reject("reward", column, worth < 0, problem)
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

    def spelled(self, column: str, nulls: tuple[bytes, ...] = _NULL) -> pa.Array:
        """A column's values as the file spells them, in the form of ids."""
        ids = values.parse_ids(self.single(column))
        return values.without_markers(ids, nulls) if self.reader.separator else ids

    def texts(self, column: str) -> pa.Array:
        """Labels, spelled the same in every format."""
        return values.plain_labels(self.spelled(column))

    def ids(self, column: str, role: str, needed: Array | bool = False) -> pa.Array:
        array = self.single(column)
        ids = self.spelled(column, _NULL if role == "query" else _NULL_IDS)
        if role == "user":
            ids = values.without_markers(ids, _NULL_USERS)
        if self.reader.separator:
            ids = _without_point_zero(ids)
        if pa.types.is_floating(array.type):
            exact = 2.0 ** (24 if array.type == pa.float32() else 53)
            rounded = np.asarray(pc.greater(pc.abs(array), exact).fill_null(False))
            self.reject("id", column, rounded, "has lost digits as a float. Store ids as text.")
        self.require(column, ids, needed)
        return ids

    def require(self, column: str, ids: pa.Array, needed: Array | bool, advice: str = "") -> None:
        if needed is not False and (empty := values.empty_ids(ids)) is not None:
            self.reject("id", column, empty & needed, f"is not an id.{advice}")

    def compound_ids(self, columns: tuple[str, ...], role: str, needed: bool) -> pa.Array:
        parts = [self.ids(column, role, needed) for column in columns]
        if len(parts) == 1:
            return parts[0]
        return pc.binary_join_element_wise(*map(as_text, parts), pa.scalar(b"\x1f"))

    def times(self, column: str, needed: bool = True) -> values.Parsed:
        parsed = times.parse_times(self.single(column))
        problem = (
            "is not a time: use ISO 8601, as in 2026-01-31T12:00:00Z, or the seconds, ms, µs or ns "
            "since 1970."
        )
        self.reject("time", column, parsed.unreadable, problem)
        self.reject("time", column, parsed.empty if needed else None, problem)
        return parsed
