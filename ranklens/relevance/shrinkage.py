"""A pair's attractiveness: its own rate, shrunk toward that of the pairs at its mean position.

A pair with rewards R and exposure e = Σ p has the plain rate R / e, which is mostly noise when e is
small. Production's order is evidence too, so the prior depends on where the pair was shown. With a
Gamma prior of mean m and shape s, and R / φ taken as Poisson, the posterior is Gamma with

    shape = s + R / φ        rate = s / m + e / φ

φ is a reward's variance over its mean. It makes the result independent of the rewards' unit.
The prior is fitted by moments (empirical Bayes).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.rows import Rows
from ranklens.inference.distributions import critical_value

_BINS_PER_DOUBLING = 4
_BINS = 21 * _BINS_PER_DOUBLING  # of mean position
_LEAST_REWARDED = 40  # pairs in a bin; thinner bins are joined to their neighbours
_SHAPES = (0.2, 20.0)
_PSEUDO_PAIRS = 3  # of shape 1, which decide where no pair was shown twice
_LEAST_DISPERSION = 0.25  # as a share of a Poisson's


class Scale(NamedTuple):
    """What the whole log says of its rewards."""

    rate: float  # per look
    size: float  # Σ r² / Σ r, which is 1 for clicks

    @property
    def looks_per_reward(self) -> float:
        return self.size / self.rate


def _log_position(pairs: Rows) -> Array:
    return np.asarray(np.log2(pairs["sum:position"] / pairs["sum:showings"]))


def prior_sums(pairs: Rows, scale: Scale) -> Array:
    """What `Prior.fitted` needs, by bin of mean position. Those of several parts add up."""
    rewards, exposure = pairs["sum:rewards"], pairs["sum:exposure"]
    # A pair that is well measured counts once, however much traffic it has.
    weight = 1 / (exposure + scale.looks_per_reward)
    # Products of two different showings hold no noise: E[r_i r_j] = p_i p_j a².
    crossed = np.maximum(exposure**2 - pairs["sum:exposure_squared"], 0) * weight**2
    columns = (
        rewards > 0,
        weight * exposure,
        weight * exposure * _log_position(pairs),
        weight * rewards,
        crossed,
        crossed * rewards / exposure,
        (rewards**2 - pairs["sum:rewards_squared"]) * weight**2,
    )
    bins = np.rint(_log_position(pairs) * _BINS_PER_DOUBLING).astype(np.int64)
    return np.column_stack([np.bincount(bins, column, _BINS) for column in columns])


def joined(rows: Array, least: float) -> Array:
    """Neighbouring rows of sums, added up until each holds `least` in its first column."""
    groups = [np.zeros(rows.shape[1])]
    for row in rows:
        if groups[-1][0] >= least:
            groups.append(np.zeros(rows.shape[1]))
        groups[-1] += row
    if len(groups) > 1 and groups[-1][0] < least:
        groups[-2:] = [groups[-2] + groups[-1]]
    return np.array(groups)


class Posterior(NamedTuple):
    attractiveness: Array
    ci_low: Array
    ci_high: Array


@dataclass(frozen=True)
class Prior:
    """Its mean and shape at some positions, joined by straight lines."""

    log_positions: Array
    means: Array
    shapes: Array
    scale: Scale

    @staticmethod
    def fitted(sums: Array, scale: Scale) -> "Prior":
        _, weight, position, rewards, crossed, first, second = joined(sums, _LEAST_REWARDED).T
        means = rewards / weight
        spread = (second - 2 * means * first) / means**2 + crossed  # Σ (a - m)² / m²
        shapes = (crossed + _PSEUDO_PAIRS) / np.maximum(spread + _PSEUDO_PAIRS, 1e-9)
        return Prior(position / weight, means, np.clip(shapes, *_SHAPES), scale)

    def posterior(self, pairs: Rows, confidence: float) -> Posterior:
        rewards, exposure, size = pairs["sum:rewards"], pairs["sum:exposure"], self.scale.size
        mean = np.interp(_log_position(pairs), self.log_positions, self.means)
        prior_shape = np.interp(_log_position(pairs), self.log_positions, self.shapes)

        # A showing is rewarded at most once, so a likely reward varies less than a Poisson count.
        rough = (prior_shape * size + rewards) / (prior_shape * size / mean + exposure)
        dispersion = size - rough * pairs["sum:exposure_squared"] / exposure
        dispersion = np.maximum(dispersion, _LEAST_DISPERSION * size)

        shape = prior_shape + rewards / dispersion
        value = shape / (prior_shape / mean + exposure / dispersion)
        z = critical_value(1 - confidence)
        low = np.where(rewards > 0, value * _gamma_quantile(shape, -z), 0)
        high = np.maximum(value * _gamma_quantile(shape, z), value)
        trust = pairs["sum:trust"] / exposure
        return Posterior(*(np.maximum(own - trust, 0) for own in (value, low, high)))


def _gamma_quantile(shape: Array, z: float) -> Array:
    """Over the mean, at the normal quantile z. The cube root of a Gamma is nearly normal."""
    return np.asarray(np.maximum(1 - 1 / (9 * shape) + z / (3 * np.sqrt(shape)), 0) ** 3)
