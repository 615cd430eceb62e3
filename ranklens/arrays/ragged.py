"""Rows in consecutive groups of any size, such as the rows of impressions.

The groups are described by `starts`: each group's first row, then the total.
"""

from collections.abc import Iterable

import numpy as np

from ranklens.arrays import Array

_MOST_COMPARED = 1 << 20  # rows at once


def starts_of(counts: Array) -> Array:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def true_rows(mask: Array) -> Array:
    """As `np.flatnonzero`, which is three times slower just below a density of a tenth."""
    count = np.count_nonzero(mask)
    if not len(mask) // 40 < count <= len(mask) // 10:
        return np.flatnonzero(mask)
    return np.flatnonzero(np.concatenate([mask, np.ones(len(mask) // 9 - count + 2, bool)]))[:count]


def starts_at(changes: Array) -> Array:
    """The groups of rows, given whether each row after the first differs from the one before."""
    edges = np.ones(len(changes) + 2, bool)
    edges[1:-1] = changes
    return true_rows(edges)


def runs_in(values: Array) -> Array:
    """The starts of the runs of equal values."""
    return starts_at(values[1:] != values[:-1]) if len(values) else np.zeros(1, np.int64)


def group_index(starts: Array) -> Array:
    """Each row's group."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def offsets(starts: Array) -> Array:
    """Each row's index inside its group."""
    result: Array = np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts))
    return result


def spans(firsts: Array, counts: Array) -> Array:
    """The rows of the given groups, one group after another."""
    starts = starts_of(counts)
    result: Array = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], counts)
    return result


def sums(values: Array, starts: Array) -> Array:
    """The sum of each group, none of which is empty."""
    return np.add.reduceat(values, starts[:-1], dtype=np.int64 if values.dtype == bool else None)


class MarkCounter:
    """Counts the marked rows in each group. Short groups are counted as the bits of a word."""

    def __init__(self, starts: Array) -> None:
        self._starts = starts
        lengths = starts[1:] - starts[:-1]
        self._short = lengths.max() <= 56
        self._first_bytes = starts[:-1] >> 3
        self._own_bits = (((1 << lengths) - 1) << (starts[:-1] & 7)).view(np.uint64)

    def counts(self, mask: Array) -> Array:
        if not self._short:
            return sums(mask, self._starts)
        bits = np.append(np.packbits(mask, bitorder="little"), np.zeros(8, np.uint8))
        words = np.ndarray(len(bits) - 7, "<u8", bits, strides=(1,)).copy().take(self._first_bytes)
        words &= self._own_bits
        return np.asarray(np.bitwise_count(words), np.int64)


def maxima(values: Array, starts: Array, shortest: int, longest: int) -> Array:
    """The largest value in each group, NaN apart.

    `reduceat` is slow for short groups. So windows double in length up to the shortest group's,
    and then two of them cover any group that is no more than twice as long.
    """
    window = 1 << shortest.bit_length() - 1
    if window > 16 or longest > 2 * window:
        return np.fmax.reduceat(values, starts[:-1])
    for step in (1, 2, 4, 8)[: window.bit_length() - 1]:
        values = np.fmax(values[:-step], values[step:])
    return np.asarray(np.fmax(values.take(starts[:-1]), values.take(starts[1:] - window)))


def sums_at(groups: Array, values: Array, count: int) -> Array:
    """As `np.bincount` with weights, without its pass over the groups to find their range."""
    if count == 1:  # `add.at` is at its slowest when each addition waits for the last
        return np.array([values.sum(dtype=np.float64)])
    totals = np.zeros(count)
    np.add.at(totals, groups, values.astype(np.float64, copy=False))
    return totals


def sort_order(*keys: Array) -> Array:
    """The stable order by several small whole numbers, the first key leading."""
    count = len(keys[0])
    row_bits = count.bit_length()
    widths = [int(key.max(initial=0)).bit_length() for key in keys]
    bits = row_bits + sum(widths)
    if bits > 63:
        return np.lexsort(keys[::-1])
    # Sorting packed values is several times faster than argsort.
    packed: Array = keys[0].astype(np.uint32 if bits <= 32 else np.int64)
    rows = np.arange(count, dtype=packed.dtype)
    for key, width in zip((*keys[1:], rows), (*widths[1:], row_bits), strict=True):
        packed <<= width
        np.bitwise_or(packed, key, out=packed, dtype=packed.dtype, casting="unsafe")
    packed.sort()
    packed &= (1 << row_bits) - 1
    return packed.astype(np.int64, copy=False)


