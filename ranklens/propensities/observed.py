"""The observed fit: propensities from documents that moved, whatever moved them.

It is right if a document's position does not depend on how attractive it is at that moment, as in
shuffled traffic. A ranker that lifts a document for the users who like it makes this fit too steep.
"""

import math

import numpy as np

from ranklens.arrays import Array
from ranklens.inference.distributions import chi_square_tail
from ranklens.io.inputs.curves import Curve
from ranklens.propensities.curve import (
    LARGEST_ERROR,
    LARGEST_ETA_ERROR,
    THIN,
    Fit,
    PooledCurve,
    Unmeasurable,
    check_linked,
    indicators,
    interpolation,
    log_positions,
    poolings,
    pools_of,
    sources_of,
)
from ranklens.propensities.likelihood import Likelihood

_FIRST_ETA = 0.75


def fit_positions(likelihood: Likelihood, basis: str) -> Fit:
    rewards = likelihood.rewards
    if not rewards.any():
        raise Unmeasurable("no rewarded document was shown at two positions for one query")
    check_linked(likelihood.links, likelihood.counts.all_rewards, "documents")
    too_few = Unmeasurable(
        f"only {rewards.sum():,.0f} rewards are on documents that moved, too few for usable errors"
    )
    decay = -log_positions(len(rewards))
    law = likelihood.maximum(_FIRST_ETA * decay, decay[:, None])
    if not law or law.covariance[0, 0] > LARGEST_ETA_ERROR**2:
        raise too_few
    eta = _FIRST_ETA + float(law.parameters[0])
    for pools, evidence in poolings(rewards, THIN):
        design = interpolation(pools, evidence)[:, 1:]
        free = likelihood.maximum(eta * decay, design)
        if free and free.covariance.diagonal().max() <= LARGEST_ERROR**2:
            break
    else:
        raise too_few
    assert free
    degrees = int(pools.max()) - 1
    return PooledCurve(
        log_propensities=eta * decay + design @ free.parameters,
        pools=pools,
        evidence=evidence,
        loadings=design @ np.linalg.cholesky(free.covariance),
        eta=eta,
        eta_error=math.sqrt(law.covariance[0, 0]),
        misfit=chi_square_tail(2 * (free.likelihood - law.likelihood), degrees) if degrees else 1.0,
    ).fit(likelihood.links, basis)


def fit_cascade(likelihood: Likelihood, basis: str) -> Fit:
    """The probability of going on after a reward at each position."""
    rewards = likelihood.rewards
    pools = np.append(0, 1 + pools_of(rewards[1:]))
    enough = len(rewards) > 1 and min(rewards[0], rewards[1:].sum()) >= THIN
    free = likelihood.maximum(np.zeros(len(rewards)), indicators(pools)) if enough else None
    if not free or free.covariance.diagonal().max() > LARGEST_ERROR**2:
        raise Unmeasurable(
            "too few documents were rewarded both with and without a reward above them"
        )
    values = np.minimum(np.exp(indicators(pools) @ free.parameters), 1)[1:]
    loadings = (indicators(pools) @ np.linalg.cholesky(free.covariance))[1:]
    curve = Curve(values.tolist(), 0.0, loadings.tolist(), basis=basis)
    return Fit(curve, sources_of(pools, likelihood.links)[1:], None)


def score_test(likelihood: Likelihood, propensities: Array) -> tuple[float, float] | None:
    """The p-value of these propensities, and about how far their logarithms are off."""
    design = indicators(pools_of(likelihood.rewards))
    if not design.shape[1]:
        return None
    slope = likelihood.slope(np.log(np.maximum(propensities, 1e-100)))
    gradient, information = design.T @ slope.gradient, design.T @ slope.information @ design
    step = np.linalg.pinv(information, 1e-9, hermitian=True) @ gradient
    degrees = max(1, int(np.linalg.matrix_rank(information, hermitian=True)))
    return chi_square_tail(float(gradient @ step), degrees), float(np.ptp(np.append(step, 0)))
