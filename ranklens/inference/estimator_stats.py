"""What a summary says for one estimator and one segment."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranklens.arrays import Array
from ranklens.estimators.terms import family_name
from ranklens.inference.intervals import IMPRESSIONS, Linearized, Moments, PseudoObservation
from ranklens.options import LOGGED
from ranklens.results.base import SegmentLabels
from ranklens.summary.segments import OWN_UNIT
from ranklens.summary.summary import Summary
from ranklens.summary.table import Table, merged_moments, moments_of


@dataclass(frozen=True)
class EstimatorStats:
    summary: Summary
    estimator: str
    clipped: bool = False
    segment: int | None = None

    @property
    def labels(self) -> SegmentLabels | None:
        if self.segment is None:
            return None
        return dict(
            zip(
                self.summary.settings.by,
                self.summary.aggregates.segments[self.segment],
                strict=True,
            )
        )

    def _table(self, name: str, clipped: bool | None = None) -> Table | None:
        """None if nothing was ever added to it."""
        clipped = self.clipped if clipped is None else clipped
        name = f"{family_name(self.estimator, clipped, self.segment is not None)}/{name}"
        return (
            self.summary.table(name, self.segment)
            if name in self.summary.aggregates.tables
            else None
        )

    @cached_property
    def traffic(self) -> Table:
        return self.summary.table("traffic", self.segment)

    @property
    def impressions(self) -> int:
        return round(self.traffic.total("impressions"))

    @cached_property
    def sample(self) -> Moments:
        units, own, buckets = (
            self.summary.table("units", self.segment),
            self._table("terms"),
            self._table("buckets"),
        )
        columns = (own or self.summary.aggregates.tables["ips/terms"]).columns
        size = len(columns) + 1
        alone = units.own_keys == OWN_UNIT
        # Impressions with terms, those without, and buckets; each with the impressions as term 0.
        rows = np.zeros((3, 1 + size + size * size))
        if own and len(own.values):
            rows[0, 0], rows[0, 2 : 1 + size] = own.values[0, 0], own.values[0, 1:size]
            rows[0, 1 + size :].reshape(size, size)[1:, 1:] = own.values[0, size:].reshape(
                size - 1, -1
            )
        rows[1, 0], rows[:2, 1] = units[IMPRESSIONS][alone].sum() - rows[0, 0], 1
        if not alone.all():
            sums = np.zeros((size, OWN_UNIT + 1))
            sums[0, units.own_keys] = units[IMPRESSIONS]
            if buckets:
                sums[1:, buckets.own_keys] = [buckets[column] for column in columns]
            rows[2] = moments_of(sums[:, units.own_keys[~alone]])
        merged = merged_moments(rows, np.array([0, 3]), size)[0]
        return Moments(
            {column: number for number, column in enumerate((IMPRESSIONS, *columns))},
            float(merged[0]),
            merged[1 : 1 + size],
            merged[1 + size :].reshape(size, size),
            None
            if alone.all()
            else self.impressions**2 / float((units[IMPRESSIONS] ** np.where(alone, 1, 2)).sum()),
            self._fit_errors(columns),
        )

    def _fit_errors(self, columns: tuple[tuple[str, ...], ...]) -> Array:
        errors, gradient = [np.zeros((0, len(columns) + 1))], self._table("gradient")
        if gradient:
            curves = (self.summary.settings.propensities or {})["curves"]
            places, numbers = np.divmod(gradient.own_keys, len(curves))
            slopes = np.array([np.zeros(len(places)), *(gradient[column] for column in columns)]).T
            for number in np.unique(numbers).tolist():
                if loadings := curves[number].get("loadings"):
                    own = numbers == number
                    errors.append(
                        np.array(loadings).take(places[own] - 1, axis=0, mode="clip").T
                        @ slopes[own]
                    )
        return np.concatenate(errors)

    def denominator(self, sample: Moments, ranker: str) -> Linearized:
        if self.estimator != "snips":
            return sample.term(*IMPRESSIONS)
        return (
            sample.term("weight", ranker)
            if self.summary.settings.randomised_candidates
            else sample.term("reward")
        )

    @staticmethod
    def _gain_over_logged(sample: Moments, ranker: str, metric: str) -> Linearized:
        return sample.term("gain", ranker, metric) * (ranker != LOGGED)

    def value(self, sample: Moments, ranker: str, metric: str) -> Linearized:
        gain = sample.term("gain", LOGGED, metric) + self._gain_over_logged(sample, ranker, metric)
        return gain / self.denominator(sample, ranker)

    def difference(self, sample: Moments, ranker: str, baseline: str, metric: str) -> Linearized:
        if self.estimator == "snips" and self.summary.settings.randomised_candidates:
            return self.value(sample, ranker, metric) - self.value(sample, baseline, metric)
        gap = self._gain_over_logged(sample, ranker, metric) - self._gain_over_logged(
            sample, baseline, metric
        )
        # Rankers that agree on every shown row differ by exactly 0, not by rounding.
        pseudo_observation = self.pseudo_observation(ranker, baseline, metric)
        return (
            gap
            * bool(pseudo_observation.worst or pseudo_observation.best)
            / self.denominator(sample, ranker)
        )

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
        worst, best = (
            self._extremes.total(baseline, ranker, metric),
            self._extremes.total(ranker, baseline, metric),
        )
        return PseudoObservation(
            ("gain", ranker, metric), -worst * self.typical_reward, best * self.typical_reward
        )

    @cached_property
    def _weights(self) -> Table | None:
        return self._table("weights")

    def _weight_total(self, name: str, ranker: str) -> float:
        own = (ranker,) if self.summary.settings.randomised_candidates else ()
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
        if ranker == LOGGED or self.summary.settings.randomised_candidates:
            return False
        coverage = self.summary.aggregates.tables["coverage"]
        return coverage.total("knows_unshown", ranker) <= but_for * coverage.total("impressions")

    def unshown_discount(self, ranker: str, metric: str) -> float:
        """Summed over the impressions: the discount on places whose document was not shown."""
        if self.summary.settings.randomised_candidates:
            return 0.0
        total = self.traffic.total("unshown", ranker, metric)
        if never_shown := self._table("unshown", clipped=False):
            total = min(total, never_shown.total(ranker, metric))
        return total if total > 1e-9 * self.traffic.total("offered", metric) else 0.0

    def unshown_share(self, ranker: str, metric: str) -> float | None:
        if self.rerank_only(ranker):
            return None
        unshown = self.unshown_discount(ranker, metric)
        return min(1.0, unshown / self.traffic.total("offered", metric)) if unshown else 0.0


def defined(value: float) -> float | None:
    return value + 0.0 if math.isfinite(value) else None
