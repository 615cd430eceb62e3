"""The estimating equations of the fit between arms.

A click at position k has probability p_k · (a + b/k), for attractiveness a and trust bias b
(Agarwal et al. 2019, "Addressing trust bias for unbiased learning-to-rank"; Vardasbi et al. 2020).
Say that an arm showed a pair n times, the share f_k of them at position k, and earned n · c_k
rewards there. With the weights w = 1/p, the arm's estimate of the pair's attractiveness is

    â = Σ_k (c_k w_k − b f_k / k)

Arms get the same users, so â must agree between them, however personalised each one is. Each
position j gives an equation in which the arms' difference in f_j is the instrument:

    Σ_pairs Σ_arms u · (f_j − mean f_j) · â = 0

Here u = n / Σ_k f_k w_k is an arm's precision, and the mean is weighted by it. One more equation
finds b: the arms differ in Σ f_k / k by the same whatever a is, and in c by a multiple of a.

An arm's f and â come from the same rows, so under personalised order their noise is correlated.
That covariance is estimated from the rows and taken out, as in jackknife instrumental variables
(Angrist, Imbens and Krueger 1999). Otherwise two identical arms would give back the observed fit.

The equations are linear in the parameters, which are (w_1, …, w_K, b) throughout.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.propensities.counts import Matrices
from ranklens.propensities.curve import log_positions


@dataclass(frozen=True)
class Pilot:
    """A rough answer. It only weighs the equations, so its errors cost precision, not truth."""

    weights: Array
    attractiveness: float  # of the mean pair


class Equations:
    """The terms of some pairs. Arrays have a row for each pair and arm."""

    def __init__(self, counts: Matrices, pilot: Pilot) -> None:
        self._starts, self._pilot = counts.starts, pilot
        self._pair = ragged.group_index(counts.starts)
        self._decay = 1 / np.arange(1.0, counts.showings.shape[1] + 1)
        self.showings = counts.showings @ np.ones(len(self._decay))
        self._shares = counts.showings / self.showings[:, None]
        self._rates = counts.rewards / self.showings[:, None]
        self._precision = self.showings / (self._shares @ pilot.weights)
        self._pair_precision = self._per_pair(self._precision).take(self._pair)
        self._say = self._precision / self._pair_precision
        self._instruments = self._precision[:, None] * (self._shares - self._mean(self._shares))
        # What an arm's own covariance of f and â weighs in the equations.
        self._own = self._precision * (1 - self._say) / (self.showings - 1)
        self._jackknifed = self._instruments + self._own[:, None] * self._shares
        self._terms = np.column_stack([self._rates, -self._shares @ self._decay])  # of â

    def _per_pair(self, values: Array) -> Array:
        return np.add.reduceat(values, self._starts[:-1])

    def _mean(self, values: Array) -> Array:
        """Over each pair's arms, by precision."""
        return self._per_pair((values.T * self._say).T).take(self._pair, axis=0)

    def contrast(self) -> Array:
        """How much the arms differ in log position, how much by chance, and that one's variance."""
        depths = log_positions(len(self._decay))
        mean = self._shares @ depths
        by_chance = self._own * (self._shares @ depths**2 - mean**2)
        variance = 2 * np.square(self._per_pair(by_chance)).sum()
        return np.array([(self._instruments @ depths) @ mean, by_chance.sum(), variance])

    def coefficients(self) -> Array:
        """A row for each position's equation and then for b's, and a column per parameter."""
        own = np.diag(self._own @ self._rates), -(self._own @ self._shares) * self._decay
        positions = self._jackknifed.T @ self._terms - np.column_stack(own)
        return np.vstack([positions, self._trust_terms.sum(axis=0)])

    @cached_property
    def _trust_instrument(self) -> tuple[Array, Array]:
        """A function of the pair's shrunk attractiveness, and its slope in this arm's â."""
        prior = self._pilot.attractiveness
        believed = self._pair_precision / (self._pair_precision + 1 / prior)
        shrunk = prior + believed * (self._mean(self._rates @ self._pilot.weights) - prior)
        return shrunk / prior - 1, believed * self._say / prior

    @cached_property
    def _trust_terms(self) -> Array:
        """The coefficients of b's equation, less what the instrument shares with â's noise."""
        decay, (instrument, slope) = self._decay, self._trust_instrument
        own = np.column_stack([self._rates * decay, -self._shares @ decay**2])
        terms = (self._jackknifed @ decay)[:, None] * self._terms - self._own[:, None] * own
        corrected = self._rates * self._pilot.weights
        covariance = np.column_stack([corrected, -corrected @ decay])
        covariance -= (self._rates @ self._pilot.weights)[:, None] * self._terms
        shared = slope * (self._instruments @ decay) / (self.showings - 1)
        total: Array = instrument[:, None] * terms - shared[:, None] * covariance
        return total

    def covariances(self, parameters: Array) -> Array:
        """Of the equations: from the scatter between pairs, and from that between an arm's rows."""
        weights, trust = parameters[:-1], parameters[-1]
        by_position = self._rates * weights - self._shares * (trust * self._decay)
        scores = self._jackknifed * (self._terms @ parameters)[:, None]
        scores -= self._own[:, None] * by_position
        scores = self._per_pair(np.column_stack([scores, self._trust_terms @ parameters]))

        spread = self._rates @ weights**2 - (self._rates @ weights) ** 2
        for_trust = self._trust_instrument[0] * (self._instruments @ self._decay)
        noise = np.column_stack([self._instruments, for_trust])
        noise *= np.sqrt(np.maximum(spread, 0) / (self.showings - 1))[:, None]
        return np.array([scores.T @ scores, noise.T @ noise])
