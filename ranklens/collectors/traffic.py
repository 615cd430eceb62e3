"""Counts that describe the log, whatever is estimated from it."""

import numpy as np

from ranklens.arrays import Array
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.io.batch import Batch
from ranklens.options import LOGGED
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.summary.aggregates import TRAFFIC, Accumulator, PartialResult
from ranklens.summary.keys import TableKey
from ranklens.summary.segments import OWN_UNIT, Units, units_in
from ranklens.summary.table import KEY_BITS, Column, Table


def log_counts(rewarded: Selection, units: Units) -> dict[Column, Array]:
    """Per segment."""
    batch, impression = rewarded.batch, rewarded.impression_index
    reward = rewarded.take(batch.reward).astype(np.float64)
    of_rewards = units.take(impression)
    shown = units.total(batch.shown)
    return {
        ("impressions",): units.total(),
        ("rows",): shown if batch.all_shown else units.total(batch.lengths),
        ("shown_rows",): shown,
        ("spanned_positions",): shown if batch.gapless else units.total(batch.spanned),
        ("rewarded_rows",): of_rewards.total(),
        ("rewarded_impressions",): of_rewards.total(np.diff(impression, prepend=-1) != 0),
        ("reward",): of_rewards.total(reward),
        ("reward_squared",): of_rewards.total(reward * reward),
    }


class Traffic(Collector):
    """The log's counts, its independent units, and the discount that falls on unshown documents."""

    def add(self, ranked: RankedBatch) -> None:
        units = ranked.units
        counts = log_counts(ranked.rewarded, units)
        for metric, discount in ranked.metrics.items():
            counts["offered", metric] = units.total(ranked.rankings[LOGGED].offered(discount))
            for name in (LOGGED, *self.spec.names):
                unshown = ranked.rankings[name].unshown(discount)
                none = np.zeros(units.segment_count)
                counts["unshown", name, metric] = none if unshown is None else units.total(unshown)
        self.sums.add(TRAFFIC, Table.per_segment("sum", counts))
        if units.buckets is None:
            keys = np.arange(units.segment_count) << KEY_BITS | OWN_UNIT
            table = Table("sum", (("impressions",),), keys, units.total()[:, None].astype(float))
        else:
            table = Table.sums(units.buckets, {("impressions",): None}, units.segments)
        self.sums.add(TableKey("units"), table)


class TrafficCollector:
    """Only the log's counts, for a job that estimates nothing."""

    def __init__(self, by: list[str], scratch: Location) -> None:
        self._by = by
        self._sums = Accumulator()

    def add(self, batch: Batch) -> None:
        counts = log_counts(Selection(batch, batch.rewarded), units_in(batch, self._by, self._sums))
        self._sums.add(TRAFFIC, Table.per_segment("sum", counts))

    def finish(self) -> PartialResult:
        return PartialResult(self._sums.finish())
