"""Every interval: of a smooth function of mean terms by the delta method, and of a ratio of two.

All arrays have an entry for each segment, so that a thousand segments cost little more than one.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ranklens.arrays import Array
from ranklens.inference.distributions import critical_value, sequential_critical_value
from ranklens.summary.keys import IMPRESSIONS, Term
from ranklens.summary.table import Column


def divided(top: Array | float, bottom: Array) -> Array:
    """NaN where the bottom is not above 0."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))


@dataclass(frozen=True)
class Linearized:
    """A value, and its gradient in the mean terms. Undefined values are NaN."""

    value: Array
    gradient: Array

    def __add__(self, other: "Linearized") -> "Linearized":
        return Linearized(self.value + other.value, self.gradient + other.gradient)

    def __sub__(self, other: "Linearized") -> "Linearized":
        return Linearized(self.value - other.value, self.gradient - other.gradient)

    def __mul__(self, factor: Array | float) -> "Linearized":
        return Linearized(self.value * factor, self.gradient * np.asarray(factor)[..., None])

    def __truediv__(self, other: "Linearized") -> "Linearized":
        ratio = divided(self.value, other.value)
        gradient = self.gradient - ratio[..., None] * other.gradient
        return Linearized(ratio, divided(gradient, other.value[..., None]))


@dataclass(frozen=True)
class Moments:
    """Of the terms over independent units: impressions, or buckets of users.

    Arrays are by version, segment and term. Version 0 is the log as it is. Any others are the log
    with one more impression, the worst and the best that it could have had.
    """

    terms: tuple[Column, ...]
    count: Array
    mean: Array
    products: Array  # centred
    fit_covariance: Array  # of the terms' sums, from the errors of fitted propensities

    def of(self, terms: Iterable[Term]) -> "Moments":
        """Of the impressions and these terms alone."""
        kept = tuple(dict.fromkeys((IMPRESSIONS, *terms)))
        at = np.array([self.terms.index(term) for term in kept])
        squares = (own[..., at[:, None], at] for own in (self.products, self.fit_covariance))
        return Moments(kept, self.count, self.mean[..., at], *squares)

    def term(self, term: Term) -> Linearized:
        gradient = np.zeros(self.mean.shape)
        gradient[..., self.terms.index(term)] = 1
        return Linearized(self.mean[..., self.terms.index(term)], gradient)

    def covariance(self, first: Linearized, second: Linearized) -> Array:
        """NaN for fewer than two units."""
        count = self.count[..., None, None]
        matrix = divided(
            divided(self.products, count - 1) + divided(self.fit_covariance, count), count
        )
        return np.asarray(np.einsum("...i,...ij,...j", first.gradient, matrix, second.gradient))

    def std_error(self, quantity: Linearized) -> Array:
        return np.asarray(np.sqrt(np.maximum(self.covariance(quantity, quantity), 0)))

    def with_pseudo_observations(self, term: Term, worst: Array, best: Array) -> "Moments":
        """With two more versions, each with one more impression whose only term is this one.

        Weighted rewards are skewed: a log that by chance lacks its rare, heavy rewards shows too
        low a value and too small a spread at once. An interval must hold in every version.
        """
        added = np.array([0, 1, 1])[:, None]
        impression = np.zeros((3, *self.mean.shape[1:]))
        impression[..., 0] = 1
        impression[1:, :, self.terms.index(term)] = worst, best
        count = self.count + added
        shift = (impression - self.mean) * added[..., None]
        between = shift[..., None] * shift[..., None, :] * (self.count / count)[..., None, None]
        mean = self.mean + shift / count[..., None]
        return replace(self, count=count, mean=mean, products=self.products + between)

    def shifted(self, term: Term, shift: float, std_error: float) -> "Moments":
        """With an independent estimate, per impression of the whole log, added to a term."""
        at, per_unit = self.terms.index(term), self.mean[0, 0, 0]
        mean, covariance = self.mean.copy(), self.fit_covariance.copy()
        mean[0, 0, at] += shift * per_unit
        covariance[0, 0, at, at] += (std_error * per_unit * self.count[0, 0]) ** 2
        return replace(self, mean=mean, fit_covariance=covariance)


class Interval(NamedTuple):
    value: Array
    std_error: Array
    low: Array
    high: Array


def interval(moments: Moments, quantity: Linearized, multiplier: Array) -> Interval:
    error = moments.std_error(quantity)
    return _widest(quantity.value, error, -multiplier * error, multiplier * error)


def ratio_interval(
    moments: Moments, top: Linearized, bottom: Linearized, multiplier: Array
) -> Interval:
    """The ratios R for which the interval of top − R · bottom holds 0 (Fieller, JRSS B 1954).

    So it lies on the same side of 0 as that of `top`, and above −m just if top + m · bottom passes.
    It has no bounds, NaN, if the bottom's own interval holds 0.
    """
    ratio = top / bottom
    residual = top - bottom * ratio.value
    spread = multiplier**2 * np.maximum(moments.covariance(residual, residual), 0)
    tilt = multiplier**2 * moments.covariance(residual, bottom)
    size = bottom.value**2 - multiplier**2 * moments.covariance(bottom, bottom)
    root = np.sqrt(np.maximum(tilt**2 + size * spread, 0))
    down, up = divided(-tilt - root, size), divided(-tilt + root, size)
    return _widest(ratio.value, moments.std_error(ratio), down, up)


def _widest(value: Array, error: Array, down: Array, up: Array) -> Interval:
    """The low bound over the log and its worst version, and the high one with its best."""
    low, high = value + down, value + up
    return Interval(value[0], error[0], low[:2].min(axis=0), high[::2].max(axis=0))


@dataclass(frozen=True)
class Confidence:
    alpha: float
    horizon: int | None = None  # of a confidence sequence

    def shared_by(self, tests: int) -> "Confidence":
        return replace(self, alpha=self.alpha / tests)

    def multiplier(self, units: float, effective: float | None, impressions: float) -> float:
        """In standard errors. `effective` is what clusters are worth in equal ones, if any."""
        fixed = critical_value(self.alpha)
        if effective and units > 1:
            # A large cluster pulls the estimate to itself, which hides its own error.
            leverage = (1 - 1 / units) / (1 - 1 / effective)
            fixed = critical_value(self.alpha, max(1, round(effective) - 1)) * math.sqrt(leverage)
        if self.horizon is None:
            return fixed
        small_sample = fixed / critical_value(self.alpha)
        return sequential_critical_value(self.alpha, impressions, self.horizon) * small_sample
