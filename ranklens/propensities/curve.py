"""From the evidence to a curve that is always usable, or to a refusal."""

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

_LARGEST_ERROR = 0.75  # of a log-chance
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
    first = int(cells[0])
    return [
        c
        for c in cells[1:].tolist()
        if max(c, first) >= len(links) or not reach[first, c] * reach[c, first]
    ]


def _indicators(pools: Array) -> Array:
    """A column for each pool but the first, which sets the scale."""
    columns: Array = pools[:, None] == np.arange(1, pools.max() + 1)
    return columns.astype(np.float64)


def fit_curve(likelihood: Likelihood | None, model: str) -> Fit:
    if likelihood is None:
        raise Unmeasurable("no shown row has both a query and a document")
    return _fit_cascade(likelihood) if model == "cascade" else _fit_positions(likelihood)


def _fit_positions(likelihood: Likelihood) -> Fit:
    evidence = likelihood.evidence
    if not evidence.pairs:
        raise Unmeasurable("no rewarded document was shown at two positions for one query")
    size = len(evidence.links)
    busy = np.flatnonzero(evidence.all_rewards >= max(THIN, 0.005 * evidence.all_rewards.sum()))
    if len(busy) and (apart := _unreachable(evidence.links, busy)):
        raise Unmeasurable(
            f"no documents link position {busy[0]} both ways with {listing(apart, 10)}"
        )
    pools = _pools(evidence.rewards[:size])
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
            f"only {evidence.rewards.sum():,.0f} rewards are on documents that moved, too few for "
            "usable errors"
        )

    # Inside a pool the chances follow the power law, and share its error.
    eta_error = math.sqrt(law.covariance[0, 0])
    mass = np.maximum(evidence.rewards[:size], 1e-9) * (np.arange(size) > 0)
    centres = np.bincount(pools, mass * decay) / np.bincount(pools, mass)
    within = (decay - centres[pools]) * eta_error
    loadings = np.column_stack([_indicators(pools) @ np.linalg.cholesky(free.covariance), within])[
        1:
    ]
    log_chances = (eta * decay + _indicators(pools) @ free.parameters)[1:]
    top = log_chances.argmax()
    chances = np.exp(log_chances - log_chances[top])
    degrees = int(pools.max()) - 1
    misfit = chi_square_tail(2 * (free.likelihood - law.likelihood), degrees) if degrees else 1.0
    gap = np.abs(chances - np.exp(eta * decay[1:]) * chances[0]).max()
    curve = Curve(chances.tolist(), min(max(eta, 0.0), 10.0), (loadings - loadings[top]).tolist())
    return Fit(
        curve, _sources(pools, evidence.links)[1:], PowerLaw(eta, eta_error, misfit, float(gap))
    )


def _fit_cascade(likelihood: Likelihood) -> Fit:
    evidence = likelihood.evidence
    size = len(evidence.links)
    rewards = evidence.rewards[:size]
    pools = np.append([0, 0], 1 + _pools(rewards[1:])[1:])
    enough = size > 2 and min(rewards[1], rewards[2:].sum()) >= THIN
    free = likelihood.maximum(np.zeros(size), _indicators(pools)) if enough else None
    if not free or free.covariance.diagonal().max() > _LARGEST_ERROR**2:
        raise Unmeasurable(
            "too few documents were rewarded both with and without a reward above them"
        )
    chances = np.minimum(np.exp(_indicators(pools) @ free.parameters), 1)[2:]
    loadings = (_indicators(pools) @ np.linalg.cholesky(free.covariance))[2:]
    return Fit(
        Curve(chances.tolist(), 0.0, loadings.tolist()), _sources(pools, evidence.links)[2:], None
    )


def _sources(pools: Array, links: Array) -> list[str]:
    alone = np.bincount(pools[1:])[pools] == 1
    return [
        ("measured" if own else "pooled") if seen else "curve"
        for seen, own in zip(links.sum(axis=0), alone, strict=True)
    ]


def disagreement(likelihood: Likelihood, curve: Curve, model: str) -> float | None:
    """The score test's p-value if the log contradicts the curve by enough to matter."""
    evidence = likelihood.evidence
    size = len(evidence.links)
    design = _indicators(_pools(evidence.rewards[:size]))
    if not design.shape[1]:
        return None
    given = np.append([1.0] * (2 if model == "cascade" else 1), curve.to(size))[:size]
    slope = likelihood.slope(np.log(np.maximum(given, 1e-100)))
    gradient, information = design.T @ slope.gradient, design.T @ slope.information @ design
    step = np.linalg.pinv(information, 1e-9, hermitian=True) @ gradient
    degrees = max(1, int(np.linalg.matrix_rank(information, hermitian=True)))
    p_value = chi_square_tail(float(gradient @ step), degrees)
    return p_value if p_value < 0.001 and np.ptp(np.append(step, 0)) > 0.1 else None
