"""Feeds the driver with each batch's rows, for every estimator that takes them as they are."""

from functools import partial

from ranklens.collectors.base import Collector, RankedBatch
from ranklens.collectors.extremes import contenders
from ranklens.estimators.base import RowSet
from ranklens.estimators.driver import Driver
from ranklens.estimators.spec import EstimationSpec
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill
from ranklens.summary.aggregates import Accumulator
from ranklens.summary.keys import SHOWN


def _meet_extremes(driver: Driver, ranked: RankedBatch) -> None:
    for model in driver.assumption.models:
        found = contenders(driver.extremes, driver.pairs_under(model), ranked, model)
        for pairs, rows, discounts in found:
            weights = ranked.weights(rows, model)
            driver.extremes.meet(pairs, discounts, weights, ranked.units_of(rows))


class Terms(Collector):
    def __init__(self, spec: EstimationSpec, sums: Accumulator, scratch: Location) -> None:
        self.spec = spec
        self._drivers = [Driver(spec, weighting, sums) for weighting in spec.weightings()]

    def add(self, ranked: RankedBatch) -> None:
        for driver in self._drivers:
            reward, assumption = driver.weighting.reward, driver.assumption
            driver.add(partial(ranked.weighted, driver.rows, reward, driver.estimator.columns))
            if driver.weighting.curve == SHOWN:
                rewarded = ranked.rows(RowSet.REWARDED, reward)
                weights = ranked.weights(rewarded, assumption.model)
                driver.add_weights({(): weights}, ranked.units_of(rewarded))
            if not self.spec.by_position:
                _meet_extremes(driver, ranked)

    def finish(self) -> dict[str, Spill]:
        for driver in self._drivers:
            driver.finish()
        return {}
