"""Counts that describe the log and its rankers, whatever the estimator."""

from collections.abc import Mapping, Sequence

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.ragged import sums_at
from ranklens.estimators.click_models import CurvePropensities, Propensities
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.options import LOGGED
from ranklens.rankers.ranking import Ranking
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.summary.aggregates import Accumulator, PartialResult
from ranklens.summary.segments import Units, units_in
from ranklens.summary.table import Column, Table


def log_counts(
    batch: Batch, units: Units, rewarded: Selection, reward: Array
) -> dict[Column, Array]:
    """Per segment."""
    of_rewards, shown = units.take(rewarded.impression_index), units.total(batch.shown)
    new_impression = np.ones(len(rewarded), bool)
    new_impression[1:] = rewarded.impression_index[1:] != rewarded.impression_index[:-1]
    return {
        ("impressions",): units.total(),
        ("rows",): shown if batch.all_shown else units.total(batch.lengths),
        ("shown_rows",): shown,
        ("spanned_positions",): shown if batch.gapless else units.total(batch.spanned),
        ("rewarded_rows",): of_rewards.total(),
        ("rewarded_impressions",): of_rewards.total(new_impression),
        ("reward",): of_rewards.total(reward),
        ("reward_squared",): of_rewards.total(reward * reward),
    }


def discount_sums(
    orders: Mapping[str, Ranking], metrics: Sequence[str], offered: Sequence[Array], units: Units
) -> dict[Column, Array]:
    """Per segment: the discount on used positions, and each ranker's on unshown documents."""
    sums: dict[Column, Array] = {}
    for number, metric in enumerate(metrics):
        sums["offered", metric] = units.total(offered[number])
        for name, order in orders.items():
            unshown = order.unshown(order.metrics[number])
            sums["unshown", name, metric] = (
                np.zeros(units.segment_count) if unshown is None else units.total(unshown)
            )
    return sums


def tally_coverage(accumulator: Accumulator, orders: Mapping[str, Ranking]) -> None:
    """Where each candidate ranks nothing, and whether it knows more than the shown rows."""
    counts: dict[Column, float] = {
        ("impressions",): int(np.count_nonzero(orders[LOGGED].batch.shown))
    }
    for name, order in orders.items():
        counts["lacking", name] = 0 if order.lacking is None else int(order.lacking.sum())
        counts["unranked_rows", name] = order.unranked_rows
        counts["knows_unshown", name] = order.knows_unshown
    accumulator.add("coverage", Table.single("sum", counts))


def position_table(
    batch: Batch, looks: Propensities | None, rewarded: Selection, reward: Array, corrected: Array
) -> Table:
    size = batch.deepest + 1
    shown = Selection(batch, None if batch.all_shown else np.flatnonzero(batch.position != UNSHOWN))
    if batch.gapless:
        rows = np.bincount(batch.shown)[::-1].cumsum()[::-1]
        rows[0] = 0
    else:
        rows = np.bincount(shown.position, minlength=size)
    if looks is None:
        propensities = rows
    elif isinstance(looks, CurvePropensities) and looks.curves is None:
        propensities = rows * np.append(0, looks.table[0])[:size]
    else:
        propensities = sums_at(shown.position, looks.propensities(shown), size)
    sums = [sums_at(rewarded.position, values, size) for values in (reward, corrected)]
    used = np.flatnonzero(rows)
    columns = (("rows",), ("propensity",), ("reward",), ("corrected",))
    return Table("sum", columns, used, np.array([rows, propensities, *sums], float).T[used], False)


class TrafficCollector:
    """Only the log's counts, for a job that estimates nothing."""

    def __init__(self, by: list[str], scratch: Location) -> None:
        self._by = by
        self._accumulator = Accumulator()

    def add(self, batch: Batch) -> None:
        units, rewarded = (
            units_in(batch, self._by, self._accumulator),
            Selection(batch, batch.rewarded),
        )
        counts = log_counts(batch, units, rewarded, np.ones(len(rewarded)))
        self._accumulator.add("traffic", Table.per_segment("sum", counts))

    def finish(self) -> PartialResult:
        return PartialResult(self._accumulator.finish())
