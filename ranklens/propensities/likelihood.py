"""Conditional maximum likelihood: a pair's rewards fall on its cells as showings × p."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ranklens.arrays import Array
from ranklens.engine.workers import Workers, dealt
from ranklens.propensities.pairs import PairCounts, counts_in, dense_blocks
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, partitions
from ranklens.summary.aggregates import Segment
from ranklens.summary.segments import segment_keys

_MAX_STEPS = 40
_SETTLED = 1e-4  # Newton's next step would be about the square of this


class Slope(NamedTuple):
    """The log-likelihood at some log-propensities, its gradient, and minus its Hessian."""

    likelihood: float
    gradient: Array
    information: Array


def _slope_of(log_propensities: Array, spills: list[Spill]) -> Slope:
    size = len(log_propensities)
    propensities, ones = np.exp(log_propensities), np.ones(size)
    likelihood, gradient, information = 0.0, np.zeros(size), np.zeros((size, size))
    for spill in spills:
        for showings, rewards in dense_blocks(spill.read(), size):
            totals, exposure = rewards @ ones, showings @ propensities
            observed = np.ones(len(totals)) @ rewards
            expected = (totals / exposure) @ showings * propensities
            likelihood += observed @ log_propensities - totals @ np.log(exposure)
            gradient += observed - expected
            showings *= (np.sqrt(totals) / exposure)[:, None]
            information += np.diag(expected) - showings.T @ showings * np.outer(
                propensities, propensities
            )
    return Slope(likelihood, gradient, information)


@dataclass(frozen=True)
class Maximum:
    parameters: Array
    covariance: Array
    likelihood: float


@dataclass(frozen=True)
class Likelihood:
    counts: PairCounts
    workers: Workers

    def slope(self, log_propensities: Array) -> Slope:
        shares = dealt(self.counts.pairs, self.workers.jobs)
        parts = self.workers.map(partial(_slope_of, log_propensities), shares)
        return Slope._make(sum(values) for values in zip(*parts, strict=True))

    def maximum(self, offset: Array, design: Array) -> Maximum | None:
        """Newton's method, where log p = offset + design @ parameters. None if it fails."""
        parameters, step, best = np.zeros(design.shape[1]), np.zeros(design.shape[1]), -np.inf
        for _ in range(_MAX_STEPS):
            slope = self.slope(offset + design @ (parameters + step))
            if slope.likelihood < best - 1e-9 * abs(best):
                step /= 2
                continue
            parameters, best = parameters + step, slope.likelihood
            information = design.T @ slope.information @ design
            if np.linalg.eigvalsh(information).min() < 1e-6:
                return None
            covariance = np.linalg.inv(information)
            step = covariance @ design.T @ slope.gradient
            reach = np.abs(design @ step).max()
            if reach < _SETTLED:
                return Maximum(parameters + step, covariance, best)
            step *= min(1, 2 / reach)
        return None


def likelihoods_of(
    pairs: Spill, segments: Sequence[Segment], workers: Workers, scratch: Location
) -> list[Likelihood | None]:
    """One for each segment that has any pairs."""
    counts: dict[int, PairCounts] = {}
    for found in workers.map(
        partial(counts_in, pairs, scratch), partitions(pairs.rows), "Pairing", pairs.rows
    ):
        for key, own in found.items():
            counts[key] = counts[key] + own if key in counts else own
    keys = segment_keys(segments).tolist()
    return [Likelihood(counts[key], workers) if key in counts else None for key in keys]
