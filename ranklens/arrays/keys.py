"""Ids as 64-bit keys, so that numpy can compare, join and partition text of any length.

Saved summaries depend on these functions, so their results must never change.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_STIR = np.uint64(0xBF58476D1CE4E5B9)
_FIRST_BYTES = 48  # of each id, hashed in the first step
_STEP = 1 << 15  # ids hashed at once, so that temporary arrays stay in the cache
EMPTY_KEY = _GOLDEN


def mix(keys: Array) -> Array:
    """Spread keys evenly over 64 bits, one to one."""
    mixed: Array = keys * _GOLDEN
    mixed ^= mixed >> np.uint64(32)
    mixed *= _STIR
    mixed ^= mixed >> np.uint64(29)
    return mixed


def spread(keys: Array) -> Array:
    """Carry each bit up into the top ones, one to one. It is `mix` for keys that are hashes."""
    return keys * _GOLDEN


def pair_keys(mixed_first: Array, second: Array) -> Array:
    """One well-spread key for two ids, of which the first went through `mix`."""
    keys: Array = second * _STIR
    keys += mixed_first
    return keys


def text_layout(ids: pa.Array) -> tuple[Array, Array]:
    """The offsets and the bytes of a string or binary array, without a copy."""
    _, offsets, data = ids.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(ids) + 1, ids.offset * 4)
    return bounds, np.frombuffer(data or b"", np.uint8)


def id_keys(ids: pa.Array) -> Array:
    """Keys of a column of ids. The number 7 and the text "7" agree; "007" is another id."""
    if ids.type == pa.int64():
        keys: Array = ids.to_numpy().view(np.uint64)
        return keys
    if isinstance(ids, pa.DictionaryArray):
        return np.asarray(id_keys(ids.dictionary).take(ids.indices.to_numpy()))
    keys = np.empty(len(ids), np.uint64)
    for first in range(0, len(ids), _STEP):
        keys[first : first + _STEP] = _text_keys(ids[first : first + _STEP])
    return keys


def _text_keys(ids: pa.Array) -> Array:
    bounds = text_layout(ids)[0]
    lengths = bounds[1:] - bounds[:-1]
    rows, numbers = _whole_numbers(ids, lengths)
    if len(rows) == len(ids):
        return numbers
    keys = _hash_text(ids, lengths)
    keys[rows] = numbers
    return keys


def _whole_numbers(ids: pa.Array, lengths: Array) -> tuple[Array, Array]:
    """The ids that are an int64 in its shortest spelling, and their values."""
    none, (bounds, data) = (np.zeros(0, np.int64), np.zeros(0, np.uint64)), text_layout(ids)
    if not len(data) or lengths.min() > 20:
        return none
    if (lead := data.take(bounds[:-1], mode="clip")).min() > ord("9"):
        return none
    negative = lead == ord("-")
    signed = negative.any()
    if signed:
        lead = data.take(bounds[:-1] + negative, mode="clip")
    opens = ((lead > ord("0")) & (lead <= ord("9"))) | ((lead == ord("0")) & (lengths == 1))
    digits = pc.ascii_ltrim(ids.view(pa.string()), "-") if signed else ids.view(pa.string())
    whole = opens & (lengths - negative <= 19) & np.asarray(pc.ascii_is_decimal(digits))
    rows = np.flatnonzero(whole)
    numbers = (digits if whole.all() else digits.take(rows)).cast(pa.uint64()).to_numpy()
    if signed or numbers.max(initial=0) >= 2**63:
        fits = numbers < np.uint64(2**63) + negative[rows]
        return rows[fits], np.where(negative[rows], -numbers, numbers)[fits]
    return rows, numbers


def _hash_text(ids: pa.Array, lengths: Array) -> Array:
    """Sum a stirred term per 8-byte word. Words past an id's end are 0 and add nothing."""
    keys: Array = np.multiply(lengths + 1, _GOLDEN, dtype=np.uint64, casting="unsafe")
    rows: Array | slice = slice(None)
    done, longest = 0, int(lengths.max())
    while done < longest:  # in steps that double, so that a few long ids pad no short ones
        stop = min(max(_FIRST_BYTES, 2 * done), -(-longest // 8) * 8)
        part = ids if not done and longest <= stop else pc.binary_slice(ids, done, stop)
        for number, column in enumerate(_words(part, stop - done).T, done // 8 + 1):
            word = column * np.uint64(int(_STIR) * (2 * number + 1) % 2**64)
            word ^= word >> np.uint64(32)
            word *= _GOLDEN
            word ^= word >> np.uint64(29)
            keys[rows] += word
        if (done := stop) < longest:
            longer = np.flatnonzero(lengths > done)
            rows = longer if isinstance(rows, slice) else rows[longer]
            ids, lengths = ids.take(longer), lengths[longer]
    return keys


def _words(ids: pa.Array, width: int) -> Array:
    """A row of words for each id, which is filled up to `width` bytes with zeros."""
    bounds, data = text_layout(ids)
    if bounds[-1] - bounds[0] != width * len(ids):
        bounds, data = text_layout(pc.ascii_rpad(ids.view(pa.string()), width, "\0"))
    return data[bounds[0] : bounds[-1]].view("<u8").reshape(len(ids), -1)
