"""Sums by position and by weight, from which other clips and curves follow with no second pass."""

from dataclasses import replace
from itertools import product

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.ragged import sums_at
from ranklens.click_models.base import ClickModel
from ranklens.click_models.position_based import CurvePropensities
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.options import LOGGED
from ranklens.summary.aggregates import Aggregates
from ranklens.summary.keys import GOAL, TableKey, gain
from ranklens.summary.table import Column, Table

_POSITIONS, _CELLS, _LARGEST = TableKey("positions"), TableKey("cells"), TableKey("largest")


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
        reward = ranked.reward_of(rewarded, GOAL)
        rewards = sums_at(rewarded.position, reward, size)
        if isinstance(propensities, CurvePropensities) and propensities.curve_index is None:
            looked_at = rows * np.append(0, propensities.table[0])[:size]
            corrected = rewards * propensities.largest_weights()[:size]
        else:
            looked_at = sums_at(ranked.shown.position, 1 / ranked.weights(ranked.shown), size)
            corrected = sums_at(rewarded.position, reward * ranked.weights(rewarded), size)
        sums = {"rows": rows, "propensity": looked_at, "reward": rewards, "corrected": corrected}
        self.sums.add(_POSITIONS, Table.by_key({(name,): own for name, own in sums.items()}))


class SumsByWeight(Collector):
    """The rewarded rows' terms under `ips`, summed over rows of equal weight."""

    def add(self, ranked: RankedBatch) -> None:
        rewarded = ranked.rewarded
        weights, placed = ranked.weights(rewarded), ranked.placement(rewarded, self.spec.model)
        corrected = ranked.reward_of(rewarded, GOAL) * weights
        columns: dict[Column, Array | None] = {
            ("rows",): None,
            ("weight",): weights,
            ("reward",): corrected,
        }
        for name, metric in product((LOGGED, *self.spec.names), self.spec.metric_names):
            gap = placed.gap(name, None if name == LOGGED else LOGGED, metric)
            columns[gain(name, metric)] = corrected * gap
        self.sums.add(_CELLS, Table.sums(ranked.propensities.cells(rewarded, weights), columns))
        self.sums.add(_LARGEST, Table.single("max", {("weight",): weights.max(initial=0)}))


def weighted_positions(aggregates: Aggregates, model: ClickModel) -> dict[TableKey, Table]:
    """These tables under the model, if they were gathered under a flat curve."""
    positions, cells = aggregates.tables[_POSITIONS], aggregates.tables[_CELLS]
    weights = model.weights_to(int(positions.keys.max()))
    by_position = positions.values * weights[positions.keys, None] ** np.array([0, -1, 0, 1])
    by_cell = cells.values * weights[cells.keys, None]
    by_cell[:, 0] = cells["rows"]
    return {
        _POSITIONS: replace(positions, values=by_position),
        _CELLS: replace(cells, values=by_cell),
        _LARGEST: Table.single("max", {("weight",): weights[cells.keys].max(initial=0)}),
    }
