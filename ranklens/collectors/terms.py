"""Feeds the driver with each batch's rows, for every estimator that takes them as they are."""

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.ragged import true_rows
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.estimators.base import RowSet
from ranklens.estimators.driver import Driver
from ranklens.estimators.extremes import Extremes, Pair
from ranklens.estimators.spec import EstimationSpec
from ranklens.options import LOGGED
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill
from ranklens.summary.aggregates import Accumulator


class Terms(Collector):
    def __init__(self, spec: EstimationSpec, sums: Accumulator, scratch: Location) -> None:
        self._drivers = [
            Driver(spec, weighting, sums)
            for estimator in spec.estimators
            if not estimator.pooled
            for weighting in spec.weightings(estimator)
        ]

    def add(self, ranked: RankedBatch) -> None:
        of_rewards = ranked.placement(RowSet.REWARDED).units
        for driver in self._drivers:
            driver.add(ranked.placement(driver.estimator.rows), ranked.observed(driver.estimator))
            driver.add_weights({(): ranked.weights(ranked.rewarded)}, of_rewards)
            search_extremes(driver.extremes, ranked)

    def finish(self) -> dict[str, Spill]:
        for driver in self._drivers:
            driver.finish()
        return {}


def search_extremes(extremes: Extremes, ranked: RankedBatch) -> None:
    """Place only the rows that could beat a maximum. Soon there are few or none."""
    largest = ranked.propensities.largest_weights()
    present = np.flatnonzero(ranked.units.total())
    bounds = {
        (name, metric): ranking.bounds(discount)
        for name, ranking in ranked.rankings.items()
        for metric, discount in ranked.metrics.items()
    }
    against_logged = [[pair] for pair in extremes.pairs if LOGGED in pair]
    for pairs in (*against_logged, [pair for pair in extremes.pairs if LOGGED not in pair]):
        # The rewarded rows are placed already. A sample goes next, to spare the first batch too.
        for step in ("rewarded", "sample", "all"):
            shape = ranked.units.segment_count, len(largest)
            needed = extremes.weights_needed(pairs, bounds, shape)
            open_positions = np.append(largest > needed[present].min(axis=0), False)
            open_positions[0] = False
            if not open_positions.any():
                break
            rows = ranked.rewarded
            if step != "rewarded":
                rows = _rows_at(open_positions, ranked, pairs, sample=step == "sample")
                cells = rows.broadcast(ranked.units.segments) * len(largest) + rows.position
                rows = rows.subset(true_rows(ranked.weights(rows) > needed.take(cells)))
            if len(rows):
                discounts = ranked.discounts(rows, {name for pair in pairs for name in pair})
                units = ranked.units.take(rows.impression_index)
                extremes.meet(pairs, discounts, ranked.weights(rows), units)


def _rows_at(positions: Array, ranked: RankedBatch, pairs: list[Pair], sample: bool) -> Selection:
    """The rows at the marked positions. If those are many, only the ones that a candidate moves."""
    position = ranked.batch.position
    wanted = positions.take(position[: len(position) // 16 if sample else None], mode="clip")
    if np.count_nonzero(wanted) > len(position) // 8:
        names = {name for pair in pairs for name in pair} - {LOGGED}
        moved = [own for name in names if (own := ranked.rankings[name].moved) is not None]
        if len(moved) == len(names):
            wanted &= np.logical_or.reduce(moved)
    return Selection(ranked.batch, true_rows(wanted))
