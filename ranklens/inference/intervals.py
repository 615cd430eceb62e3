"""One routine for every interval: a smooth function of mean terms, by the delta method."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ranklens.arrays import Array
from ranklens.inference.distributions import critical_value, sequential_critical_value
from ranklens.summary.keys import IMPRESSIONS, Term
from ranklens.summary.table import Column


@dataclass(frozen=True)
class Linearized:
    """A value, and its gradient in the mean terms. Undefined values are NaN."""

    value: float
    gradient: Array

    def __add__(self, other: "Linearized") -> "Linearized":
        return Linearized(self.value + other.value, self.gradient + other.gradient)

    def __sub__(self, other: "Linearized") -> "Linearized":
        return self + other * -1

    def __mul__(self, factor: float) -> "Linearized":
        return Linearized(self.value * factor, self.gradient * factor)

    def __truediv__(self, other: "Linearized") -> "Linearized":
        if not other.value > 0:
            return self * math.nan
        ratio = self.value / other.value
        return Linearized(ratio, (self.gradient - ratio * other.gradient) / other.value)


@dataclass(frozen=True)
class Moments:
    """The moments of the terms over independent units: impressions, or buckets of users."""

    columns: dict[Column, int]
    count: float
    mean: Array
    products: Array  # centred
    effective_count: float | None  # of equal clusters; None if each impression is a unit
    fit_errors: Array  # how each independent error of fitted propensities moves the terms' sums

    def term(self, column: Term) -> Linearized:
        gradient = np.zeros(len(self.mean))
        gradient[self.columns[column]] = 1
        return Linearized(float(self.mean[self.columns[column]]), gradient)

    def std_error(self, quantity: Linearized) -> float:
        if self.count < 2 or math.isnan(quantity.value):
            return math.nan
        gradient = quantity.gradient
        sampling = max(0.0, gradient @ self.products @ gradient) / (self.count - 1) / self.count
        fitting = self.fit_errors @ gradient / self.count
        return math.sqrt(sampling + fitting @ fitting)

    def with_impression(self, column: Term, worth: float) -> "Moments":
        """With one more impression, whose only term is this one."""
        terms = np.zeros(len(self.mean))
        terms[[self.columns[IMPRESSIONS], self.columns[column]]] = 1, worth
        shift, count = terms - self.mean, self.count + 1
        products = self.products + np.outer(shift, shift) * (self.count / count)
        return replace(self, count=count, mean=self.mean + shift / count, products=products)


class Interval(NamedTuple):
    value: float
    std_error: float
    low: float
    high: float


@dataclass(frozen=True)
class Confidence:
    alpha: float
    horizon: int | None = None  # of a confidence sequence

    def shared_by(self, tests: int) -> "Confidence":
        return replace(self, alpha=self.alpha / tests)

    def multiplier(self, moments: Moments) -> float:
        fixed = critical_value(self.alpha)
        if (effective := moments.effective_count) and moments.count > 1:
            # A large cluster pulls the estimate to itself, which hides its own error.
            leverage = (1 - 1 / moments.count) / (1 - 1 / effective)
            fixed = critical_value(self.alpha, max(1, round(effective) - 1)) * math.sqrt(leverage)
        if self.horizon is None:
            return fixed
        impressions = moments.term(IMPRESSIONS).value * moments.count
        small_sample = fixed / critical_value(self.alpha)
        return sequential_critical_value(self.alpha, impressions, self.horizon) * small_sample


class PseudoObservation(NamedTuple):
    """The worst and the best that one more reward could have added to a term."""

    column: Term
    worst: float
    best: float


def interval(
    moments: Moments,
    statistic: Callable[[Moments], Linearized],
    confidence: Confidence,
    pseudo_observation: PseudoObservation | None = None,
) -> Interval:
    """The normal interval, widened to hold after one imagined reward on either side.

    Weighted rewards are skewed: a log that by chance lacks its rare, heavy rewards shows too low
    a value and too small a spread at once.
    """
    multiplier = confidence.multiplier(moments)
    quantity = statistic(moments)
    error = moments.std_error(quantity)
    low, high = quantity.value - multiplier * error, quantity.value + multiplier * error
    if pseudo_observation and not math.isnan(error):
        worse = moments.with_impression(pseudo_observation.column, pseudo_observation.worst)
        better = moments.with_impression(pseudo_observation.column, pseudo_observation.best)
        lower, higher = statistic(worse), statistic(better)
        low = min(low, lower.value - multiplier * worse.std_error(lower))
        high = max(high, higher.value + multiplier * better.std_error(higher))
    return Interval(quantity.value, error, low, high)
