"""What ratings add to a difference that the log alone cannot give.

`ips` values an incoming document at 0 and an outgoing one by its clicks. Here both are valued by
the worth of their rating, since a shown document is better than an unshown one of the same rating,
and valuing only the newcomers would flatter them. With c a pair's discount under the candidate
less that under the baseline, over the rows on which it comes in or goes out:

    shift = Σ c · worth(rating)  -  what ips gave the outgoing ones

Its variance holds the ratings' noise and the error of the worths. It also allows for two biases,
where they favour the side that is ahead: the raters' pull toward the mean, and junk.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows
from ranklens.click_models.base import ClickModel
from ranklens.estimators.spec import EstimationSpec
from ranklens.inference.adjustment import Adjustment
from ranklens.relevance import swaps
from ranklens.relevance.rating_files import Ratings
from ranklens.relevance.swaps import challengers, incoming_gain, under
from ranklens.relevance.worth import LEAST_PAIRS, Calibration
from ranklens.storage.spill import Spill
from ranklens.storage.sums import summed


def rated_and_rest(spec: EstimationSpec, ratings: Ratings, sums: Spill, part: range) -> Rows:
    """A partition's rated pairs. The others are added up in a few rows, whose rating is NaN.

    Those added together lean the same way for each candidate, so that their gains do not cancel.
    """
    if not (pairs := summed(sums.stream(part))):
        return pairs
    pairs = Rows({name: pairs[name] for name in pairs if name.startswith(("sum:", "key", "home"))})
    pairs["rating"] = ratings.of(pairs["key"])
    shown = under(pairs, spec.model, spec)
    alike = np.zeros(pairs.count, np.uint64)
    for name in challengers(spec):
        alike = mix(alike + (incoming_gain(shown, name, spec.options.baseline) > 0) + np.uint64(1))
    pairs["key"] = np.where(np.isnan(pairs["rating"]), alike, pairs["key"])
    return summed([pairs])


@dataclass(frozen=True)
class Valuation:
    spec: EstimationSpec
    pairs: Rows  # from `rated_and_rest`
    impressions: float
    unshown: dict[str, float]  # each ranker's discount on unshown documents, named or not

    def rated(self, model: ClickModel) -> Rows:
        return under(self.pairs, model, self.spec).filter(~np.isnan(self.pairs["rating"]))

    def calibration(self, model: ClickModel) -> Calibration | None:
        """None if too few shown pairs were rated."""
        pairs = self.rated(model)
        shown = pairs.filter(pairs["sum:showings"] > 0)
        if shown.count < LEAST_PAIRS or not shown["sum:rewards"].any():
            return None
        return Calibration(shown)

    @cached_property
    def is_evidence(self) -> bool:
        calibration = self.calibration(self.spec.model)
        return calibration is not None and calibration.rises

    def unrated(self, ranker: str, model: ClickModel) -> dict[str, float]:
        """Per impression. The documents that a --rank skips have no id, so they stay unrated."""
        baseline, left = self.spec.options.baseline, {}
        pairs = under(self.pairs, model, self.spec).filter(np.isnan(self.pairs["rating"]))
        gains = incoming_gain(pairs, ranker, baseline)
        named = under(self.pairs, self.spec.model, self.spec)
        for name, own in ((ranker, gains), (baseline, -gains)):
            nameless = self.unshown[name] - named[swaps.INCOMING + name].sum()
            nameless = nameless if nameless > 1e-9 * self.impressions else 0  # else only rounding
            left[name] = float(own[own > 0].sum() + nameless) / self.impressions
        return left

    def adjustment(self, ranker: str, baseline: str, model: ClickModel) -> Adjustment | None:
        """None if the ratings are no evidence, or rate none of the incoming documents."""
        assert baseline == self.spec.options.baseline
        pairs, calibration = self.rated(model), self.calibration(model)
        incoming = incoming_gain(pairs, ranker, baseline)
        if not (self.is_evidence and calibration and incoming.any()):
            return None

        gains = incoming + pairs[swaps.OUTGOING + ranker]
        worth = calibration.worth.of(pairs["rating"])
        shift = float(gains @ worth - pairs[swaps.OUTGOING_BY_LOG + ranker].sum())

        above_mean = gains * (worth - calibration.mean)
        variance = calibration.variance_of(pairs["rating"], gains) + max(
            calibration.unexplained * float(gains @ gains),
            _across_queries(pairs["home"], above_mean, np.abs(gains)),
        )
        by_log = under(self.pairs, model, self.spec)[swaps.SHOWN_BY_LOG + ranker].sum()
        side = np.sign(by_log + shift)  # 1 if the candidate is ahead
        # Noisy ratings show only a share of how far the swapped documents lie from the mean. That
        # is harmless if the rest favours the side that is ahead, as it then only shrinks the lift.
        hidden = side * above_mean.sum() * (1 / calibration.reliability - 1)
        # A surplus of the lowest rating may be junk that production filters, and worth nothing.
        # Half its worth as a standard error lets the interval reach that.
        of_lowest = side * worth * (pairs["rating"] <= calibration.lowest_rating)
        junk = min(of_lowest @ gains, of_lowest @ incoming)
        variance += min(hidden, 0) ** 2 + max(junk / 2, 0) ** 2
        error = float(variance**0.5) / self.impressions
        return Adjustment(shift / self.impressions, error, self.unrated(ranker, model))


def _across_queries(queries: Array, terms: Array, sizes: Array) -> float:
    """The variance of the terms' sum, with each query as one unit of its own size."""
    query = np.unique(queries, return_inverse=True)[1]
    residuals = np.bincount(query, terms - sizes * terms.sum() / sizes.sum())
    return float(residuals @ residuals)
