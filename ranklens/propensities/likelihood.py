"""The conditional likelihood of the observed fit, and Newton's method on it.

Given a pair's total t, its rewards fall on its cells as a multinomial with weights N_k · p_k, for
N_k showings. Its attractiveness cancels, which leaves

    log L = Σ_k C_k log p_k − Σ_pairs t · log Σ_k N_k p_k
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ranklens.arrays import Array
from ranklens.propensities.counts import PairCounts

_MAX_STEPS = 40
_SETTLED = 1e-4  # Newton's next step would be about the square of this


class Slope(NamedTuple):
    """The log-likelihood at some log-propensities, its gradient, and minus its Hessian."""

    likelihood: float
    gradient: Array
    information: Array


@dataclass(frozen=True)
class Maximum:
    parameters: Array
    covariance: Array
    likelihood: float


@dataclass(frozen=True)
class Likelihood:
    """Over the cells down to the deepest in which a pair that moved was shown."""

    counts: PairCounts
    rewards: Array  # per cell
    links: Array  # whether some pair was rewarded in one cell and shown in another

    @staticmethod
    def of(counts: PairCounts) -> "Likelihood":
        total, links = np.zeros(counts.cells), np.zeros((counts.cells, counts.cells), bool)
        for showings, rewards, _ in counts:
            rewards = rewards.astype(float)
            total += np.ones(len(rewards)) @ rewards
            links |= rewards.T @ showings.astype(float) > 0
        size = int(np.flatnonzero(links.any(axis=0)).max(initial=-1)) + 1
        return Likelihood(counts, total[:size], links[:size, :size])

    def slope(self, log_propensities: Array) -> Slope:
        size, propensities = len(self.rewards), np.exp(log_propensities)
        likelihood = float(self.rewards @ log_propensities)
        shares, products = np.zeros(size), np.zeros((size, size))
        for showings, rewards, _ in self.counts:
            showings = showings[:, :size].astype(float)
            totals, exposure = rewards @ np.ones(rewards.shape[1]), showings @ propensities
            likelihood -= totals @ np.log(exposure)
            shares += (totals / exposure) @ showings
            showings *= (np.sqrt(totals) / exposure)[:, None]
            products += showings.T @ showings
        expected = shares * propensities
        information = np.diag(expected) - products * np.outer(propensities, propensities)
        return Slope(likelihood, self.rewards - expected, information)

    def maximum(self, offset: Array, design: Array) -> Maximum | None:
        """Newton's method, where log p = offset + design @ parameters. None if it fails."""
        parameters = step = np.zeros(design.shape[1])
        best = -np.inf
        for _ in range(_MAX_STEPS):
            slope = self.slope(offset + design @ (parameters + step))
            if slope.likelihood < best - 1e-9 * abs(best):
                step = step / 2
                continue
            parameters, best = parameters + step, slope.likelihood
            information = design.T @ slope.information @ design
            if np.linalg.eigvalsh(information).min() < 1e-6:
                return None
            covariance = np.linalg.inv(information)
            gradient = design.T @ slope.gradient
            step = covariance @ gradient
            reach = np.abs(design @ step).max()
            if reach < _SETTLED:
                return Maximum(parameters + step, covariance, best + gradient @ step / 2)
            step *= min(1, 2 / reach)
        return None
