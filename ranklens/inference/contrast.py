"""A ranker against a baseline under one curve: the one interval behind every figure and verdict."""

from dataclasses import replace

import numpy as np

from ranklens.arrays import Array
from ranklens.inference.adjustment import Adjustment
from ranklens.inference.estimator_stats import EstimatorStats, over_logged, total_gain
from ranklens.inference.intervals import Confidence, Interval, interval, ratio_interval
from ranklens.options.margins import Margin
from ranklens.summary.keys import IMPRESSIONS, gain


class Contrast:
    """All is tested on the gap in gain per impression, so `ips` and `snips` always agree."""

    def __init__(
        self,
        stats: EstimatorStats,
        rankers: tuple[str, str],
        metric: str,
        confidence: Confidence,
        adjustment: Adjustment | None = None,
    ) -> None:
        ranker, baseline = rankers
        self.stats = stats
        self.adjustment = adjustment
        self.multiplier = stats.shared.multiplier(confidence)
        worst, best = stats.extreme(baseline, ranker, metric), stats.extreme(*rankers, metric)
        moments = stats.moments.of(stats.terms_of(metric, *rankers))
        if adjustment:
            moments = moments.shifted(gain(ranker, metric), adjustment.shift, adjustment.std_error)
        self.moments = moments = moments.with_pseudo_observations(
            gain(ranker, metric), -worst, best
        )
        impressions = moments.term(IMPRESSIONS)
        own, theirs = map(stats.estimator.denominator, rankers)
        if own == theirs:
            gap = over_logged(moments, ranker, metric) - over_logged(moments, baseline, metric)
            # Rankers that agree on every shown row differ by exactly 0, not by rounding.
            differ = (worst + best > 0) | (abs(gap.value[0]) > 1e-9 * stats.typical_reward)
            self.gap = gap * differ / impressions
            self.base = total_gain(moments, baseline, metric) / impressions
            self.scale = moments.term(own) / impressions  # turns a value into gain per impression
        else:
            self.base = stats.value(moments, baseline, metric)
            self.gap = stats.value(moments, ranker, metric) - self.base
            self.scale = impressions / impressions
        self.difference = ratio_interval(moments, self.gap, self.scale, self.multiplier)
        self.lift = ratio_interval(moments, self.gap, self.base, self.multiplier)

    def slack(self, margin: Margin) -> Interval:
        """The gap plus the margin, per impression. It passes at 0 or above."""
        allowed = self.base * margin.relative + self.scale * margin.absolute
        return interval(self.moments, self.gap + allowed, self.multiplier)

    def fit_share(self) -> Array:
        """The share of the gap's variance that comes from the errors of a fitted curve."""
        unfitted = replace(self.moments, fit_covariance=0 * self.moments.fit_covariance)
        whole = self.moments.covariance(self.gap, self.gap)[0]
        return np.asarray(
            1 - unfitted.covariance(self.gap, self.gap)[0] / np.maximum(whole, 1e-300)
        )
