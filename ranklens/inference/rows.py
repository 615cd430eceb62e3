"""Estimates and comparisons."""

from dataclasses import dataclass
from functools import cached_property

from ranklens.estimators.probability import mean_weight
from ranklens.inference.estimator_stats import EstimatorStats, defined
from ranklens.inference.intervals import Confidence, Linearized, Moments, interval
from ranklens.options import LOGGED, PLACEBO
from ranklens.results.estimates import Comparison, Estimate
from ranklens.summary.keys import IMPRESSIONS
from ranklens.summary.keys import gain as gain_of
from ranklens.summary.summary import Summary


@dataclass(frozen=True)
class View:
    """The part of a summary that is asked for, and how sure its intervals must be."""

    summary: Summary
    candidates: list[str]
    metrics: list[str]
    estimators: list[str]
    confidence: Confidence
    clipped: bool
    baseline: str = LOGGED

    @property
    def rankers(self) -> list[str]:
        return [LOGGED, *self.candidates]

    @property
    def challengers(self) -> list[str]:
        return [name for name in self.candidates if name != self.baseline]

    @cached_property
    def evidence(self) -> list[EstimatorStats]:
        """The total first, then each segment."""
        segments = range(len(self.summary.aggregates.segments)) if self.summary.settings.by else ()
        return [
            EstimatorStats(self.summary, estimator, self.clipped, segment)
            for segment in (None, *segments)
            for estimator in self.estimators
        ]


def estimates(view: View) -> list[Estimate]:
    return [
        _estimate(evidence, ranker, metric, view.confidence)
        for evidence in view.evidence
        for metric in view.metrics
        for ranker in view.rankers
    ]


def _estimate(
    evidence: EstimatorStats, ranker: str, metric: str, confidence: Confidence
) -> Estimate:
    found = interval(evidence.moments, lambda s: evidence.value(s, ranker, metric), confidence)
    value, error, low, high = map(defined, found)
    return Estimate(
        ranker,
        metric,
        evidence.name,
        evidence.labels,
        value,
        error,
        low,
        high,
        evidence.n_clipped(ranker),
        evidence.ess(ranker),
        evidence.unshown_share(ranker, metric),
        evidence.rerank_only(ranker),
        evidence.impressions,
        evidence.summary.settings.clip if evidence.clipped else None,
    )


def comparison(
    evidence: EstimatorStats, ranker: str, baseline: str, metric: str, confidence: Confidence
) -> Comparison:
    def difference(moments: Moments) -> Linearized:
        return evidence.difference(moments, ranker, baseline, metric)

    def lift(moments: Moments) -> Linearized:
        return difference(moments) / evidence.value(moments, baseline, metric)

    pseudo_observation = evidence.pseudo_observation(ranker, baseline, metric)
    value, error, low, high = map(
        defined, interval(evidence.moments, difference, confidence, pseudo_observation)
    )
    share, _, share_low, share_high = map(
        defined, interval(evidence.moments, lift, confidence, pseudo_observation)
    )
    return Comparison(
        ranker,
        baseline,
        metric,
        evidence.name,
        evidence.labels,
        value,
        error,
        low,
        high,
        share,
        share_low,
        share_high,
    )


def comparisons(view: View) -> list[Comparison]:
    return [
        comparison(evidence, ranker, view.baseline, metric, view.confidence)
        for evidence in view.evidence
        for metric in view.metrics
        for ranker in view.challengers
    ]


def placebo_lift(summary: Summary, metric: str) -> float | None:
    """The lift of a ranker with all documents tied, if it beats `logged` at 99.9% confidence."""
    if summary.settings.of_policies:
        return None
    moments = EstimatorStats(summary, "ips").moments
    gain = interval(
        moments, lambda s: s.term(gain_of(PLACEBO, metric)) / s.term(IMPRESSIONS), Confidence(0.001)
    )
    logged = (moments.term(gain_of(LOGGED, metric)) / moments.term(IMPRESSIONS)).value
    return gain.value / max(logged, 1e-12) if gain.low > 1e-9 * logged and gain.low > 0 else None


def odd_mean_weight(summary: Summary, ranker: str) -> float | None:
    """A randomised ranker's mean weight, if it is clearly not the 1 that a policy's is."""
    if not summary.settings.of_policies:
        return None
    moments = EstimatorStats(summary, "ips").moments
    mean = interval(
        moments, lambda s: s.term(mean_weight(ranker)) / s.term(IMPRESSIONS), Confidence(0.001)
    )
    # Rare large weights often leave the mean a little low.
    return mean.value if mean.low > 1.01 or mean.high < 0.8 else None
