"""Ids as 64-bit keys. Saved summaries depend on these functions, so they must never change."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_STIR = np.uint64(0xBF58476D1CE4E5B9)
_BLOCK = 32  # bytes of each id hashed per step
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
EMPTY_KEY = _GOLDEN


def mix(keys: Array) -> Array:
    """Spread keys evenly over 64 bits, one to one."""
    mixed: Array = keys * _GOLDEN
    mixed ^= mixed >> np.uint64(32)
    mixed *= _STIR
    mixed ^= mixed >> np.uint64(29)
    return mixed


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
    if not len(ids):
        return np.zeros(0, np.uint64)
    bounds, data = text_layout(ids)
    padded = np.zeros(bounds[-1] - bounds[0] + _BLOCK, np.uint8)
    padded[:-_BLOCK] = data[bounds[0] : bounds[-1]]
    firsts = np.subtract(bounds[:-1], bounds[0], dtype=np.int64)
    lengths = np.subtract(bounds[1:], bounds[:-1], dtype=np.int64)
    rows, numbers = _whole_numbers(ids, padded, firsts, lengths)
    if len(rows) == len(ids):
        return numbers
    keys = _hash_text(padded, firsts, lengths)
    keys[rows] = numbers
    return keys


def _whole_numbers(
    ids: pa.Array, data: Array, firsts: Array, lengths: Array
) -> tuple[Array, Array]:
    """The ids that are an int64 in its shortest spelling, and their values."""
    none = np.zeros(0, np.int64), np.zeros(0, np.uint64)
    if lengths.min() > 20 or (lead := data.take(firsts)).min() > ord("9"):
        return none
    negative = lead == ord("-")
    signed = negative.any()
    if signed:
        lead = data.take(firsts + negative)
    opens = ((lead > ord("0")) & (lead <= ord("9"))) | ((lead == ord("0")) & (lengths == 1))
    digits = pc.ascii_ltrim(ids.view(pa.string()), "-") if signed else ids.view(pa.string())
    whole = opens & (lengths - negative <= 19) & np.asarray(pc.ascii_is_decimal(digits))
    rows = np.flatnonzero(whole)
    numbers = (digits if whole.all() else digits.take(rows)).cast(pa.uint64()).to_numpy()
    if signed or numbers.max(initial=0) >= 2**63:
        fits = numbers < np.uint64(2**63) + negative[rows]
        return rows[fits], np.where(negative[rows], -numbers, numbers)[fits]
    return rows, numbers


def _hash_text(data: Array, firsts: Array, lengths: Array) -> Array:
    """Sum a stirred term per 8-byte word. Words past an id's end are 0 and add nothing."""
    keys: Array = (lengths + 1).view(np.uint64) * _GOLDEN
    rows: Array | slice = slice(None)
    word_number = 0
    while len(lengths):
        shortest, longest = int(lengths.min()), int(lengths.max())
        width = min(_BLOCK, max(8, -(-longest // 8) * 8))
        windows = np.ndarray(len(data) - width + 1, f"V{width}", data, strides=(1,))
        words = windows[firsts].view("<u8").reshape(len(firsts), -1)
        for column in range(width // 8):
            word = words[:, column]
            if shortest < 8 * (column + 1):
                word = word & _LOW_BYTES.take(lengths - 8 * column, mode="clip")
            word_number += 1
            word = word * np.uint64(int(_STIR) * (2 * word_number + 1) % 2**64)
            word ^= word >> np.uint64(32)
            word *= _GOLDEN
            word ^= word >> np.uint64(29)
            keys[rows] += word
        if longest <= width:
            break
        longer = np.flatnonzero(lengths > width)
        rows = longer if isinstance(rows, slice) else rows[longer]
        firsts, lengths = firsts[longer] + width, lengths[longer] - width
    return keys
