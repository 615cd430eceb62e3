"""Sums by position and by weight, from which other clips and curves follow with no second pass."""

import numpy as np

from ranklens.arrays.ragged import sums_at
from ranklens.click_models.position_based import CurvePropensities
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.estimators.base import RowSet
from ranklens.options import PLACEBO
from ranklens.summary.keys import TableKey
from ranklens.summary.table import Column, Table


class Positions(Collector):
    """Rows, propensities, rewards and corrected rewards at each position."""

    def add(self, ranked: RankedBatch) -> None:
        batch, rewarded, propensities = ranked.batch, ranked.rewarded, ranked.propensities
        size = batch.deepest + 1
        if batch.gapless:
            rows = np.bincount(batch.shown)[::-1].cumsum()[::-1]
            rows[0] = 0
        else:
            rows = np.bincount(ranked.shown.position, minlength=size)
        if isinstance(propensities, CurvePropensities) and propensities.curve_index is None:
            looked_at = rows * np.append(0, propensities.table[0])[:size]
        else:
            looked_at = sums_at(ranked.shown.position, 1 / ranked.weights(ranked.shown), size)
        reward = rewarded.take(batch.reward)
        columns: dict[Column, np.ndarray] = {
            ("rows",): rows,
            ("propensity",): looked_at,
            ("reward",): sums_at(rewarded.position, reward, size),
            ("corrected",): sums_at(rewarded.position, reward * ranked.weights(rewarded), size),
        }
        used = np.flatnonzero(rows)
        values = np.array(list(columns.values()), float).T[used]
        self.sums.add(TableKey("positions"), Table("sum", tuple(columns), used, values, False))


class SumsByWeight(Collector):
    """The rewarded rows' terms under `ips`, summed over rows of equal weight."""

    def add(self, ranked: RankedBatch) -> None:
        rewarded = ranked.rewarded
        weights = ranked.weights(rewarded)
        corrected = rewarded.take(ranked.batch.reward) * weights
        columns: dict[Column, np.ndarray | None] = {
            ("rows",): None,
            ("weight",): weights,
            ("reward",): corrected,
        }
        for term, factor in ranked.placement(RowSet.REWARDED).gain_factors.items():
            if term.ranker != PLACEBO:
                columns[term] = corrected * factor
        cells = ranked.propensities.cells(rewarded, weights)
        self.sums.add(TableKey("cells"), Table.sums(cells, columns))
        largest = Table.single("max", {("weight",): weights.max(initial=0)})
        self.sums.add(TableKey("largest"), largest)
