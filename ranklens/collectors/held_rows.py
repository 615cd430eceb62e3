"""Lets one pass both fit a curve and judge under it.

Only the rewarded rows have terms, and they are a small part of a log. So they wait on disk with
their discounts, and the curves are applied to them once the fit is done. The sums by position are
gathered under a flat curve, and are weighted at the end too.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.rows import Rows
from ranklens.click_models.base import ClickModel
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.collectors.leakage import weighted_promotions
from ranklens.collectors.positions import weighted_positions
from ranklens.engine.workers import Workers, dealt, pulse
from ranklens.estimators.base import Observed, RowSet
from ranklens.estimators.driver import Driver
from ranklens.estimators.placement import Placement, WeightedRows
from ranklens.estimators.spec import EstimationSpec
from ranklens.metrics import Metric
from ranklens.options import LOGGED, PLACEBO
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter
from ranklens.summary.aggregates import Accumulator, PartialResult, Segment
from ranklens.summary.keys import SHOWN
from ranklens.summary.overflow import OverflowingAccumulator, with_overflow
from ranklens.summary.segments import Units, segment_keys

_HELD = "held rows: "


class HeldRows(Collector):
    def __init__(self, spec: EstimationSpec, sums: Accumulator, scratch: Location) -> None:
        super().__init__(spec, sums, scratch)
        self._writers = {reward: SpillWriter(scratch, 1 << 20) for reward in spec.rewards}

    def add(self, ranked: RankedBatch) -> None:
        for reward, writer in self._writers.items():
            rows = ranked.rows(RowSet.REWARDED, reward)
            placed = ranked.placement(rows, self.spec.model)
            held, unplaced = Rows(), max(metric.k for metric in self.spec.metrics) + 1
            for name, ranking in ranked.rankings.items():
                places = rows.position  # unless it is a candidate, which needs a column of its own
                if name in self.spec.names:
                    places = np.minimum(ranking.places(rows), unplaced)
                    held[f"place:{name}"] = places.astype(np.min_scalar_type(unplaced))
                for metric in self.spec.metrics:
                    discounts = placed.discounts[name, str(metric)]
                    if (beyond := _beyond_place(discounts, places, metric)).any():
                        held[f"{metric}:{name}"] = beyond
            held["opens"] = np.diff(placed.impression, prepend=-1) != 0
            held["position"] = rows.position
            held["reward"] = rows.take(ranked.rewards(reward))
            if self.spec.by:
                held["segment"] = segment_keys(list(self.sums.segments)).take(placed.units.segments)
            if placed.units.buckets is not None:
                held["bucket"] = placed.units.buckets
            writer.add(held, None)

    def finish(self) -> dict[str, Spill]:
        return {_HELD + reward: writer.finish() for reward, writer in self._writers.items()}


def _beyond_place(discounts: Array, places: Array, metric: Metric) -> Array:
    """The bits in which discounts differ from those of their places. Done again, it is undone.

    But for ties they are all 0, and need not be kept.
    """
    plain = metric.discount().values.take(places, mode="clip")
    return discounts.view(np.uint64) ^ plain.view(np.uint64)


def with_held_rows(
    spec: EstimationSpec, collected: PartialResult, workers: Workers, scratch: Location
) -> PartialResult:
    """What the pass collected, as if it had known the curves that `spec` now holds."""
    aggregates = collected.aggregates
    tables = aggregates.tables | weighted_positions(aggregates, spec.model)
    tables |= weighted_promotions(aggregates, spec.best_model)
    parts = [replace(collected, aggregates=replace(aggregates, tables=tables))]
    for reward in spec.rewards:
        held = collected.spills[_HELD + reward]
        shares = [Spill(tuple(files)) for files in dealt(list(held.files), workers.jobs)]
        replay = _Replay(spec, reward, aggregates.segments, scratch)
        parts += workers.map(replay, shares or [held], "Weighting", held.rows)
    return with_overflow(PartialResult.merged(parts))


@dataclass(frozen=True)
class _Replay:
    spec: EstimationSpec
    reward: str
    segments: tuple[Segment, ...]
    scratch: Location

    def __call__(self, held: Spill) -> PartialResult:
        spec, sums = self.spec, OverflowingAccumulator(self.scratch)
        sums.numbers(self.segments)
        drivers = [Driver(spec, w, sums) for w in spec.weightings() if w.reward == self.reward]
        segment_index = KeyIndex(segment_keys(self.segments))
        # A file at a time, which holds whole impressions and stays in the cache.
        for rows in held.by_file() if held.files else [Rows()]:
            pulse(rows.count)
            rows_under = partial(_weighted, rows, self._placement(rows, segment_index))
            for driver in drivers:
                driver.add(rows_under)
                if driver.weighting.curve == SHOWN:
                    shown = rows_under(driver.assumption.model)
                    driver.add_weights({(): shown.observed.weight}, shown.placed.units)
        for driver in drivers:
            driver.finish()
        return sums.result()

    def _placement(self, rows: Rows, segment_index: KeyIndex) -> Placement:
        none = np.zeros(rows.count, np.int64)
        units = Units(none, len(self.segments), rows.get("bucket"), only=0)
        if "segment" in rows:
            units = replace(units, segments=segment_index.find(rows["segment"]), only=None)
        discounts, position = {}, rows.get("position", none)
        for name, metric in product((LOGGED, *self.spec.names, PLACEBO), self.spec.metrics):
            held, places = rows.get(f"{metric}:{name}", none), rows.get(f"place:{name}", position)
            discounts[name, str(metric)] = _beyond_place(held, places, metric).view(np.float64)
        return Placement(rows.get("opens", none).cumsum(), units, discounts)


def _weighted(rows: Rows, placed: Placement, model: ClickModel) -> WeightedRows:
    position = rows.get("position", placed.impression)  # both are empty if nothing was rewarded
    weights = model.weights_to(int(position.max(initial=1))).take(position)
    observed = Observed(rows.get("reward", position).astype(np.float64), weights, position)
    return WeightedRows(placed, observed, {LOGGED: position})
