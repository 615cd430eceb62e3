"""Times, as microseconds since 1970, from whatever a warehouse wrote.

A number says nothing of its unit. The units lie a thousandfold apart, so one is taken only where it
gives a time from 1980 to 2100. Other numbers, such as a spreadsheet's days, are refused.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays import Array
from ranklens.arrays.rows import distinct
from ranklens.io.columns.values import Parsed, parse_numbers
from ranklens.io.formats.base import is_text, plain

MICROS_PER_MINUTE = 60_000_000
MICROS_PER_DAY = 86_400_000_000
NO_TIME = 1 << 62
"""The time of a row that has no readable one, where none is needed. It is later than all others."""

DIGITS = "the digits of a date"
_PER_SECOND = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
_EARLIEST, _LATEST = 315_532_800, 4_102_444_800  # in seconds
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# What follows the time of day: " -0800", " Z", "Z[UTC]", "+01:00[Europe/Paris]", " GMT".
_ZONES = ((r" ?(UTC|GMT)$", "Z"), (r"(:\d\d(?:\.\d+)?) ?(Z|[-+][\d:]+)(\[.*\])?$", r"\1\2"))
_NAMED_ZONE = re.compile(r"(.*\d)[ \[]([A-Za-z]+/[\w/+-]+)\]?")


def parse_time(text: str) -> int | None:
    """An ISO 8601 time. One without a zone is UTC."""
    text = text.strip()
    for spelling, usual in _ZONES:
        text = re.sub(spelling, usual, text)
    zone: tzinfo = UTC
    try:
        if named := _NAMED_ZONE.fullmatch(text):
            text, zone = named[1], ZoneInfo(named[2])
        moment = datetime.fromisoformat(text.replace("/", "-"))
    except (ValueError, KeyError, OSError):
        return None
    return (moment.replace(tzinfo=moment.tzinfo or zone) - _EPOCH) // timedelta(microseconds=1)


def time_text(micros: int) -> str:
    return str(np.datetime64(micros // 1_000_000, "s")) + "Z"


def parse_times(array: pa.Array) -> Parsed:
    """From timestamps, ISO text or epoch numbers in any unit."""
    array = plain(array)
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        unit = pa.timestamp("us", getattr(array.type, "tz", None))
        return parse_numbers(array.cast(unit, safe=False).view(pa.int64()))
    if not is_text(array.type):
        return _from_epoch(parse_numbers(array))
    array = array.cast(pa.string())
    if found := _from_iso(array):
        return found
    words, rows = distinct(array)
    for spelling, usual in _ZONES:
        words = pc.replace_substring_regex(words, spelling, usual)
    return (_from_iso(words) or _one_by_one(words)).take(rows)


def times_or_none(array: pa.Array) -> Array:
    """With NO_TIME for what is empty or unreadable."""
    micros, empty, unreadable = parse_times(array)
    for missing in (empty, unreadable):
        if missing is not None:
            micros = np.where(missing, NO_TIME, micros)
    return micros


def _from_iso(array: pa.Array) -> Parsed | None:
    for zone in ("UTC", None):
        with suppress(pa.ArrowInvalid):
            array[:64].cast(pa.timestamp("ns", zone))  # a cast that fails on every row is slow
            return parse_times(array.cast(pa.timestamp("ns", zone)))
    return None


def _one_by_one(words: pa.Array) -> Parsed:
    numbers = parse_numbers(words)
    times = _from_epoch(numbers)
    if times.unreadable is not None and numbers.unreadable is not None:
        others = np.flatnonzero(numbers.unreadable)
        for row, word in zip(others, words.take(others).to_pylist(), strict=True):
            if (moment := parse_time(word)) is not None:
                times.values[row], times.unreadable[row] = moment, False
    return times


def unit_of(numbers: Array) -> str | None:
    """The unit in which all of the numbers are likely times, if there is one."""
    if not len(numbers):
        return None
    low, high = float(numbers.min()), float(numbers.max())
    for digits in (0, 2, 4, 6):  # 20260131, and the same with hours, minutes and seconds
        if 1990e4 * 10**digits <= low and high < 2100e4 * 10**digits:
            month, day = np.divmod(numbers // 10**digits % 10_000, 100)
            if ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
                return DIGITS
    for unit, scale in _PER_SECOND.items():
        if _EARLIEST * scale <= low and high <= _LATEST * scale:
            return unit
    return None


def _from_epoch(numbers: Parsed) -> Parsed:
    values, unit = numbers.values, unit_of(numbers.values)
    if unit in _PER_SECOND:
        return Parsed(_in_micros(values, _PER_SECOND[unit]))
    micros = np.zeros(len(values), np.int64)
    if unit != DIGITS:  # the units are mixed, or some values are no times
        for scale in _PER_SECOND.values():
            inside = (values >= float(_EARLIEST * scale)) & (values <= float(_LATEST * scale))
            micros[inside] = _in_micros(values[inside], scale)
    unreadable = micros == 0
    if numbers.empty is not None:
        unreadable &= ~numbers.empty
    return Parsed(micros, numbers.empty, unreadable)


def _in_micros(values: Array, per_second: int) -> Array:
    micros: Array = np.rint(values.astype(np.float64) * (1e6 / per_second)).astype(np.int64)
    return micros
