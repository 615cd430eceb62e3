"""What users are told about propensities.

A fit becomes a result, with its sentence and its assumption, and a file. A given curve is tested
against the documents that moved in the log.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.estimators.click_models import ClickModel
from ranklens.inference.distributions import critical_value
from ranklens.io.inputs.curves import Curve
from ranklens.propensities.curve import THIN, Fit, Unmeasurable, disagreement, fit_curve
from ranklens.propensities.likelihood import Likelihood
from ranklens.results.base import LogSize, SegmentLabels, segment_text
from ranklens.results.propensities import Eta, Propensity, PropensityResult
from ranklens.storage.csv_text import csv_text

SegmentFits = list[tuple[SegmentLabels | None, Fit]]

_ASSUMPTIONS = {
    "randomized": "This holds only if all of this traffic was shown in random order. Pick it with "
    "--where.",
    "personalised": "This assumes that a document's position for a query does not depend on who "
    "asked. Personalised order breaks the method; use shuffled traffic then.",
}

declare(
    "propensity_mismatch",
    Severity.WARNING,
    "Documents that moved between positions contradict the given propensities.",
)
declare(
    "personalised",
    Severity.NOTE,
    "`propensity` assumes that a query's order does not depend on the user.",
)
declare(
    "randomized",
    Severity.NOTE,
    "`propensity --randomized` assumes that all of the traffic was shuffled.",
)


def propensity_result(
    fits: SegmentFits,
    settings: dict[str, Any],
    log: LogSize,
    counts: dict[str, Any],
    notices: Notices,
) -> PropensityResult:
    assumption = "randomized" if settings["randomized"] else "personalised"
    notices.add(assumption, _ASSUMPTIONS[assumption])
    multiplier = critical_value(1 - settings["confidence"])
    points: list[Propensity] = []
    etas = []
    for labels, fit in fits:
        points += _points(fit, labels, multiplier, capped=settings["click_model"] == "cascade")
        if law := fit.power_law:
            low, high = (law.eta + side * multiplier * law.std_error for side in (-1, 1))
            etas.append(Eta(law.eta, low, high, law.p_value, law.largest_gap, labels))
    tops = (point for point in points if point.position == 1)
    answer = "\n".join(map(_power_law_sentence, etas) if etas else map(_cascade_sentence, tops))
    eta = etas[0] if etas and not settings["by"] else None
    return PropensityResult(
        answer=answer,
        log=log,
        settings=settings,
        propensities=points,
        eta=eta,
        etas=etas,
        warnings=notices.warnings,
        notes=notices.notes,
        counts=counts,
        curves=[_as_saved(fit, labels) for labels, fit in fits],
    )


def _as_saved(fit: Fit, labels: SegmentLabels | None) -> Curve:
    loadings = [[float(f"{x:z.5g}") for x in row] for row in fit.curve.loadings]
    return replace(fit.curve, loadings=loadings, segment=labels or {})


def _points(
    fit: Fit, labels: SegmentLabels | None, multiplier: float, capped: bool
) -> list[Propensity]:
    spreads = np.exp(multiplier * np.linalg.norm(fit.curve.loadings, axis=1)).tolist()
    most = 1.0 if capped else np.inf
    columns = (fit.curve.values, spreads, fit.sources)
    return [
        Propensity(position, value, value / spread, min(value * spread, most), source, labels)
        for position, (value, spread, source) in enumerate(zip(*columns, strict=True), 1)
    ]


def _prefix(segment: SegmentLabels | None) -> str:
    return f"{segment_text(segment)}: " if segment else ""


def _cascade_sentence(top: Propensity) -> str:
    return f"{_prefix(top.segment)}After a reward at the top, {top.propensity:.0%} of users go on."


def _power_law_sentence(eta: Eta) -> str:
    fits = "fits the measured curve"
    if eta.p_value < 0.01:
        fits = "misses the measured curve, so prefer the file from --output"
    return (
        f"{_prefix(eta.segment)}Attention falls with position as η = {eta.value:.2f} "
        f"(interval {eta.ci_low:.2f} to {eta.ci_high:.2f}). That power law {fits} "
        f"(p = {eta.p_value:.2g}, largest gap {eta.largest_gap:.2f})."
    )


def curve_file(result: PropensityResult) -> str:
    """The CSV that `--propensities` reads."""
    extras = [
        {"tail_eta": curve.tail_eta, "error_loadings": " ".join(f"{x:z.5g}" for x in row)}
        for curve in result.curves
        for row in curve.loadings
    ]
    return csv_text([row | extra for row, extra in zip(result.rows(), extras, strict=True)])


def report_mismatch(
    notices: Notices, model: ClickModel, likelihoods: list[Likelihood | None]
) -> list[str]:
    """Warn where the log contradicts a curve. Returns the findings otherwise."""
    tested = contradicted = False
    for curve, likelihood in zip(model.curves, likelihoods, strict=False):
        if not likelihood or likelihood.counts.rewards.sum() < 2 * THIN:
            continue
        tested = True
        if (p_value := disagreement(likelihood, curve, model.name)) is None:
            continue
        contradicted = True
        try:
            law = fit_curve(likelihood, model.name).power_law
        except Unmeasurable:
            law = None
        where = f" for {segment_text(curve.segment)}" if curve.segment else ""
        sure = f"p = {p_value:.1g}" if p_value > 1e-6 else "p < 1e-6"
        better = f" They fit η = {law.eta:.2f}." if law else ""
        notices.add(
            "propensity_mismatch",
            f"Documents that moved between positions contradict the propensities{where} ({sure})."
            f"{better} Measure them with `ranklens propensity --output FILE`.",
        )
    if contradicted:
        return []
    if tested:
        return ["Documents that moved between positions do not contradict the propensities."]
    return [
        "The propensities could not be tested. That takes a curve and a log in which a query's "
        "documents appear at several positions, or shuffled traffic with --randomized."
    ]
