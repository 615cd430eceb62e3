"""What ratings add to a difference that the log alone cannot give.

`ips` values an incoming document at 0 and an outgoing one by its clicks. Here both are valued by
the worth of their rating, since a shown document is better than an unshown one of the same rating,
and valuing only the newcomers would flatter them. With c a pair's discount under the candidate
less that under the baseline, over the rows on which it comes in or goes out:

    shift = Σ c · worth(rating)  -  what ips gave the outgoing ones

Its variance has three parts: the ratings' noise, the error of the worths, and the raters' pull
toward the mean, wherever that pull is what favours the verdict.
"""

from dataclasses import dataclass

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.rows import Rows
from ranklens.click_models.base import ClickModel
from ranklens.estimators.spec import EstimationSpec
from ranklens.inference.adjustment import Adjustment
from ranklens.relevance.rating_files import Ratings
from ranklens.relevance.swaps import (
    INCOMING,
    OUTGOING,
    SHOWN,
    Reweighted,
    challengers,
    incoming_gain,
    per_pair,
    per_position,
)
from ranklens.relevance.worth import LEAST_PAIRS, Calibration
from ranklens.storage.spill import Spill
from ranklens.storage.sums import summed


@dataclass(frozen=True)
class RatedCells:
    """What a valuation needs of the pass. Its size is bounded by that of the ratings."""

    rated: Rows
    positions: Rows  # the sums over all pairs
    unrated: dict[str, Array]  # by candidate: the discounts that it and the baseline have left

    @staticmethod
    def of(
        spec: EstimationSpec, ratings: Ratings, cells: Spill, part: range
    ) -> "RatedCells | None":
        if not (own := summed(cells.stream(part))):
            return None
        own = Rows({name: c for name, c in own.items() if isinstance(c, np.ndarray)})
        own["rating"] = ratings.of(own["pair"])
        unrated, left = np.isnan(own["rating"]), {}
        unshown = own.filter(unrated & (own["position"] == 0))
        for name in challengers(spec):
            gain = incoming_gain(unshown, name, spec.options.baseline)
            left[name] = np.array([gain[gain > 0].sum(), -gain[gain < 0].sum()])
        return RatedCells(own.filter(~unrated), per_position(own), left)

    @staticmethod
    def joined(parts: list["RatedCells"]) -> "RatedCells":
        return RatedCells(
            Rows.concat([part.rated for part in parts]),
            summed(part.positions for part in parts),
            {name: np.sum([p.unrated[name] for p in parts], axis=0) for name in parts[0].unrated},
        )


@dataclass(frozen=True)
class Valuation:
    spec: EstimationSpec
    cells: RatedCells
    impressions: float
    unshown: dict[str, float]  # each ranker's discount on unshown documents, named or not

    def pairs(self, model: ClickModel) -> Rows:
        """The rated pairs, with their exposure under this model."""
        rated = self.cells.rated
        weighted = Reweighted.of(rated, model, self.spec.model)
        sums = {
            "sum:exposure": weighted.exposure,
            "sum:exposure_squared": weighted.exposure**2 / np.maximum(rated["sum:showings"], 1),
            "sum:trust": weighted.exposure * weighted.trust,
        }
        return per_pair(Rows(rated | sums))

    def calibration(self, model: ClickModel) -> Calibration | None:
        """None if too few shown pairs were rated."""
        pairs = self.pairs(model)
        shown = pairs.filter(pairs["sum:exposure"] > 0)
        if shown.count < LEAST_PAIRS or not shown["sum:rewards"].any():
            return None
        return Calibration(shown)

    def unrated(self, ranker: str) -> dict[str, float]:
        """Per impression. The documents that a --rank skips have no id, so they stay unrated."""
        names, left = (ranker, self.spec.options.baseline), {}
        for name, named in zip(names, self.cells.unrated[ranker].tolist(), strict=True):
            nameless = self.unshown[name] - self.cells.positions[INCOMING + name].sum()
            nameless = nameless if nameless > 1e-9 * self.unshown[name] else 0
            left[name] = float(named + nameless) / self.impressions
        return left

    def adjustment(self, ranker: str, baseline: str, model: ClickModel) -> Adjustment | None:
        """None if the ratings are no evidence, or rate none of the incoming documents."""
        assert baseline == self.spec.options.baseline
        as_passed, calibration = self.calibration(self.spec.model), self.calibration(model)
        pairs = self.pairs(model)
        incoming = incoming_gain(pairs, ranker, baseline)
        if not (as_passed and as_passed.rises and calibration and incoming.any()):
            return None

        gains = incoming + pairs[OUTGOING + ranker]
        worth = calibration.worth.of(pairs["rating"])
        by_log = Reweighted.of(self.cells.rated, model, self.spec.model).by_log(OUTGOING + ranker)
        shift = float(gains @ worth) - by_log

        above_mean = gains * (worth - calibration.mean)
        variance = calibration.variance_of(pairs["rating"], gains) + max(
            calibration.unexplained * float(gains @ gains),
            _across_queries(pairs["home"], above_mean, np.abs(gains)),
        )
        # Noisy ratings show only a share of how far the swapped documents lie from the mean. That
        # is harmless if the rest points the verdict's way, as it then only shrinks the lift.
        hidden = above_mean.sum() * (1 / calibration.reliability - 1)
        logged = Reweighted.of(self.cells.positions, model, self.spec.model).by_log(SHOWN + ranker)
        if hidden * (logged + shift) < 0:
            variance += hidden**2
        return Adjustment(
            shift / self.impressions, float(variance**0.5) / self.impressions, self.unrated(ranker)
        )


def _across_queries(queries: Array, terms: Array, sizes: Array) -> float:
    """The variance of the terms' sum, with each query as one unit of its own size."""
    query = np.unique(queries, return_inverse=True)[1]
    residuals = np.bincount(query, terms - sizes * terms.sum() / sizes.sum())
    return float(residuals @ residuals)
