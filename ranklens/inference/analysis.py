"""From a summary to the rows of a result: each ranker's value, and each difference."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from ranklens.estimators.registry import DEFAULTS
from ranklens.inference.adjustment import Adjust
from ranklens.inference.contrast import Contrast
from ranklens.inference.estimator_stats import EstimatorStats, SummaryStats, defined
from ranklens.inference.intervals import Confidence
from ranklens.options import LOGGED, Options
from ranklens.results.base import SegmentLabels
from ranklens.results.estimates import Comparison, CurveLift, Estimate
from ranklens.summary.curves import STRONG, WEAK
from ranklens.summary.keys import GOAL, SHOWN
from ranklens.summary.summary import Summary


@dataclass(frozen=True)
class Analysis:
    """The part of a summary that the options ask for."""

    summary: Summary
    options: Options
    candidates: list[str]
    metrics: list[str]
    rewards: list[str]  # the goal, then the guardrails
    clipped: bool
    adjust: Adjust | None = None  # if there are ratings
    _stats: dict[tuple[str, str, str], EstimatorStats] = field(default_factory=dict)

    @property
    def rankers(self) -> list[str]:
        return [LOGGED, *self.candidates]

    @property
    def challengers(self) -> list[str]:
        return [name for name in self.candidates if name != self.options.baseline]

    @cached_property
    def estimators(self) -> list[str]:
        return list(dict.fromkeys(map(str.lower, self.options.estimator or DEFAULTS)))

    @property
    def confidence(self) -> Confidence:
        options = self.options
        return Confidence(1 - options.confidence, options.horizon if options.sequential else None)

    @cached_property
    def shared(self) -> SummaryStats:
        return SummaryStats(self.summary)

    def stats(self, reward: str = GOAL, estimator: str = "", curve: str = SHOWN) -> EstimatorStats:
        """By default, of the first estimator."""
        key = (estimator or self.estimators[0], reward, curve)
        return self._stats.setdefault(
            key, EstimatorStats(self.shared, key[0], self.clipped, *key[1:])
        )

    def curves(self, reward: str) -> list[str]:
        """Those that an answer must hold under, SHOWN first."""
        settings = self.summary.settings
        names = list(settings.curves[reward])
        if not self.options.trust_propensities:
            return names
        # A stated range is taken at its word too. An η that nobody gave has no word to be taken at.
        has_ends = settings.eta_assumed or "eta_range" in (settings.propensities or {})
        return [name for name in names if name == SHOWN or (has_ends and name in (WEAK, STRONG))]

    def reward_name(self, reward: str) -> str:
        return self.summary.goal_name if reward == GOAL else reward

    @cached_property
    def labels(self) -> list[SegmentLabels | None]:
        """Of each entry of an array."""
        by, segments = self.summary.settings.by, self.summary.aggregates.segments
        return [None, *(dict(zip(by, labels, strict=True)) for labels in segments if by)]

    def contrasts(
        self, stats: EstimatorStats, rankers: tuple[str, str], metric: str, confidence: Confidence
    ) -> dict[str, Contrast]:
        """Under each curve."""
        contrasts = {}
        for curve in self.curves(stats.reward):
            rated = stats.reward == GOAL and stats.estimator.terms_of == "ips"
            adjustment = None
            if self.adjust and rated and metric == self.metrics[0]:
                adjustment = self.adjust(*rankers, curve)
            own = self.stats(stats.reward, stats.name, curve)
            contrasts[curve] = Contrast(own, rankers, metric, confidence, adjustment)
        return contrasts

    def estimates(self) -> list[Estimate]:
        """By reward, segment, estimator, metric and ranker."""
        rows: list[Estimate] = []
        for reward in self.rewards:
            which = product(self.estimators, self.metrics, self.rankers)
            series = [self._estimates(self.stats(reward, name), m, r) for name, m, r in which]
            rows += (row for segment in zip(*series, strict=True) for row in segment)
        return rows

    def _estimates(self, stats: EstimatorStats, metric: str, ranker: str) -> Iterator[Estimate]:
        found = stats.estimate(ranker, metric, self.confidence)
        ess, clipped = stats.ess(ranker), stats.n_clipped(ranker)
        unshown, rerank_only = stats.unshown_share(ranker, metric), stats.rerank_only(ranker)
        impressions = self.shared.traffic("impressions")
        for at, labels in enumerate(self.labels):
            yield Estimate(
                ranker=ranker,
                metric=metric,
                estimator=stats.name,
                segment=labels,
                value=defined(found.value[at]),
                std_error=defined(found.std_error[at]),
                ci_low=defined(found.low[at]),
                ci_high=defined(found.high[at]),
                n_clipped=round(clipped[at]),
                ess=float(ess[at]),
                unshown_share=defined(unshown[at]),
                rerank_only=rerank_only,
                impressions=round(impressions[at]),
                clip=self.summary.settings.clip if self.clipped else None,
                reward=self.reward_name(stats.reward),
            )

    def comparisons(
        self, judged: dict[tuple[str, str], list[Comparison]] | None = None
    ) -> list[Comparison]:
        """In the same order. `judged` holds the gate's own rows, by reward and ranker."""
        rows: list[Comparison] = []
        for reward in self.rewards:
            series = []
            for name, metric, ranker in product(self.estimators, self.metrics, self.challengers):
                rankers = ranker, self.options.baseline
                contrasts = self.contrasts(
                    self.stats(reward, name), rankers, metric, self.confidence
                )
                own = self.rows_of(contrasts, rankers, metric)
                if judged and (name, metric) == (self.estimators[0], self.metrics[0]):
                    own[: len(judged[reward, ranker])] = judged[reward, ranker]
                series.append(own)
            rows += (row for segment in zip(*series, strict=True) for row in segment)
        return rows

    def rows_of(
        self, contrasts: dict[str, Contrast], rankers: tuple[str, str], metric: str
    ) -> list[Comparison]:
        """For the whole log, then each segment."""
        shown = contrasts[SHOWN]
        range_low = np.min([contrast.lift.low for contrast in contrasts.values()], axis=0)
        range_high = np.max([contrast.lift.high for contrast in contrasts.values()], axis=0)
        rows = [
            Comparison(
                ranker=rankers[0],
                baseline=rankers[1],
                metric=metric,
                estimator=shown.stats.name,
                segment=labels,
                difference=defined(shown.difference.value[at]),
                std_error=defined(shown.difference.std_error[at]),
                ci_low=defined(shown.difference.low[at]),
                ci_high=defined(shown.difference.high[at]),
                lift=defined(shown.lift.value[at]),
                lift_low=defined(shown.lift.low[at]),
                lift_high=defined(shown.lift.high[at]),
                lift_range_low=defined(range_low[at]),
                lift_range_high=defined(range_high[at]),
                reward=self.reward_name(shown.stats.reward),
                rests_on_ratings=shown.adjustment is not None and at == 0,
            )
            for at, labels in enumerate(self.labels)
        ]
        curves = []
        for name, contrast in contrasts.items():
            label, eta = self.summary.settings.curve_of(shown.stats.reward, name, rankers[0])
            lift, _, low, high = (defined(own[0]) for own in contrast.lift)
            curves.append(CurveLift(label, eta, lift, low, high))
        return [replace(rows[0], curves=curves), *rows[1:]]
