"""What the collectors share: a batch with its rankings, worked out once for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ranklens.arrays import Array
from ranklens.estimators.base import Estimator, Observed, RowSet
from ranklens.estimators.placement import Discounts, Placement
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.metrics import Discount
from ranklens.options import LOGGED
from ranklens.rankers.candidates import rankings_of
from ranklens.rankers.ranking import Ranking
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill
from ranklens.summary.aggregates import Accumulator
from ranklens.summary.segments import Units


class RankedBatch:
    def __init__(self, batch: Batch, units: Units, spec: EstimationSpec) -> None:
        self.batch = batch
        self.units = units
        self.propensities = spec.model.propensities(batch)
        self.rewarded = Selection(batch, batch.rewarded)
        self.all = Selection(batch)
        self._spec = spec
        self._placements: dict[RowSet, Placement] = {}

    @cached_property
    def shown(self) -> Selection:
        if self.batch.all_shown:
            return self.all
        return Selection(self.batch, np.flatnonzero(self.batch.position != UNSHOWN))

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        """Of `logged`, each candidate and the placebo."""
        return rankings_of(self.batch, self._spec.rankers, self._spec.options.missing != "zero")

    @cached_property
    def metrics(self) -> dict[str, Discount]:
        table, curve_index = self.propensities.table, self.propensities.curve_index
        return {str(metric): metric.discount(table, curve_index) for metric in self._spec.metrics}

    def rows(self, which: RowSet) -> Selection:
        rows: Selection = getattr(self, which.value)
        return rows

    def discounts(self, rows: Selection, rankers: Iterable[str]) -> Discounts:
        return {
            (ranker, metric): self.rankings[ranker].discounts(rows, discount)
            for ranker in rankers
            for metric, discount in self.metrics.items()
        }

    def parameters(self, rows: Selection) -> dict[str, Array]:
        """See `Placement.parameters`."""
        if not self._spec.model.fitted:
            return {}
        places = {LOGGED: rows.position}
        if any(metric.needs_curve for metric in self._spec.metrics):
            places |= {name: self.rankings[name].places(rows) for name in self._spec.names}
        return {
            name: self.propensities.parameters(rows, np.minimum(own, self.batch.deepest))
            for name, own in places.items()
        }

    def placement(self, which: RowSet) -> Placement:
        if which not in self._placements:
            rows = self.rows(which)
            self._placements[which] = Placement(
                impression=rows.impression_index,
                units=self.units.take(rows.impression_index),
                discounts=self.discounts(rows, self.rankings),
                parameters=self.parameters(rows),
            )
        return self._placements[which]

    def weights(self, rows: Selection) -> Array:
        """0 for a row that was not shown."""
        if rows is not self.all or self.batch.all_shown:
            return self.propensities.weights(rows)
        weights = np.zeros(len(rows))
        weights[self.shown.indices] = self.propensities.weights(self.shown)
        return weights

    def observed(self, estimator: Estimator) -> Observed:
        rows, values = self.rows(estimator.rows), self.batch.values
        return Observed(
            reward=rows.take(self.batch.reward).astype(np.float64),
            weight=self.weights(rows),
            position=rows.position,
            columns={name: rows.take(values[f"number:{name}"]) for name in estimator.columns},
        )


class Collector(ABC):
    def __init__(self, spec: EstimationSpec, sums: Accumulator, scratch: Location) -> None:
        self.spec = spec
        self.sums = sums

    @abstractmethod
    def add(self, ranked: RankedBatch) -> None: ...

    def finish(self) -> dict[str, Spill]:
        """Add any last tables, and return the rows that it left on disk for a later step."""
        return {}
