"""Which segment, and which independent unit, each impression belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array
from ranklens.arrays.keys import EMPTY_KEY, id_keys, mix
from ranklens.arrays.ragged import sums_at
from ranklens.arrays.rows import distinct
from ranklens.io.batch import Batch
from ranklens.summary.aggregates import Accumulator, Segment

BUCKETS = 1024
OWN_UNIT = BUCKETS


def segments_in(batch: Batch, columns: Sequence[str]) -> tuple[list[Segment], Array]:
    """The distinct combinations of labels, and each impression's index among them."""
    segments: list[Segment] = [()]
    codes = np.zeros(len(batch), np.int64)
    for number, column in enumerate(columns):
        names, own = batch.labels[column]
        crossed = list(range(len(names)))
        if number:
            found, own = distinct(pa.array(codes * len(names) + own))
            crossed = found.to_pylist()
        segments = [(*segments[code // len(names)], names[code % len(names)]) for code in crossed]
        codes = own.astype(np.int64)
    return segments, codes


def segment_keys(segments: Sequence[Segment]) -> Array:
    """A key for each segment that is the same in every shard, unlike its number."""
    return mix(id_keys(pa.array([repr(segment).encode() for segment in segments], pa.binary())))


def buckets_of(ids: pa.Array) -> Array:
    keys = id_keys(ids)
    return np.where(keys == EMPTY_KEY, OWN_UNIT, (mix(keys) >> np.uint64(54)).view(np.int64))


@dataclass(frozen=True)
class Units:
    """The segment and the bucket of some impressions, or of some rows' impressions."""

    segments: Array
    segment_count: int
    buckets: Array | None  # None if each impression is its own unit
    only: int | None = None  # the segment of them all, if that is known

    def take(self, chosen: Array) -> "Units":
        buckets = None if self.buckets is None else self.buckets.take(chosen)
        segments = (
            self.segments.take(chosen) if self.only is None else np.full(len(chosen), self.only)
        )
        return Units(segments, self.segment_count, buckets, self.only)

    def total(self, values: Array | None = None) -> Array:
        """The sum of the values, or the count, in each segment."""
        if self.only is None:
            ones = np.ones(len(self.segments)) if values is None else values
            return sums_at(self.segments, ones, self.segment_count)
        totals = np.zeros(self.segment_count)
        totals[self.only] = len(self.segments) if values is None else values.sum()
        return totals

    def raise_to(self, maxima: Array, values: Array) -> None:
        """Raise each segment's maximum to that of its values."""
        if self.only is None:
            np.maximum.at(maxima, self.segments, values)
        else:
            maxima[self.only] = values.max(initial=maxima[self.only])


def units_in(
    batch: Batch, by: Sequence[str], accumulator: Accumulator, cluster: str = "impression"
) -> Units:
    segments, codes = segments_in(batch, by)
    numbers = accumulator.numbers(segments)
    buckets = None if cluster == "impression" else buckets_of(batch.ids[cluster])
    if len(segments) > 1:
        return Units(numbers.take(codes), len(accumulator.segments), buckets)
    return Units(
        np.full(len(batch), numbers[0]), len(accumulator.segments), buckets, int(numbers[0])
    )
