"""The fit between arms: propensities and trust bias from a randomised experiment.

It solves the linear system of `equations` in three passes over the counts: one for a rough curve,
one with the equations weighted by that curve, and one for the sandwich covariance.
"""

from dataclasses import dataclass

import numpy as np

from ranklens.arrays import Array
from ranklens.inference.distributions import chi_square_tail
from ranklens.propensities.counts import PairCounts
from ranklens.propensities.curve import (
    LARGEST_ERROR,
    LARGEST_ETA_ERROR,
    Fit,
    PooledCurve,
    Unmeasurable,
    check_linked,
    interpolation,
    log_positions,
    pool_centres,
    poolings,
)
from ranklens.propensities.equations import Equations, Pilot
from ranklens.propensities.merging import MIN_SHOWINGS

_THIN = 50  # the least evidence of a pool, in rewards
_CLEAR_CONTRAST = 6  # standard errors by which the arms' orders must differ
_CLEAR_TRUST = 3  # and by which b must be above 0
_TOO_FEW = "too few rewards are on documents that the arms place differently"


def fit_between_arms(counts: PairCounts) -> Fit:
    pilot = _pilot(counts)
    matrix = np.zeros((counts.cells + 1, counts.cells + 1))
    for part in counts:
        matrix += Equations(part, pilot).coefficients()
    system = _System.of(matrix, pilot)
    check_linked(system.links, counts.all_rewards, "differences between the arms")
    if not (plain := system.solutions(trust=False)):
        raise Unmeasurable(_TOO_FEW)
    # Trust bias is tested once, on the finest pools: coarse ones could pass their misfit off as it.
    trusting = [own for own in system.solutions(trust=True)[:1] if own.parameters[-1] > 0]
    families = [trusting, plain] if trusting else [plain]
    covariances = np.zeros((len(families), 2, *matrix.shape))
    for part in counts:
        equations = Equations(part, pilot)
        covariances += [equations.covariances(family[0].parameters) for family in families]
    for family, own in zip(families, covariances, strict=True):
        for solution in family:
            if curve := solution.with_errors(own):
                return curve.fit(system.links, "randomised")
    raise Unmeasurable(_TOO_FEW)


def _pilot(counts: PairCounts) -> Pilot:
    """A power law from equations weighted as if η were 1. Refuses arms that do not differ."""
    first = Pilot(np.arange(1.0, counts.cells + 1), 1.0)
    matrix, contrast = np.zeros((counts.cells + 1, counts.cells + 1)), np.zeros(3)
    showings, rewards = 0.0, np.zeros(counts.cells)
    for part in counts:
        equations = Equations(part, first)
        matrix += equations.coefficients()
        contrast += equations.contrast()
        showings += equations.showings.sum()
        rewards += part.rewards.sum(axis=0)
    if not showings:
        raise Unmeasurable(
            f"no query and document were shown {MIN_SHOWINGS} times in each of two arms"
        )
    seen, by_chance, variance = contrast
    if seen - by_chance <= _CLEAR_CONTRAST * np.sqrt(variance) + 1e-9 * showings:
        raise Unmeasurable("the arms put the same documents in much the same positions")
    if not (rough := _System.of(matrix, first).solutions(trust=False)):
        raise Unmeasurable(_TOO_FEW)
    weights = first.weights ** np.clip(rough[0].eta, 0, 3)
    return Pilot(weights, float(rewards @ weights) / showings)


