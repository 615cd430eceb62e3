"""From a pass's counts to a fit for each segment: the one call that commands make."""

from dataclasses import replace
from functools import partial

import numpy as np

from ranklens.engine.workers import Workers
from ranklens.propensities.arms import fit_between_arms
from ranklens.propensities.counts import PairCounts
from ranklens.propensities.curve import Fit, Unmeasurable
from ranklens.propensities.likelihood import Likelihood
from ranklens.propensities.merging import counts_by_segment
from ranklens.propensities.observed import fit_cascade, fit_positions
from ranklens.propensities.pairs import Design
from ranklens.storage.locations import Location
from ranklens.summary.aggregates import PartialResult, Segment


def measure(
    design: Design,
    collected: PartialResult,
    workers: Workers,
    scratch: Location,
    subset: str | None = None,
) -> dict[Segment, Fit | Unmeasurable]:
    """A fit, or why there is none, for each segment of `design.by`, or for () without.

    It is the fit between arms if the design has an arm. The same counts give the observed fit with
    `replace(design, arm=None)`. `subset` is one of the design's, or None for the whole log.
    """
    counts = counts_by_segment(design, collected, workers, scratch, subset)
    rows = max((own.spill.rows for own in counts.values()), default=0)  # they share one spill
    fits = workers.map(partial(fit_segment, design), list(counts.items()), "", rows)
    return dict(zip(counts, fits, strict=True))


def fit_segment(design: Design, item: tuple[Segment, PairCounts]) -> Fit | Unmeasurable:
    segment, counts = item[0], replace(item[1])  # a copy, so that what it holds in memory is freed
    try:
        with np.errstate(over="raise", divide="raise", invalid="raise"):
            fit = _fit(design, counts)
    except Unmeasurable as reason:
        return Unmeasurable(str(reason))  # without the traceback, which holds the counts
    except (FloatingPointError, np.linalg.LinAlgError):
        return Unmeasurable("its rewards fit no curve of propensities")
    labels = dict(zip(design.by, segment, strict=True))
    return replace(fit, curve=replace(fit.curve, segment=labels))


def _fit(design: Design, counts: PairCounts) -> Fit:
    if design.arm:
        return fit_between_arms(counts)
    fit = fit_cascade if design.model == "cascade" else fit_positions
    return fit(Likelihood.of(counts), "randomised" if design.shuffled else "observed")
