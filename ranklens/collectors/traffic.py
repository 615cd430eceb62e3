"""Counts that describe the log, whatever is estimated from it."""

import numpy as np

from ranklens.arrays import Array
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.estimators.base import RowSet
from ranklens.io.batch import Batch
from ranklens.options import LOGGED
from ranklens.rankers.ranking import Ranking
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.summary.aggregates import TRAFFIC, Accumulator, PartialResult
from ranklens.summary.keys import TableKey
from ranklens.summary.segments import OWN_UNIT, Units, units_in
from ranklens.summary.table import KEY_BITS, Column, Table

KEPT_TRAFFIC = TableKey("kept traffic")
"""Under `--missing skip`, until the pass ends. The checks of the log need all of its traffic."""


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
        for name in self.spec.rewards[1:]:
            rewarded = ranked.rows(RowSet.REWARDED, name)
            reward, of_rewards = ranked.reward_of(rewarded, name), ranked.units_of(rewarded)
            counts["rewarded_rows", name] = of_rewards.total()
            counts["reward", name] = of_rewards.total(reward)
            counts["reward_squared", name] = of_rewards.total(reward * reward)
        for metric, discount in ranked.metrics.items():
            counts["offered", metric] = units.total(ranked.rankings[LOGGED].offered(discount))
            for name in (LOGGED, *self.spec.names):
                unshown = ranked.rankings[name].unshown(discount, ranked.total)
                none = np.zeros(units.segment_count)
                counts["unshown", name, metric] = none if unshown is None else unshown
        key = KEPT_TRAFFIC if self.spec.options.missing == "skip" else TRAFFIC
        self.sums.add(key, Table.per_segment("sum", counts))
        if units.buckets is None:
            keys = np.arange(units.segment_count) << KEY_BITS | OWN_UNIT
            table = Table("sum", (("impressions",),), keys, units.total()[:, None].astype(float))
        else:
            table = Table.sums(units.buckets, {("impressions",): None}, units.segments)
        self.sums.add(TableKey("units"), table)


def without_missing(batch: Batch, rankings: dict[str, Ranking], sums: Accumulator) -> Batch | None:
    """The impressions that every candidate ranks, if any. All of them are counted."""
    counts = log_counts(
        Selection(batch, batch.rewarded), Units(np.zeros(len(batch), int), 1, None, 0)
    )
    sums.add(TRAFFIC, Table.single("sum", {name: own[0] for name, own in counts.items()}))
    missing = [own.is_missing for own in rankings.values() if own.is_missing is not None]
    if not missing:
        return batch
    kept = ~np.logical_or.reduce(missing)
    return batch.keeping(kept) if kept.any() else None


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
