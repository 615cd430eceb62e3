"""What every fit ends in: a curve that is always usable, or a refusal that says why.

Positions with little evidence are pooled with their neighbours. A pool has one free level, at its
centre, and the positions between two centres are interpolated.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ranklens.arrays import Array
from ranklens.errors import listing
from ranklens.io.inputs.curves import Curve

THIN = 20
"""Neighbouring cells are pooled until they hold this many rewards of pairs that moved."""

_BUSY = 0.005  # the share of the rewards at a position that must be measured
LARGEST_ERROR = 0.75  # of a log-propensity
LARGEST_ETA_ERROR = 0.25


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


def pools_of(evidence: Array, least: float = THIN) -> Array:
    """The pool of each cell, from 0."""
    pools, number, held = np.zeros(len(evidence), np.int64), 0, 0.0
    for cell, own in enumerate(evidence):
        if held >= least and evidence[cell:].sum() >= least:
            number, held = number + 1, 0.0
        pools[cell] = number
        held += own
    return pools


def poolings(evidence: Array, least: float) -> Iterator[tuple[Array, Array]]:
    """Ever coarser pools to try in turn, each with the evidence that places their centres.

    Errors add up along a chain of thin links. So after the first try, the positions below the last
    busy one are left to the power law.
    """
    last = np.flatnonzero(evidence >= min(_BUSY * evidence.sum(), evidence.max()))[-1]
    upper = evidence * (np.arange(len(evidence)) <= last)
    for own, factor in ((evidence, 1), (upper, 1), (upper, 4), (upper, 16)):
        if (pools := pools_of(own, least * factor)).max():
            yield pools, own


def indicators(pools: Array) -> Array:
    """A column for each pool but the first, which sets the scale."""
    columns: Array = pools[:, None] == np.arange(1, pools.max(initial=0) + 1)
    return columns.astype(np.float64)


def log_positions(count: int) -> Array:
    logarithms: Array = np.log(np.arange(1.0, count + 1))
    return logarithms


def pool_centres(pools: Array, evidence: Array) -> Array:
    """Each pool's mean log position."""
    mass = np.maximum(evidence, 1e-9)
    centres: Array = np.bincount(pools, mass * log_positions(len(pools))) / np.bincount(pools, mass)
    return centres


def interpolation(pools: Array, evidence: Array) -> Array:
    """The weight of each pool's level, a column, at each position. A row adds up to 1.

    With steps in its place, documents that only moved a little would measure the steps alone.
    """
    centres, depths = pool_centres(pools, evidence), log_positions(len(pools))
    return np.column_stack([np.interp(depths, centres, own) for own in np.eye(len(centres))])


def check_linked(links: Array, all_rewards: Array, what: str) -> None:
    """The positions that hold a fair part of the rewards must be linked, directly or not."""
    reach = (links | np.eye(len(links), dtype=bool)).astype(np.float32)
    for _ in range(len(links).bit_length()):
        reach = np.sign(reach @ reach)
    linked = np.pad(reach * reach.T, (0, len(all_rewards) - len(links)))
    busy = np.flatnonzero(all_rewards >= max(THIN, _BUSY * all_rewards.sum())).tolist()
    if apart := [cell + 1 for cell in busy[1:] if not linked[busy[0], cell]]:
        raise Unmeasurable(
            f"no {what} link position {busy[0] + 1} both ways with {listing(apart, 10)}"
        )


def sources_of(pools: Array, links: Array) -> list[str]:
    alone = np.bincount(pools)[pools] == 1
    sources: list[str] = np.select(
        [~links.any(axis=0), alone], ["curve", "measured"], "pooled"
    ).tolist()
    return sources


@dataclass(frozen=True)
class PooledCurve:
    """A position-based fit on any scale, before it is made into a `Fit`."""

    log_propensities: Array
    pools: Array
    evidence: Array  # per position
    loadings: Array  # of the log propensities, if η is exact
    eta: float
    eta_error: float
    misfit: float  # the p-value of the power law
    trust: float = 0.0
    trust_loadings: Array | None = None

    def fit(self, links: Array, basis: str) -> Fit:
        """Scaled so that the largest propensity is 1."""
        depths = log_positions(len(self.pools))
        # Beyond the outer centres the propensities follow the power law, and share its error.
        first, *_, last = pool_centres(self.pools, self.evidence)
        beyond = (depths.clip(first, last) - depths) * self.eta_error
        loadings = np.column_stack([self.loadings, beyond])
        top = self.log_propensities.argmax()
        scale = np.exp(self.log_propensities[top])
        values = np.exp(self.log_propensities - self.log_propensities[top])
        trust_loadings = []
        if self.trust_loadings is not None:
            own = np.append(self.trust_loadings, 0) + self.trust * loadings[top]
            trust_loadings = (scale * own).tolist()
        curve = Curve(
            values.tolist(),
            tail_eta=min(max(self.eta, 0.0), 10.0),
            loadings=(loadings - loadings[top]).tolist(),
            basis=basis,
            trust=float(self.trust * scale),
            trust_loadings=trust_loadings,
        )
        gap = np.abs(values - np.exp(-self.eta * depths) * values[0]).max()
        law = PowerLaw(self.eta, self.eta_error, self.misfit, float(gap))
        return Fit(curve, sources_of(self.pools, links), law)
