"""The one loop behind every estimator: from rows to the sums that an interval needs.

For each row it multiplies the estimated attractiveness by each ranker's discount, and sums those
terms per impression. It keeps their moments, their largest possible values (`extremes.py`), and,
if the propensities were fitted, how they move with each fitted parameter.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from ranklens.arrays import Array
from ranklens.click_models.base import ClickModel
from ranklens.estimators.base import RowSet
from ranklens.estimators.extremes import Extremes, Pair, clipped_at
from ranklens.estimators.placement import WeightedRows
from ranklens.estimators.spec import EstimationSpec
from ranklens.options import LOGGED, PLACEBO
from ranklens.summary.aggregates import Accumulator
from ranklens.summary.fit_errors import fit_errors, loadings_of
from ranklens.summary.keys import ATTRACTIVENESS, SHOWN, TableKey, Term, Weighting, gain
from ranklens.summary.moments import add_moments
from ranklens.summary.segments import Units
from ranklens.summary.table import Column, Table

_STEP = 2.0**-16  # of a numerical derivative, which is exact for an estimator linear in the weight

Gaps = dict[Term, tuple[str, str | None]]
"""For each gain, the ranker whose discount it adds, and any whose discount it takes off."""


class Driver:
    """Fills the tables of one weighting."""

    def __init__(self, spec: EstimationSpec, weighting: Weighting, sums: Accumulator) -> None:
        self.weighting = weighting
        self.estimator = spec.estimator(weighting.estimator)
        self.assumption = spec.assumptions[weighting.reward][weighting.curve]
        self.clip = spec.options.clip if weighting.clipped else None
        self.extremes = Extremes(spec.pairs, spec.metric_names, self.clip)
        self.rows = self.estimator.rows
        if self.rows is RowSet.REWARDED and any(m.has_trust_bias for m in self.assumption.models):
            self.rows = RowSet.SHOWN
        self._spec = spec
        self._sums = sums
        self._gaps = self._gaps_by_model()
        self._gradients: dict[ClickModel, Table] = {}
        self._keeps_total = any(
            other.terms_of == self.estimator.name and other.denominator(LOGGED) == ATTRACTIVENESS
            for other in self.estimator.registry.values()
        )

    def _gaps_by_model(self) -> dict[ClickModel, Gaps]:
        """A candidate with a model of its own uses it for where it differs from the baseline."""
        spec, assumption, baseline = self._spec, self.assumption, self._spec.options.baseline
        rankers = [LOGGED, *spec.names]
        if self.estimator.name == "ips" and self.weighting.curve == SHOWN and spec.metrics:
            rankers.append(PLACEBO)
        gaps: dict[ClickModel, Gaps] = {model: {} for model in assumption.models}
        for ranker, metric in product(rankers, spec.metric_names):
            term = gain(ranker, metric)
            if ranker in assumption.own:
                gaps[assumption.own[ranker]][term] = ranker, baseline
                if baseline != LOGGED:
                    gaps[assumption.model][term] = baseline, LOGGED
            else:
                gaps[assumption.model][term] = ranker, None if ranker == LOGGED else LOGGED
        return gaps

    def pairs_under(self, model: ClickModel) -> list[Pair]:
        """The pairs of rankers whose extremes this model's weights decide."""
        own = self.assumption.own
        if model is self.assumption.model:
            return [pair for pair in self.extremes.pairs if not own.keys() & set(pair)]
        return [pair for pair in self.extremes.pairs if model in map(own.get, pair)]

    def add(
        self,
        rows_under: Callable[[ClickModel], WeightedRows],
        others: Mapping[Term, Array] | None = None,
    ) -> None:
        """`others` are further terms of the rows, which no reward enters."""
        terms = dict(others or {})
        for model in self._gaps:
            rows = rows_under(model)
            attractiveness = self.attractiveness(rows)
            for term, values in self._terms(model, rows, attractiveness).items():
                terms[term] = terms[term] + values if term in terms else values
            if model.fitted:
                self._add_gradient(model, rows, attractiveness)
        self._names = tuple(terms)
        totals = rows.placed.per_impression(list(terms.values()))
        add_moments(self._sums, self.weighting, self._names, totals, rows.placed.impression_units)

    def attractiveness(self, rows: WeightedRows) -> Array:
        reward = rows.observed.reward
        return self._estimate(rows, reward - rows.trust.expected if rows.trust else reward)

    def _estimate(self, rows: WeightedRows, reward: Array, factor: float = 1) -> Array:
        weight = rows.observed.weight if factor == 1 else rows.observed.weight * factor
        observed = replace(rows.observed, reward=reward, weight=clipped_at(weight, self.clip))
        return self.estimator.attractiveness(observed)

    def _terms(self, model: ClickModel, rows: WeightedRows, per_row: Array) -> dict[Term, Array]:
        gaps = self._gaps[model].items()
        terms = {term: per_row * rows.placed.gap(*rankers, term.metric) for term, rankers in gaps}
        if self._keeps_total and model is self.assumption.model:
            return {ATTRACTIVENESS: per_row} | terms
        return terms

    def _add_gradient(self, model: ClickModel, rows: WeightedRows, attractiveness: Array) -> None:
        """How the sum of each term moves with the logarithm of each fitted parameter."""
        placed, reward, at_position = rows.placed, rows.observed.reward, rows.parameters[LOGGED]
        segments = None if placed.units.only is not None else placed.units.segments

        def by(parameters: Array, slopes: Mapping[Term, Array]) -> Table:
            table = Table.sums(parameters, slopes, segments)
            return table if placed.units.only is None else table.in_segment(placed.units.only)

        plain = self._estimate(rows, reward) if rows.trust else attractiveness
        terms = self._terms(model, rows, (self._estimate(rows, reward, 1 - _STEP) - plain) / _STEP)
        slopes = model.divided_by_parameter(placed.impression, list(terms.values()))
        tables = [by(at_position, dict(zip(terms, slopes, strict=True)))]
        if rows.trust:  # b is the parameter at position 0, and is not in logarithms
            per_unit = self._estimate(rows, reward - rows.trust.per_unit) - plain
            tables.append(by(at_position % len(model.curves), self._terms(model, rows, per_unit)))
        # Under clicks@k the discount is a fitted parameter too, at the ranker's own place.
        metrics = [str(metric) for metric in self._spec.metrics if metric.needs_curve]
        for metric, (ranker, parameters) in product(metrics, rows.parameters.items()):
            own = attractiveness * placed.discounts[ranker, metric]
            moved = dict.fromkeys(terms, np.zeros(len(own)))
            for term, (added, taken_off) in self._gaps[model].items():
                if term.metric == metric and ranker in (added, taken_off):
                    moved[term] = own if ranker == added else -own
            tables.append(by(parameters, moved))
        if model in self._gradients:
            tables.append(self._gradients[model])
        self._gradients[model] = Table.combined(tables)

    def add_weights(self, weights: Mapping[Column, Array], units: Units) -> None:
        """What ESS and the clipped count need, from the rewarded rows' weights.

        Each key ends its columns' names: a ranker if each has weights of its own, else nothing.
        """
        sums = {}
        for whose, unclipped in weights.items():
            used = clipped_at(unclipped, self.clip)
            sums["weight", *whose] = units.total(used)
            sums["weight_squared", *whose] = units.total(used * used)
            sums["clipped", *whose] = np.zeros(units.segment_count)
            if self.clip:  # 1 / (1 / 49) is a hair above 49, and is not clipped by 49
                sums["clipped", *whose] = units.total(unclipped > self.clip * (1 + 1e-12))
        self._keep("weights", Table.per_segment("sum", sums))

    def finish(self) -> None:
        if extremes := self.extremes.table():
            self._keep("extremes", extremes)
        for model, gradient in self._gradients.items():
            loadings = [loadings_of(c.loadings, c.trust_loadings) for c in model.curves]
            self._keep("fit_errors", fit_errors(gradient, loadings, self._names, model.fit))

    def _keep(self, name: str, table: Table) -> None:
        self._sums.add(TableKey(name, self.weighting), table)
