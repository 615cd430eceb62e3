"""What a summary says for one estimator and one segment: values, differences and their spread."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranklens.arrays import Array
from ranklens.estimators.base import Estimator
from ranklens.estimators.registry import estimator_named
from ranklens.inference.intervals import Linearized, Moments, PseudoObservation
from ranklens.options import LOGGED
from ranklens.results.base import SegmentLabels
from ranklens.summary.keys import IMPRESSIONS, TableKey, Weighting, gain
from ranklens.summary.moments import over_units
from ranklens.summary.segments import OWN_UNIT
from ranklens.summary.summary import Summary
from ranklens.summary.table import Column, Table


@dataclass(frozen=True)
class EstimatorStats:
    summary: Summary
    name: str = "ips"
    clipped: bool = False
    segment: int | None = None

    @cached_property
    def estimator(self) -> Estimator:
        return estimator_named(self.name, self.summary.settings.of_policies)

    @cached_property
    def weighting(self) -> Weighting:
        per_segment = self.estimator.pooled and self.segment is not None
        return Weighting(self.estimator.terms_of, self.clipped, per_segment)

    @property
    def labels(self) -> SegmentLabels | None:
        if self.segment is None:
            return None
        labels = self.summary.aggregates.segments[self.segment]
        return dict(zip(self.summary.settings.by, labels, strict=True))

    def _table(self, name: str, weighting: Weighting | None = None) -> Table | None:
        """None if nothing was ever added to it."""
        table = self.summary.aggregates.tables.get(TableKey(name, weighting or self.weighting))
        return table and table.of(self.segment)

    @cached_property
    def traffic(self) -> Table:
        return self.summary.table("traffic", self.segment)

    @property
    def impressions(self) -> int:
        return round(self.traffic.total("impressions"))

    @cached_property
    def moments(self) -> Moments:
        units, own = self.summary.table("units", self.segment), self._table("terms")
        terms = (own or self.summary.aggregates.tables[TableKey("terms", Weighting())]).columns
        size = len(terms) + 1
        merged = over_units(units, own, self._table("buckets"), size)
        alone = units.own_keys == OWN_UNIT
        squared_sizes = float((units["impressions"] ** np.where(alone, 1, 2)).sum())
        return Moments(
            columns={term: number for number, term in enumerate((IMPRESSIONS, *terms))},
            count=float(merged[0]),
            mean=merged[1 : 1 + size],
            products=merged[1 + size :].reshape(size, size),
            effective_count=None if alone.all() else self.impressions**2 / squared_sizes,
            fit_errors=np.pad(self._fit_errors(terms), ((0, 0), (1, 0))),
        )

    def _fit_errors(self, terms: tuple[Column, ...]) -> Array:
        errors = [np.zeros((0, len(terms)))]
        if gradient := self._table("gradient"):
            curves = (self.summary.settings.propensities or {})["curves"]
            places, numbers = np.divmod(gradient.own_keys, len(curves))
            for number in np.unique(numbers).tolist():
                if loadings := curves[number].get("loadings"):
                    own = numbers == number
                    at_places = np.array(loadings).take(places[own] - 1, axis=0, mode="clip")
                    errors.append(at_places.T @ gradient.ordered(terms)[own])
        return np.concatenate(errors)

    def denominator(self, moments: Moments, ranker: str) -> Linearized:
        return moments.term(self.estimator.denominator(ranker))

    def value(self, moments: Moments, ranker: str, metric: str) -> Linearized:
        total = moments.term(gain(LOGGED, metric)) + _over_logged(moments, ranker, metric)
        return total / self.denominator(moments, ranker)

    def difference(self, moments: Moments, ranker: str, baseline: str, metric: str) -> Linearized:
        if self.estimator.denominator(ranker) != self.estimator.denominator(baseline):
            return self.value(moments, ranker, metric) - self.value(moments, baseline, metric)
        gap = _over_logged(moments, ranker, metric) - _over_logged(moments, baseline, metric)
        _, worst, best = self.pseudo_observation(ranker, baseline, metric)
        # Rankers that agree on every shown row differ by exactly 0, not by rounding.
        if not (worst or best) and abs(gap.value) <= 1e-9 * self.typical_reward:
            gap *= 0
        return gap / self.denominator(moments, ranker)

    @cached_property
    def typical_reward(self) -> float:
        """The size of the reward that a unit of reward most likely belongs to; 1 for clicks."""
        for traffic in (self.traffic, self.summary.table("traffic")):
            if traffic.total("reward"):
                return traffic.total("reward_squared") / traffic.total("reward")
        return 1.0

    @cached_property
    def _extremes(self) -> Table | None:
        return self._table("extremes")

    def pseudo_observation(self, ranker: str, baseline: str, metric: str) -> PseudoObservation:
        assert self._extremes
        return PseudoObservation(
            gain(ranker, metric),
            worst=-self._extremes.total(baseline, ranker, metric) * self.typical_reward,
            best=self._extremes.total(ranker, baseline, metric) * self.typical_reward,
        )

    @cached_property
    def _weights(self) -> Table | None:
        return self._table("weights")

    def _weight_total(self, name: str, ranker: str) -> float:
        own = (ranker,) if self.summary.settings.of_policies else ()
        return self._weights.total(name, *own) if self._weights else 0.0

    def ess(self, ranker: str) -> float:
        squares = self._weight_total("weight_squared", ranker)
        return self._weight_total("weight", ranker) ** 2 / squares if squares else 0.0

    def n_clipped(self, ranker: str) -> int:
        return round(self._weight_total("clipped", ranker))

    def rerank_only(self, ranker: str) -> bool:
        return self.reranks(ranker, 0)

    def reranks(self, ranker: str, but_for: float = 0.05) -> bool:
        """Whether it knows only the shown rows, but for this share of the impressions."""
        if ranker == LOGGED or self.summary.settings.of_policies:
            return False
        coverage = self.summary.table("coverage")
        return coverage.total("knows_unshown", ranker) <= but_for * coverage.total("impressions")

    def unshown_discount(self, ranker: str, metric: str) -> float:
        """Summed over the impressions: the discount on places whose document was not shown."""
        if self.summary.settings.of_policies:
            return 0.0
        total = self.traffic.total("unshown", ranker, metric)
        if never_shown := self._table("unshown", self.weighting._replace(clipped=False)):
            total = min(total, never_shown.total(ranker, metric))
        return total if total > 1e-9 * self.traffic.total("offered", metric) else 0.0

    def unshown_share(self, ranker: str, metric: str) -> float | None:
        if self.rerank_only(ranker):
            return None
        unshown = self.unshown_discount(ranker, metric)
        return min(1.0, unshown / self.traffic.total("offered", metric)) if unshown else 0.0


def _over_logged(moments: Moments, ranker: str, metric: str) -> Linearized:
    return moments.term(gain(ranker, metric)) * (0 if ranker == LOGGED else 1)


def defined(value: float) -> float | None:
    return value + 0.0 if math.isfinite(value) else None