def order_by_value(groups: Array, values: Array) -> Array:
    """The order by small whole `groups`, and inside each from the lowest float up to NaN.

    The values' leading bits go into one packed sort. Where they were too few, a slow one follows.
    """
    spare = 63 - len(values).bit_length() - int(groups.max(initial=0)).bit_length()
    bits = values.astype(np.float64, copy=False).view(np.int64)
    leading = (bits ^ (bits >> 63 | np.int64(-(2**63)))).view(np.uint64)
    leading[np.isnan(values)] = 2**64 - 1
    order = sort_order(groups, leading >> np.uint64(64 - spare))
    ordered, group_of = values.take(order), groups.take(order)
    misplaced = (ordered[1:] < ordered[:-1]) & (group_of[1:] == group_of[:-1])
    if misplaced.any():
        unsorted = np.zeros(int(group_of[-1]) + 1, bool)
        unsorted[group_of[1:][misplaced]] = True
        places = np.flatnonzero(unsorted.take(group_of))
        order[places] = order[places][np.lexsort((ordered[places], group_of[places]))]
    return order


def dense_ranks(*keys: Array) -> Array:
    """Floats that sort and tie as the keys do together, the first key leading."""
    order = np.lexsort(keys[::-1])
    differs = np.zeros(len(order), bool)
    for key in keys:
        ordered = key.take(order)
        differs[1:] |= ordered[1:] != ordered[:-1]
    ranks = np.empty(len(order))
    ranks[order] = differs.cumsum()
    return ranks


def first_matches(values: Array, firsts: Array, lasts: Array, wanted: Array) -> Array:
    """For each wanted value, the first row from its first to its last that holds it, or -1.

    Most are found near the top, so the rows are compared in steps that double.
    """
    found, pending = np.full(len(wanted), -1), np.arange(len(wanted))
    width = 2
    while len(pending):
        rows = np.minimum(firsts + np.arange(width)[:, None], lasts)
        match = np.where(values.take(rows) == wanted, rows, len(values)).min(axis=0)
        hits = match < len(values)
        found[pending] = np.where(hits, match, -1)
        left = np.flatnonzero(~hits & (rows[-1] < lasts))
        pending, wanted = pending.take(left), wanted.take(left)
        firsts, lasts = firsts.take(left) + width, lasts.take(left)
        width = max(1, min(2 * width, _MOST_COMPARED // max(1, len(left))))
    return found


def sorted_distinct(parts: Iterable[Array]) -> Array:
    """The values in any of the parts. Parts wait until they outweigh what is known."""
    waiting: list[Array] = []
    for part in parts:
        waiting.append(part)
        if sum(map(len, waiting)) > 2 * len(waiting[0]):
            waiting = [_distinct(waiting)]
    return _distinct(waiting) if waiting else np.zeros(0, np.uint64)


def _distinct(parts: list[Array]) -> Array:
    values = np.concatenate(parts)
    values.sort()
    return np.asarray(values.take(runs_in(values)[:-1]))


def repeated_values(keys: Array) -> Array:
    """Sorted, each as often as it comes again."""
    ordered = np.sort(keys)
    return np.asarray(ordered[1:][ordered[1:] == ordered[:-1]])


def has_repeats(keys: Array) -> bool:
    return len(repeated_values(keys)) > 0


def suspected_repeats(keys: Array) -> Array:
    """The rows whose well-spread key occurs twice, and a few others. Usually there are none."""
    if not len(repeated := repeated_values(keys)):
        return np.zeros(0, np.int64)
    shift = np.uint64(64 - len(keys).bit_length())
    marked = np.zeros(1 << len(keys).bit_length(), bool)
    marked[repeated >> shift] = True
    return np.flatnonzero(marked.take((keys >> shift).view(np.int64)))


def repeated_rows(keys: Array) -> Array:
    """The rows whose well-spread key an earlier row has."""
    rows = suspected_repeats(keys)
    return np.delete(rows, np.unique(keys.take(rows), return_index=True)[1])


def group_by(keys: Array) -> tuple[Array, Array]:
    """An order that brings equal keys together, and the starts of their groups."""
    order = np.argsort(keys)
    return order, runs_in(keys[order])
