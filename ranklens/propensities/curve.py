"""From the counts to a curve that is always usable, or to a refusal."""

import math
from dataclasses import dataclass

import numpy as np

from ranklens.arrays import Array
from ranklens.errors import listing
from ranklens.inference.distributions import chi_square_tail
from ranklens.io.inputs.curves import Curve
from ranklens.propensities.likelihood import Likelihood

THIN = 20
"""Neighbouring cells are pooled until they hold this many rewards of pairs that moved."""

_LARGEST_ERROR = 0.75  # of a log-propensity
_LARGEST_ETA_ERROR = 0.25


class Unmeasurable(Exception):
    """The log cannot tell position from quality. The message says why."""


@dataclass(frozen=True)
class PowerLaw:
    eta: float
    std_error: float
    p_value: float  # of the free curve against it
    largest_gap: float  # between the two, in propensity


@dataclass(frozen=True)
class Fit:
    curve: Curve
    sources: list[str]  # per position: measured, pooled or curve
    power_law: PowerLaw | None


def _pools(rewards: Array) -> Array:
    """The pool of each cell, from 0; cell 0 does not exist and joins the first."""
    pools, number, held = np.zeros(len(rewards), np.int64), 0, 0.0
    for cell in range(1, len(rewards)):
        if held >= THIN and rewards[cell:].sum() >= THIN:
            number, held = number + 1, 0.0
        pools[cell] = number
        held += rewards[cell]
    return pools


def _unreachable(links: Array, cells: Array) -> list[int]:
    """Those of `cells` that are not linked both ways with the first of them."""
    reach = (links | np.eye(len(links), dtype=bool)).astype(np.float32)
    for _ in range(len(links).bit_length()):
        reach = np.sign(reach @ reach)
    linked = np.pad(reach * reach.T, (0, int(cells.max())))[cells[0]]
    return [cell for cell in cells[1:].tolist() if not linked[cell]]


def _indicators(pools: Array) -> Array:
    """A column for each pool but the first, which sets the scale."""
    columns: Array = pools[:, None] == np.arange(1, pools.max() + 1)
    return columns.astype(np.float64)


def fit_curve(likelihood: Likelihood | None, model: str) -> Fit:
    if likelihood is None:
        raise Unmeasurable("no shown row has both a query and a document")
    return _fit_cascade(likelihood) if model == "cascade" else _fit_positions(likelihood)


def _fit_positions(likelihood: Likelihood) -> Fit:
    counts = likelihood.counts
    if not counts.pairs:
        raise Unmeasurable("no rewarded document was shown at two positions for one query")
    size = len(counts.links)
    busy = np.flatnonzero(counts.all_rewards >= max(THIN, 0.005 * counts.all_rewards.sum()))
    if len(busy) and (apart := _unreachable(counts.links, busy)):
        raise Unmeasurable(
            f"no documents link position {busy[0]} both ways with {listing(apart, 10)}"
        )
    pools = _pools(counts.rewards[:size])
    decay = -np.log(np.maximum(np.arange(size), 1))
    law = likelihood.maximum(0.75 * decay, decay[:, None]) if pools.max() else None
    eta = 0.75 + float(law.parameters[0]) if law else 0.0
    free = likelihood.maximum(eta * decay, _indicators(pools)) if law else None
    if (
        not law
        or not free
        or law.covariance[0, 0] > _LARGEST_ETA_ERROR**2
        or free.covariance.diagonal().max() > _LARGEST_ERROR**2
    ):
        raise Unmeasurable(
            f"only {counts.rewards.sum():,.0f} rewards are on documents that moved, too few for "
            "usable errors"
        )

    # Inside a pool the propensities follow the power law, and share its error.
    eta_error = math.sqrt(law.covariance[0, 0])
    mass = np.maximum(counts.rewards[:size], 1e-9) * (np.arange(size) > 0)
    centres = np.bincount(pools, mass * decay) / np.bincount(pools, mass)
    within = (decay - centres[pools]) * eta_error
    between = _indicators(pools) @ np.linalg.cholesky(free.covariance)
    loadings = np.column_stack([between, within])[1:]
    log_propensities = (eta * decay + _indicators(pools) @ free.parameters)[1:]
    top = log_propensities.argmax()
    propensities = np.exp(log_propensities - log_propensities[top])
    degrees = int(pools.max()) - 1
    misfit = chi_square_tail(2 * (free.likelihood - law.likelihood), degrees) if degrees else 1.0
    gap = np.abs(propensities - np.exp(eta * decay[1:]) * propensities[0]).max()
    curve = Curve(
        propensities.tolist(), min(max(eta, 0.0), 10.0), (loadings - loadings[top]).tolist()
    )
    return Fit(
        curve, _sources(pools, counts.links)[1:], PowerLaw(eta, eta_error, misfit, float(gap))
    )


def _fit_cascade(likelihood: Likelihood) -> Fit:
    counts = likelihood.counts
    size = len(counts.links)
    rewards = counts.rewards[:size]
    pools = np.append([0, 0], 1 + _pools(rewards[1:])[1:])
    enough = size > 2 and min(rewards[1], rewards[2:].sum()) >= THIN
    free = likelihood.maximum(np.zeros(size), _indicators(pools)) if enough else None
    if not free or free.covariance.diagonal().max() > _LARGEST_ERROR**2:
        raise Unmeasurable(
            "too few documents were rewarded both with and without a reward above them"
        )
    propensities = np.minimum(np.exp(_indicators(pools) @ free.parameters), 1)[2:]
    loadings = (_indicators(pools) @ np.linalg.cholesky(free.covariance))[2:]
    return Fit(
        Curve(propensities.tolist(), 0.0, loadings.tolist()),
        _sources(pools, counts.links)[2:],
        None,
    )


def _sources(pools: Array, links: Array) -> list[str]:
    alone = np.bincount(pools[1:])[pools] == 1
    sources: list[str] = np.select(
        [~links.any(axis=0), alone], ["curve", "measured"], "pooled"
    ).tolist()
    return sources


def disagreement(likelihood: Likelihood, curve: Curve, model: str) -> float | None:
    """The score test's p-value if the log contradicts the curve by enough to matter."""
    counts = likelihood.counts
    size = len(counts.links)
    design = _indicators(_pools(counts.rewards[:size]))
    if not design.shape[1]:
        return None
    given = np.append([1.0] * (2 if model == "cascade" else 1), curve.to(size))[:size]
    slope = likelihood.slope(np.log(np.maximum(given, 1e-100)))
    gradient, information = design.T @ slope.gradient, design.T @ slope.information @ design
    step = np.linalg.pinv(information, 1e-9, hermitian=True) @ gradient
    degrees = max(1, int(np.linalg.matrix_rank(information, hermitian=True)))
    p_value = chi_square_tail(float(gradient @ step), degrees)
    return p_value if p_value < 0.001 and np.ptp(np.append(step, 0)) > 0.1 else None
