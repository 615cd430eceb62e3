"""What a rating is worth: the rewards per look of the shown pairs that got it.

    worth(g) = Σ u · rewards / exposure  /  Σ u        over the shown pairs rated g

With u = exposure this is Σ rewards / Σ exposure. Here u levels off once a pair is well measured, so
that a few pairs of the commonest query do not speak for all. Ratings that few shown pairs got are
joined to their neighbours, and worth runs in straight lines between such groups.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.rows import Rows
from ranklens.inference.distributions import critical_value
from ranklens.relevance.shrinkage import joined

LEAST_PAIRS = 20
_LEAST_PER_GROUP = 8
_MOST_GROUPS = 12
_FOLDS = 20
_LEAST_RELIABILITY = 0.05


@dataclass(frozen=True)
class Worth:
    ratings: Array  # each group's mean, rising
    values: Array

    def of(self, ratings: Array) -> Array:
        """Production may never show the worst documents, so below its ratings worth falls on."""
        values = np.interp(ratings, self.ratings, self.values)
        if len(self.ratings) > 1:
            slope = max(0, np.diff(self.values[[0, -1]])[0] / np.ptp(self.ratings))
            values -= slope * np.maximum(self.ratings[0] - ratings, 0)
        return np.asarray(np.maximum(values, 0))


class Calibration:
    """The pairs that were both shown and rated, of which some must have a reward."""

    def __init__(self, pairs: Rows) -> None:
        self._pairs = pairs
        self._rating = pairs["rating"]
        rewards, exposure = pairs["sum:rewards"], pairs["sum:exposure"]
        self._rate = (rewards - pairs["sum:trust"]) / exposure
        looks_per_reward = pairs["sum:rewards_squared"].sum() * exposure.sum() / rewards.sum() ** 2
        self._weight = exposure / (exposure + looks_per_reward)

        levels, level = np.unique(self._rating, return_inverse=True)
        counts = np.column_stack([np.bincount(level), np.ones(len(levels))])
        few_levels = len(levels) <= _MOST_GROUPS
        least = max(_LEAST_PER_GROUP, 0 if few_levels else pairs.count / _MOST_GROUPS)
        sizes = joined(counts, least)[:, 1].astype(np.int64)
        self._group = np.repeat(np.arange(len(sizes)), sizes)[level]

        # A rater may misread a whole query, so errors are found by leaving out whole queries.
        units = pairs["home" if len(np.unique(pairs["home"])) >= _FOLDS // 2 else "key"]
        fold = np.unique(units, return_inverse=True)[1] % _FOLDS
        self._left_out = [self._weight * (fold != number) for number in range(fold.max() + 1)]

    def _worth(self, weight: Array) -> Worth:
        total, rating, rate = (
            np.bincount(self._group, weight * column) for column in (1, self._rating, self._rate)
        )
        return Worth(rating[total > 0] / total[total > 0], rate[total > 0] / total[total > 0])

    @cached_property
    def worth(self) -> Worth:
        return self._worth(self._weight)

    @cached_property
    def mean(self) -> float:
        return float(np.average(self._rate, weights=self._weight))

    @property
    def lowest_rating(self) -> float:
        """The top of the lowest group."""
        return float(self._rating[self._group == 0].max())

    def variance_of(self, ratings: Array, gains: Array) -> float:
        """Of Σ gain · worth(rating), from the error of the worths."""
        levels, level = np.unique(ratings, return_inverse=True)
        gains = np.bincount(level, gains)
        return _jackknife([float(gains @ self._worth(w).of(levels)) for w in self._left_out])

    @property
    def rises(self) -> bool:
        """Whether rewards rise with the rating, beyond chance."""

        def covariance(weight: Array) -> float:
            centred = self._group - np.average(self._group, weights=weight)
            return float(np.average(centred * self._rate, weights=weight))

        error = _jackknife([covariance(weight) for weight in self._left_out]) ** 0.5
        critical = critical_value(0.05, len(self._left_out) - 1)
        return bool(self._group.any() and covariance(self._weight) > critical * error)

    @cached_property
    def unexplained(self) -> float:
        """The variance of attractiveness among pairs with one rating, less the clicks' noise."""
        pairs = self._pairs
        rewards, exposure = pairs["sum:rewards"], pairs["sum:exposure"]
        expected = self.worth.of(self._rating) + pairs["sum:trust"] / exposure
        # As in `shrinkage`, from the products of two different showings.
        crossed = self._weight**2 * (1 - pairs["sum:exposure_squared"] / exposure**2)
        squares = self._weight**2 * (rewards**2 - pairs["sum:rewards_squared"]) / exposure**2
        spread = squares - crossed * expected * (2 * rewards / exposure - expected)
        # One more pair, off by the mean, decides where few were shown twice.
        return max(0.0, float((spread.sum() + self.mean**2) / (crossed.sum() + 1)))

    @property
    def reliability(self) -> float:
        """The share of attractiveness's variance that the ratings explain."""
        explained = np.average((self.worth.of(self._rating) - self.mean) ** 2, weights=self._weight)
        return max(_LEAST_RELIABILITY, float(explained / (explained + self.unexplained or 1)))


def _jackknife(values: list[float]) -> float:
    """A statistic's variance, from its values with each fold left out."""
    return float((len(values) - 1) * np.var(values))
