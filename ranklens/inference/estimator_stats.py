"""What a summary says for one estimator, one reward and one curve.

Every array has the whole log as entry 0, and then each segment of `--by`.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ranklens.arrays import Array
from ranklens.estimators.base import Estimator
from ranklens.estimators.registry import estimator_named
from ranklens.inference.intervals import (
    Confidence,
    Interval,
    Linearized,
    Moments,
    divided,
    interval,
)
from ranklens.options import LOGGED
from ranklens.summary.keys import GOAL, IMPRESSIONS, SHOWN, TableKey, Term, Weighting, gain
from ranklens.summary.moments import over_units
from ranklens.summary.segments import OWN_UNIT
from ranklens.summary.summary import Summary
from ranklens.summary.table import Column


@dataclass(frozen=True)
class SummaryStats:
    """What all estimators share, each part worked out once."""

    summary: Summary
    _moments: dict[Weighting, Moments] = field(default_factory=dict)
    _columns: dict[TableKey, dict[Column, Array]] = field(default_factory=dict)
    _multipliers: dict[Confidence, Array] = field(default_factory=dict)

    @cached_property
    def segments(self) -> list[int | None]:
        count = len(self.summary.aggregates.segments) if self.summary.settings.by else 0
        return [None, *range(count)]

    def column(self, key: TableKey, *column: str) -> Array:
        """Its sum or maximum in each segment. 0 if nothing was ever added to the table."""
        if not (table := self.summary.aggregates.tables.get(key)):
            return np.zeros(len(self.segments))
        if key not in self._columns:
            values = table.by_segment(len(self.summary.aggregates.segments))[: len(self.segments)]
            self._columns[key] = dict(zip(table.columns, values.T, strict=True))
        return self._columns[key][column]

    def traffic(self, *column: str) -> Array:
        return self.column(TableKey("traffic"), *column)

    @cached_property
    def unit_counts(self) -> list[tuple[float, float | None, float]]:
        """The units, what any clusters are worth in equal ones, and the impressions."""
        counts: list[tuple[float, float | None, float]] = []
        for segment in self.segments:
            table = self.summary.table("units", segment)
            sizes, alone = table["impressions"], table.own_keys == OWN_UNIT
            effective = sizes.sum() ** 2 / (sizes ** np.where(alone, 1, 2)).sum()
            units = np.where(alone, sizes, 1).sum()
            counts.append((units, None if alone.all() else effective, sizes.sum()))
        return counts

    def multiplier(self, confidence: Confidence) -> Array:
        if confidence not in self._multipliers:
            found = [confidence.multiplier(*counts) for counts in self.unit_counts]
            self._multipliers[confidence] = np.array(found)
        return self._multipliers[confidence]

    def moments(self, weighting: Weighting) -> Moments:
        if weighting not in self._moments:
            self._moments[weighting] = self._find_moments(weighting)
        return self._moments[weighting]

    def _find_moments(self, weighting: Weighting) -> Moments:
        tables = self.summary.aggregates.tables
        parts = [tables.get(TableKey(name, weighting)) for name in ("terms", "buckets")]
        # A pooled estimator has no terms at all if nothing was rewarded.
        terms = (IMPRESSIONS, *(parts[0] or tables[TableKey("terms", Weighting())]).columns)
        size, rows = len(terms), []
        for segment in self.segments if weighting.curve == SHOWN else [None]:
            own, buckets = (part and part.of(segment) for part in parts)
            rows.append(over_units(self.summary.table("units", segment), own, buckets, size))
        merged = np.array([rows])
        count, mean = merged[..., 0], merged[..., 1 : 1 + size]
        products = merged[..., 1 + size :].reshape(1, -1, size, size)
        if weighting.curve != SHOWN:
            # Only the whole log's spread was kept. A segment's changes in the same proportion.
            shown = self.moments(weighting._replace(curve=SHOWN)).of(map(Term._make, terms))
            ratio = divided(products[0, 0].diagonal(), shown.products[0, 0].diagonal())
            scale = np.sqrt(np.nan_to_num(ratio, nan=1))
            products = np.hstack([products, shown.products[:, 1:] * np.outer(scale, scale)])
            totals = [self.column(TableKey("totals", weighting), *term) for term in terms[1:]]
            count = shown.count
            mean = np.array([self.traffic("impressions"), *totals]).T / count[..., None]
        covariance = np.zeros(products.shape)
        if errors := tables.get(TableKey("fit_errors", weighting)):
            for number, segment in enumerate(self.segments):
                found = errors.of(segment).ordered(terms[1:])
                covariance[0, number, 1:, 1:] = found.T @ found
        return Moments(terms, count, mean, products, covariance)


@dataclass(frozen=True)
class EstimatorStats:
    shared: SummaryStats
    name: str = "ips"
    clipped: bool = False
    reward: str = GOAL
    curve: str = SHOWN

    @property
    def summary(self) -> Summary:
        return self.shared.summary

    @cached_property
    def estimator(self) -> Estimator:
        return estimator_named(self.name, self.summary.settings.of_policies)

    @cached_property
    def _weightings(self) -> list[Weighting]:
        """That of the whole log, then that of the segments if it is another."""
        whole = Weighting(
            self.estimator.terms_of, self.clipped, reward=self.reward, curve=self.curve
        )
        apart = self.estimator.pooled and self.summary.settings.by
        return [whole, whole._replace(per_segment=True)] if apart else [whole]

    def _column(self, name: str, *column: str, **changed: Any) -> Array:
        keys = [TableKey(name, w._replace(**changed)) for w in self._weightings]
        whole, segments = (self.shared.column(key, *column) for key in (keys[0], keys[-1]))
        return np.append(whole[0], segments[1:])

    @cached_property
    def moments(self) -> Moments:
        whole, *others = map(self.shared.moments, self._weightings)
        if not others:
            return whole
        segments = others[0].of(map(Term._make, whole.terms))
        joined: dict[str, Any] = {
            name: np.hstack([getattr(whole, name)[:, :1], getattr(segments, name)[:, 1:]])
            for name in ("mean", "products", "fit_covariance")
        }
        return replace(whole, **joined)

    def terms_of(self, metric: str, *rankers: str) -> list[Term]:
        """Those that these rankers' values are made of."""
        gains = [gain(ranker, metric) for ranker in (LOGGED, *rankers)]
        return gains + [self.estimator.denominator(ranker) for ranker in rankers]

    def value(self, moments: Moments, ranker: str, metric: str) -> Linearized:
        return total_gain(moments, ranker, metric) / moments.term(
            self.estimator.denominator(ranker)
        )

    def estimate(self, ranker: str, metric: str, confidence: Confidence) -> Interval:
        moments = self.moments.of(self.terms_of(metric, ranker))
        value = self.value(moments, ranker, metric)
        return interval(moments, value, self.shared.multiplier(confidence))

    def mean(self, term: Term, confidence: Confidence) -> Interval:
        """Per impression."""
        moments = self.moments.of([term])
        mean = moments.term(term) / moments.term(IMPRESSIONS)
        return interval(moments, mean, self.shared.multiplier(confidence))

    def of_reward(self, name: str) -> Array:
        """A column of the traffic that each reward has."""
        return self.shared.traffic(name, *([] if self.reward == GOAL else [self.reward]))

    @cached_property
    def typical_reward(self) -> Array:
        """The size of the reward that a unit of reward most likely belongs to; 1 for clicks."""
        sizes = divided(self.of_reward("reward_squared"), self.of_reward("reward"))
        return np.asarray(np.nan_to_num(sizes, nan=1.0 if np.isnan(sizes[0]) else sizes[0]))

    def extreme(self, ahead: str, behind: str, metric: str) -> Array:
        """The most that one more reward could favour one ranker over the other."""
        table = self.summary.aggregates.tables[TableKey("extremes", self._weightings[0])]
        if (ahead, behind, metric) not in table.columns:  # then that by way of `logged` bounds it
            return self.extreme(ahead, LOGGED, metric) + self.extreme(LOGGED, behind, metric)
        return np.asarray(self._column("extremes", ahead, behind, metric) * self.typical_reward)

    def _weight_total(self, name: str, ranker: str) -> Array:
        return self._column(
            "weights", name, *([ranker] if self.summary.settings.of_policies else [])
        )

    def ess(self, ranker: str) -> Array:
        total, squares = (self._weight_total(n, ranker) for n in ("weight", "weight_squared"))
        return np.asarray(np.nan_to_num(divided(total**2, squares)))

    def n_clipped(self, ranker: str) -> Array:
        return self._weight_total("clipped", ranker)

    def rerank_only(self, ranker: str, but_for: float = 0.0) -> bool:
        """Whether it knows only the shown rows, but for this share of the impressions."""
        if ranker == LOGGED or self.summary.settings.of_policies:
            return False
        coverage = self.summary.table("coverage")
        return coverage.total("knows_unshown", ranker) <= but_for * coverage.total("impressions")

    def unshown_discount(self, ranker: str, metric: str) -> Array:
        """Summed over the impressions: the discount on places whose document was not shown."""
        if self.summary.settings.of_policies:
            return np.zeros(len(self.shared.segments))
        total = self.shared.traffic("unshown", ranker, metric)
        if self.estimator.pooled:
            never = self._column("unshown", ranker, metric, clipped=False, reward=GOAL, curve=SHOWN)
            total = np.minimum(total, never)
        return np.where(total > 1e-9 * self.shared.traffic("offered", metric), total, 0)

    def unshown_share(self, ranker: str, metric: str) -> Array:
        """NaN for a ranker that knows only the shown rows."""
        unshown = self.unshown_discount(ranker, metric)
        if self.rerank_only(ranker):
            return unshown * np.nan
        if not unshown.any():
            return unshown
        share = divided(unshown, self.shared.traffic("offered", metric))
        return np.asarray(np.minimum(np.nan_to_num(share), 1))


def over_logged(moments: Moments, ranker: str, metric: str) -> Linearized:
    return moments.term(gain(ranker, metric)) * (0 if ranker == LOGGED else 1)


def total_gain(moments: Moments, ranker: str, metric: str) -> Linearized:
    return moments.term(gain(LOGGED, metric)) + over_logged(moments, ranker, metric)


def defined(value: float) -> float | None:
    return float(value) + 0.0 if math.isfinite(value) else None
