"""Arrow columns of any type as numbers, ids and labels.

The same log arrives typed from Parquet and as text from CSV, and must read the same. The parsers
here raise nothing: they mark what they cannot read, and `cells.py` words the error.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays import Array
from ranklens.arrays.keys import text_layout
from ranklens.arrays.rows import decoded, distinct
from ranklens.io.formats.base import is_text, plain

_EMPTY_WORDS = ("", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n")
_TRUTH = {"1": ("true", "t", "yes", "y"), "0": ("false", "f", "no", "n")}
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[,.]\d{3}$"
_BOOLEANS = (("^(True|TRUE)$", "true"), ("^(False|FALSE)$", "false"))
_LONG_WHOLE = r"^-?(\d{16,19}|1[0-7]\d{18}|18[0-3]\d{17}|184[0-3]\d{16})$"  # within 64 bits


class Parsed(NamedTuple):
    values: Array  # 0 where empty or unreadable
    empty: Array | None = None
    unreadable: Array | None = None

    def take(self, rows: Array) -> "Parsed":
        values, empty, unreadable = self
        return Parsed(values.take(rows), _take(empty, rows), _take(unreadable, rows))


def _take(mask: Array | None, rows: Array) -> Array | None:
    return mask.take(rows) if mask is not None and mask.any() else None


def _filled(array: pa.Array) -> Parsed:
    if not array.null_count:
        return Parsed(array.to_numpy())
    return Parsed(array.fill_null(0).to_numpy(), np.asarray(array.is_null()))


def _none_readable(array: pa.Array) -> Parsed:
    return Parsed(np.zeros(len(array), np.int64), None, np.ones(len(array), bool))


def parse_numbers(array: pa.Array, decimal_comma: bool = False) -> Parsed:
    array = plain(array)
    kind = array.type
    if pa.types.is_boolean(kind):
        return _filled(array.cast(pa.int8()))
    if pa.types.is_decimal(kind) or kind == pa.float16():
        return _filled(array.cast(pa.float64()))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return _filled(array)
    if not is_text(kind):
        return _none_readable(array)
    array = array.cast(pa.string())
    with suppress(pa.ArrowInvalid):
        array[:64].cast(pa.float64())  # a cast that fails on every row is slow
        if not (decimal_comma and pc.any(pc.match_substring(array, ".")).as_py()):
            return _filled(array.cast(pa.float64()))
    words, rows = distinct(array)
    return _numbers_from_words(words, decimal_comma).take(rows)


def _numbers_from_words(words: pa.Array, decimal_comma: bool) -> Parsed:
    words = pc.ascii_lower(pc.utf8_trim_whitespace(words.fill_null("")))
    empty = np.asarray(pc.is_in(words, pa.array(_EMPTY_WORDS)))
    for digit, spellings in _TRUTH.items():
        words = pc.if_else(pc.is_in(words, pa.array(spellings)), digit, words)
    # 1,234 could be a thousand, unless the file or a value such as 0,5 shows that commas are
    # decimal. Then it is 1.234 that could be.
    thousands = pc.match_substring_regex(words, _THOUSANDS)
    if decimal_comma or pc.any(pc.and_not(pc.match_substring(words, ","), thousands)).as_py():
        words = pc.if_else(pc.and_(thousands, pc.match_substring(words, ".")), "?", words)
        words = pc.replace_substring(words, ",", ".")
    readable = pc.match_substring_regex(words, _NUMBER)
    values = pc.utf8_ltrim(pc.if_else(readable, words, "0"), "+").cast(pa.float64()).to_numpy()
    return Parsed(values, empty, ~np.asarray(readable) & ~empty)


def parse_ids(array: pa.Array) -> pa.Array:
    """Ids as int64 where they are whole numbers, else as bytes. An empty one is b""."""
    if _worth_keeping_coded(array):
        return pa.DictionaryArray.from_arrays(
            array.indices.cast(pa.int32()), parse_ids(array.dictionary)
        )
    array = plain(array)
    kind = array.type
    if kind == pa.int64() and not array.null_count:
        return array
    if pa.types.is_floating(kind):
        array = pc.if_else(pc.is_nan(array), None, array)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        with suppress(pa.ArrowInvalid):
            array = array.cast(pa.int64())
    if array.type == pa.int64() and not array.null_count:
        return array
    if array.type != pa.binary() and not pa.types.is_fixed_size_binary(kind):
        array = array.cast(pa.string())
    array = array.view(pa.binary()) if array.type == pa.string() else array.cast(pa.binary())
    return array.fill_null(b"") if array.null_count else array


def _worth_keeping_coded(array: pa.Array) -> bool:
    if not isinstance(array, pa.DictionaryArray) or array.null_count:
        return False
    words = array.dictionary
    return is_text(words.type) and not words.null_count and len(words) <= len(array)


def empty_ids(ids: pa.Array) -> Array | None:
    if isinstance(ids, pa.DictionaryArray):
        return None if empty_ids(ids.dictionary) is None else empty_ids(decoded(ids))
    if ids.type == pa.int64() or not len(ids):
        return None
    bounds = text_layout(ids)[0]
    empty: Array = bounds[1:] == bounds[:-1]
    return empty if empty.any() else None


def id_text(value: bytes | int) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def without_markers(ids: pa.Array, markers: tuple[bytes, ...]) -> pa.Array:
    """The ids, with the words that stand for null made empty."""
    words = ids.dictionary if isinstance(ids, pa.DictionaryArray) else ids
    if words.type != pa.binary() or not len(words):
        return ids
    bounds, data = text_layout(words)
    short = np.flatnonzero(bounds[1:] - bounds[:-1] <= max(map(len, markers)))
    initials = data.take(bounds.take(short), mode="clip") if len(data) else data
    if initials.max(initial=0) < min(markers)[0]:
        return ids  # any that are short enough begin with a digit
    if not pc.any(pc.is_in(words.take(short), pa.array(markers))).as_py():
        return ids
    ids = decoded(ids)
    return pc.if_else(pc.is_in(ids, pa.array(markers)), b"", ids)


def plain_labels(labels: pa.Array) -> pa.Array:
    """Labels as typed formats spell them: `True` as `true`, and `2.0` as `2`."""
    if labels.type == pa.int64():
        return labels
    words, rows = distinct(labels)
    for spelling, usual in ((r"^(-?\d+)\.0$", r"\1"), *_BOOLEANS):
        words = pc.replace_substring_regex(words, spelling, usual)
    words, merged = distinct(words)
    return pa.DictionaryArray.from_arrays(merged.take(rows), words)


def lost_digits(array: pa.Array, floats: Array) -> Array:
    """What each whole number lost when it became that float."""
    text = plain(array).cast(pa.string())
    whole = np.asarray(pc.match_substring_regex(text, _LONG_WHOLE).fill_null(False))
    exact = pc.ascii_ltrim(pc.if_else(whole, text, "0"), "-").cast(pa.uint64()).to_numpy()
    rounded = np.abs(np.where(whole, floats, 0)).astype(np.uint64)
    lost = (exact - rounded).view(np.int64).astype(np.int32)
    return np.asarray(np.where(floats < 0, -lost, lost))
