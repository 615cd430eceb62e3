"""Finds the extremes of `estimators/extremes.py` without placing every row."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.ragged import true_rows
from ranklens.click_models.base import ClickModel
from ranklens.click_models.position_based import FLAT
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.estimators.driver import Driver
from ranklens.estimators.extremes import ExtremesByPosition, Pair, RunningMaxima, clipped_at
from ranklens.estimators.placement import Discounts
from ranklens.estimators.spec import EstimationSpec
from ranklens.options import LOGGED
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill
from ranklens.summary.aggregates import Accumulator, Aggregates
from ranklens.summary.keys import TableKey
from ranklens.summary.table import Table

_GAPS = TableKey("gaps by position")


def contenders(
    extremes: RunningMaxima, pairs: list[Pair], ranked: RankedBatch, model: ClickModel
) -> Iterator[tuple[list[Pair], Selection, Discounts]]:
    """The rows that could beat a maximum of some pairs, placed. Soon there are few or none.

    The maxima should meet each lot before the next is asked for.
    """
    largest = ranked.propensities_under(model).largest_weights()
    present = np.flatnonzero(ranked.units.total())
    bounds = {
        (name, metric): ranked.rankings[name].bounds(discount)
        for name in {name for pair in pairs for name in pair}
        for metric, discount in ranked.metrics_under(model).items()
    }
    against_logged = [[pair] for pair in pairs if LOGGED in pair]
    for group in (*against_logged, [pair for pair in pairs if LOGGED not in pair]):
        names = {name for pair in group for name in pair}
        # The rewarded rows are placed already. A sample goes next, to spare the first batch too.
        for step in ("rewarded", "sample", "all"):
            shape = len(largest), ranked.units.segment_count
            needed = extremes.weights_needed(group, bounds, shape)
            open_positions = np.append(largest > needed.take(present, axis=1).min(axis=1), False)
            open_positions[0] = False
            if not open_positions.any():
                break
            rows = ranked.rewarded
            if step != "rewarded":
                rows = _rows_at(open_positions, ranked, names - {LOGGED}, sample=step == "sample")
                cells = rows.position * shape[1] + rows.broadcast(ranked.units.segments)
                rows = rows.subset(true_rows(ranked.weights(rows, model) > needed.take(cells)))
            if len(rows):
                yield group, rows, ranked.discounts(rows, names, model)


def _rows_at(positions: Array, ranked: RankedBatch, names: set[str], sample: bool) -> Selection:
    """The rows at the marked positions. If those are many, only the ones that a candidate moves."""
    position = ranked.batch.position
    wanted = positions.take(position[: len(position) // 16 if sample else None], mode="clip")
    if np.count_nonzero(wanted) > len(position) // 8:
        moved = [own for name in names if (own := ranked.rankings[name].moved) is not None]
        if len(moved) == len(names):
            wanted &= ranked.batch.per_row(np.logical_or.reduce(moved))
    return Selection(ranked.batch, true_rows(wanted))


class GapsByPosition(Collector):
    """One search that serves every curve, even one that is not known yet."""

    def __init__(self, spec: EstimationSpec, sums: Accumulator, scratch: Location) -> None:
        super().__init__(spec, sums, scratch)
        self._gaps = ExtremesByPosition(spec.pairs, spec.metric_names, None)

    def add(self, ranked: RankedBatch) -> None:
        for pairs, rows, discounts in contenders(self._gaps, self.spec.pairs, ranked, FLAT):
            self._gaps.meet(pairs, discounts, rows.position, ranked.units_of(rows))

    def finish(self) -> dict[str, Spill]:
        if table := self._gaps.table():
            self.sums.add(_GAPS, table)
        return {}


def with_extremes(spec: EstimationSpec, aggregates: Aggregates) -> Aggregates:
    """With each weighting's extremes in place of the gaps by position."""
    tables = dict(aggregates.tables)
    if not (gaps := tables.pop(_GAPS, None)):
        return aggregates
    positions = gaps.own_keys
    for weighting in spec.weightings():
        driver, values = Driver(spec, weighting, Accumulator()), np.zeros_like(gaps.values)
        for model in driver.assumption.models:
            # A fitted curve may wobble. The gaps count on weights that never fall with depth.
            weights = np.maximum.accumulate(model.weights_to(int(positions.max())))
            weighted = gaps.values * clipped_at(weights, driver.clip)[positions, None]
            pairs = set(map(frozenset, driver.pairs_under(model)))
            watched = [frozenset(column[:2]) in pairs for column in gaps.columns]
            values = np.maximum(values, weighted * watched)
        by_segment = replace(gaps, keys=gaps.keys - positions, values=values)
        tables[TableKey("extremes", weighting)] = Table.combined([by_segment])
    return replace(aggregates, tables=tables)
