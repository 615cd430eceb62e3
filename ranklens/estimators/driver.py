"""The one loop behind every estimator: from rows to the sums that an interval needs.

For each row it multiplies the estimated attractiveness by each ranker's discount, and sums those
terms per impression. It keeps their moments, their largest possible values (`extremes.py`), and,
if the propensities were fitted, how they move with each fitted parameter.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ranklens.arrays import Array
from ranklens.click_models.base import ClickModel
from ranklens.estimators.base import Observed
from ranklens.estimators.extremes import Extremes, clipped_at
from ranklens.estimators.placement import Placement
from ranklens.estimators.spec import EstimationSpec
from ranklens.options import LOGGED
from ranklens.summary.aggregates import Accumulator
from ranklens.summary.keys import ATTRACTIVENESS, TableKey, Term, Weighting, gain
from ranklens.summary.moments import add_moments
from ranklens.summary.segments import Units
from ranklens.summary.table import Column, Table

_STEP = 2.0**-16  # of a numerical derivative, which is exact for an estimator linear in the weight


class Driver:
    """Fills the tables of one weighting."""

    def __init__(self, spec: EstimationSpec, weighting: Weighting, sums: Accumulator) -> None:
        self.weighting = weighting
        self.estimator = spec.estimator(weighting.estimator)
        self.model: ClickModel = spec.model
        self.clip = spec.options.clip if weighting.clipped else None
        self.extremes = Extremes(spec.pairs, spec.metric_names, self.clip)
        self._sums = sums
        self._click_metrics = [str(metric) for metric in spec.metrics if metric.needs_curve]
        self._keeps_total = any(
            other.terms_of == self.estimator.name and other.denominator(LOGGED) == ATTRACTIVENESS
            for other in self.estimator.registry.values()
        )

    def add(
        self, placed: Placement, rows: Observed, others: Mapping[Term, Array] | None = None
    ) -> None:
        """`others` are further terms of the rows, which no reward enters."""
        attractiveness = self._attractiveness(rows, rows.weight)
        terms = self._terms(placed, attractiveness) | dict(others or {})
        totals = placed.per_impression(list(terms.values()))
        add_moments(self._sums, self.weighting, tuple(terms), totals, placed.impression_units)
        if self.model.fitted:
            self._keep("gradient", self._gradient(placed, rows, attractiveness))

    def add_weights(self, weights: Mapping[Column, Array], units: Units) -> None:
        """What ESS and the clipped count need, from the rewarded rows' weights.

        Each key ends its columns' names: a ranker if each has weights of its own, else nothing.
        """
        sums = {}
        for whose, unclipped in weights.items():
            used = clipped_at(unclipped, self.clip)
            sums["weight", *whose] = units.total(used)
            sums["weight_squared", *whose] = units.total(used * used)
            # 1 / (1 / 49) is a hair above 49, and is not clipped by 49.
            sums["clipped", *whose] = units.total(unclipped > used * (1 + 1e-12))
        self._keep("weights", Table.per_segment("sum", sums))

    def finish(self) -> None:
        if self.extremes.pairs and self._sums.segments:
            self._keep("extremes", self.extremes.table())

    def _keep(self, name: str, table: Table) -> None:
        self._sums.add(TableKey(name, self.weighting), table)

    def _attractiveness(self, rows: Observed, weight: Array) -> Array:
        return self.estimator.attractiveness(replace(rows, weight=clipped_at(weight, self.clip)))

    def _terms(self, placed: Placement, attractiveness: Array) -> dict[Term, Array]:
        total = {ATTRACTIVENESS: attractiveness} if self._keeps_total else {}
        return total | {term: attractiveness * f for term, f in placed.gain_factors.items()}

    def _gradient(self, placed: Placement, rows: Observed, attractiveness: Array) -> Table:
        """How the sum of each term moves with the logarithm of each fitted parameter."""
        segments = placed.units.segments
        slope = (self._attractiveness(rows, rows.weight * (1 - _STEP)) - attractiveness) / _STEP
        terms = self._terms(placed, slope)
        slopes = self.model.divided_by_parameter(placed.impression, np.array([*terms.values()]))
        by_term = dict(zip(terms, slopes, strict=True))
        tables = [Table.sums(placed.parameters[LOGGED], by_term, segments)]
        # Under clicks@k the discount is a fitted parameter too, at the ranker's own place.
        for metric in self._click_metrics:
            for ranker, parameters in placed.parameters.items():
                moved = dict.fromkeys(terms, np.zeros(len(slope)))
                own = attractiveness * placed.discounts[ranker, metric]
                if ranker == LOGGED:
                    moved |= {gain(other, metric): -own for other in placed.parameters}
                moved[gain(ranker, metric)] = own
                tables.append(Table.sums(parameters, moved, segments))
        return Table.combined(tables)
