"""Does the log contradict the propensities that were given? `diagnose` asks."""

from collections.abc import Sequence

import numpy as np

from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.engine.workers import Workers
from ranklens.inference.distributions import chi_square_tail
from ranklens.io.inputs.curves import Curve
from ranklens.propensities.counts import PairCounts
from ranklens.propensities.curve import THIN, Fit
from ranklens.propensities.likelihood import Likelihood
from ranklens.propensities.measure import fit_segment
from ranklens.propensities.merging import counts_by_segment
from ranklens.propensities.observed import score_test
from ranklens.propensities.pairs import Design
from ranklens.results.base import segment_text
from ranklens.storage.locations import Location
from ranklens.summary.aggregates import PartialResult

declare(
    "propensity_mismatch",
    Severity.WARNING,
    "Documents that moved between positions contradict the given propensities.",
)
_SURE = 0.001  # the p-value of a contradiction
_MATTERS = 0.1  # and its size, in log propensity
_INEXACT = 0.02


def report_mismatch(
    notices: Notices,
    curves: Sequence[Curve],
    design: Design,
    collected: PartialResult,
    workers: Workers,
    scratch: Location,
) -> list[str]:
    """Warn where the log contradicts a curve, or else return the finding.

    `design.by` holds the curves' key columns. `collected` may lack its counts.
    """
    found = counts_by_segment(design, collected, workers, scratch)
    tested = contradicted = False
    for curve in curves:
        segment = tuple(curve.segment.values())
        if segment not in found:
            continue
        fit = fit_segment(design, (segment, found[segment]))
        if design.arm:
            test = _wald_test(fit.curve, curve) if isinstance(fit, Fit) else None
        else:
            test = _observed_test(found.pop(segment), curve, design.model)
        tested |= bool(test)
        if test and test[0] < _SURE and test[1] > _MATTERS:
            contradicted = True
            message = _message(curve, test[0], fit if isinstance(fit, Fit) else None, design)
            notices.add("propensity_mismatch", message)
    if contradicted:
        return []
    if tested:
        return ["Documents that moved between positions do not contradict the propensities."]
    return [
        "The propensities could not be tested. That takes a curve and a log in which a query's "
        "documents appear at several positions, or shuffled traffic with --randomized."
    ]


def _observed_test(counts: PairCounts, curve: Curve, model: str) -> tuple[float, float] | None:
    likelihood = Likelihood.of(counts)
    if likelihood.rewards.sum() < 2 * THIN:
        return None
    size = len(likelihood.rewards)
    # Trust bias steepens what an observed fit sees, by an amount that depends on the documents.
    if curve.trust:
        return None
    given = np.append(1.0, curve.to(size - 1)) if model == "cascade" else curve.to(size)
    return score_test(likelihood, given)


def _wald_test(fitted: Curve, given: Curve) -> tuple[float, float]:
    """The p-value of the difference in shape, and its size."""
    gaps = np.log(np.maximum(given.to(len(fitted.values)), 1e-100) / fitted.values)
    loadings = np.array(fitted.loadings) - fitted.loadings[0]
    # Interpolated positions have no error of their own, but are not exact either.
    covariance = loadings @ loadings.T + _INEXACT**2 * np.eye(len(gaps))
    statistic = (gaps - gaps[0]) @ np.linalg.solve(covariance, gaps - gaps[0])
    return chi_square_tail(float(statistic), loadings.shape[1] - 1), float(np.ptp(gaps))


def _message(curve: Curve, p_value: float, fit: Fit | None, design: Design) -> str:
    where = f" for {segment_text(curve.segment)}" if curve.segment else ""
    sure = f"p = {p_value:.1g}" if p_value > 1e-6 else "p < 1e-6"
    better = f" They fit η = {fit.power_law.eta:.2f}." if fit and fit.power_law else ""
    advice = "Measure them with `ranklens propensity --output FILE`."
    if not (design.arm or design.shuffled or design.model == "cascade"):
        advice = (
            "Either the propensities are wrong, or the order depends on the user or the day. Only "
            "an experiment can tell which: see --arm."
        )
    return (
        f"Documents that moved between positions contradict the propensities{where} ({sure})."
        f"{better} {advice}"
    )
