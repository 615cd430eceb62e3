"""Feeds the driver for candidates given as probabilities, with π/μ in place of a discount."""

import numpy as np

from ranklens.arrays import Array
from ranklens.collectors.base import Collector, RankedBatch
from ranklens.estimators.base import Observed, RowSet
from ranklens.estimators.driver import Driver
from ranklens.estimators.extremes import clipped_at
from ranklens.estimators.placement import Placement, WeightedRows
from ranklens.estimators.probability import METRIC, mean_weight
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.columns.cells import UNSHOWN
from ranklens.options import LOGGED
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill
from ranklens.summary.aggregates import Accumulator
from ranklens.summary.table import Column


class PolicyTerms(Collector):
    def __init__(self, spec: EstimationSpec, sums: Accumulator, scratch: Location) -> None:
        self._rankers = spec.rankers
        self._drivers = [Driver(spec, weighting, sums) for weighting in spec.weightings()]

    def add(self, ranked: RankedBatch) -> None:
        batch = ranked.batch
        shown = (batch.position != UNSHOWN).astype(np.float64)
        ratios = {LOGGED: shown}
        for ranker in self._rankers:
            own = batch.values[f"probability:{ranker.column}"] if ranker.column else ranker.source
            ratios[ranker.name] = shown * own / batch.values["logging_probability"]
        units = ranked.units_of(ranked.all)
        for driver in self._drivers:
            used = {(name, METRIC): clipped_at(own, driver.clip) for name, own in ratios.items()}
            means = {}
            for (name, _), own in used.items():
                # An impression that showed nothing counts as the expected weight, 1.
                mean = batch.per_impression(own) / np.maximum(batch.shown, 1) + (batch.shown == 0)
                means[mean_weight(name)] = batch.per_row(mean / batch.lengths)
            reward = driver.weighting.reward
            observed = Observed(ranked.rewards(reward), shown, batch.position)
            rows = WeightedRows(Placement(batch.impression_index, units, used), observed)
            driver.add({driver.assumption.model: rows}.__getitem__, means)
            rewarded = ranked.rows(RowSet.REWARDED, reward)
            weights: dict[Column, Array] = {(n,): rewarded.take(own) for n, own in ratios.items()}
            driver.add_weights(weights, ranked.units_of(rewarded))
            driver.extremes.meet(driver.extremes.pairs, used, shown, units)

    def finish(self) -> dict[str, Spill]:
        for driver in self._drivers:
            driver.finish()
        return {}