@dataclass(frozen=True)
class _System:
    matrix: Array
    evidence: Array  # per position: about the rewards that would measure it as well
    links: Array

    @staticmethod
    def of(matrix: Array, pilot: Pilot) -> "_System":
        information = matrix[:-1, :-1] * pilot.weights
        links = information < -1e-6
        return _System(matrix, np.maximum(information.diagonal(), 0), links)

    def solutions(self, trust: bool) -> list["_Solution"]:
        """Those whose weights are all positive, from the finest pools to the coarsest."""
        tried = (self._solve_pooled(*own, trust) for own in poolings(self.evidence, _THIN))
        return [solution for solution in tried if solution]

    def _solve_pooled(self, pools: Array, evidence: Array, trust: bool) -> "_Solution | None":
        """The first pool's level is 1. Levels multiply a power law, whose η they refine."""
        levels, weights = int(pools.max()), interpolation(pools, evidence)
        first = np.append(weights[:, 0], 0)
        unknowns = np.zeros((len(pools) + 1, levels + trust))
        unknowns[:-1, :levels], unknowns[-1, levels:] = weights[:, 1:], 1
        centres, mass = pool_centres(pools, evidence), np.bincount(pools, evidence)
        eta = 1.0
        for _ in range(4):
            shape = np.append(np.exp(eta * log_positions(len(pools))), 1)
            equations = unknowns.T @ self.matrix * shape
            if np.linalg.cond(equations @ unknowns) > 1e10:
                return None
            inverse = np.linalg.inv(equations @ unknowns)
            solved = -inverse @ equations @ first
            if solved[:levels].min() <= 0:
                return None
            parameters = shape * (first + unknowns @ solved)
            heights = eta * centres + np.log(np.append(1, solved[:levels]))
            eta = float(np.clip(np.polyfit(centres, heights, 1, w=np.sqrt(mass))[0], -3, 10))
        influence = inverse @ unknowns.T
        influence[:levels] /= -solved[:levels, None]  # on the log-propensity, not the weight
        shares = weights * np.append(1, solved[:levels])
        shares /= shares.sum(axis=1, keepdims=True)
        return _Solution(parameters, pools, evidence, heights, eta, influence, shares[:, 1:])


@dataclass(frozen=True)
class _Solution:
    parameters: Array
    pools: Array
    evidence: Array
    heights: Array  # each pool's log weight at its centre
    eta: float
    influence: Array  # of each equation's error on the pools' log-propensities, and then on b
    shares: Array  # of those pools in each position's weight

    def with_errors(self, covariances: Array) -> PooledCurve | None:
        """None if the errors are too large to use, or if b is not clearly above 0."""
        loadings = _larger(*(self.influence @ covariances @ self.influence.T))
        levels, trust = int(self.pools.max()), float(self.parameters[-1])
        errors = np.linalg.norm(loadings, axis=1)
        if errors[:levels].max() > LARGEST_ERROR or 0 < trust < _CLEAR_TRUST * errors[-1]:
            return None
        # The best power law, by generalised least squares on the pools' heights.
        centres = pool_centres(self.pools, self.evidence)
        precision = np.linalg.pinv(loadings[:levels] @ loadings[:levels].T, hermitian=True)
        run, rise = centres[1:] - centres[0], self.heights[1:] - self.heights[0]
        if (information := run @ precision @ run) < LARGEST_ETA_ERROR**-2:
            return None
        eta = float(run @ precision @ rise / information)
        misfit = float((rise - eta * run) @ precision @ (rise - eta * run))
        return PooledCurve(
            log_propensities=-np.log(self.parameters[:-1]),
            pools=self.pools,
            evidence=self.evidence,
            loadings=self.shares @ loadings[:levels],
            eta=eta,
            eta_error=float(information**-0.5),
            misfit=chi_square_tail(misfit, levels - 1) if levels > 1 else 1.0,
            trust=trust,
            trust_loadings=loadings[-1] if trust else None,
        )


def _larger(between_pairs: Array, between_rows: Array) -> Array:
    """Loadings of a covariance that is, in every direction, at least either of these.

    The scatter between pairs shows where the model is wrong, but is too small when a few queries
    hold most of the traffic. The scatter between rows is right then.
    """
    excess, directions = np.linalg.eigh(between_pairs - between_rows)
    covariance = between_rows + directions * np.maximum(excess, 0) @ directions.T
    variances, directions = np.linalg.eigh(covariance)
    # The symmetric root, unlike the eigenvectors, does not depend on rounding.
    root: Array = directions * np.sqrt(np.maximum(variances, 0)) @ directions.T
    return root
