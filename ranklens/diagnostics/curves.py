"""What users are told about a fit: a result with its sentence and its assumption, and a file."""

from dataclasses import replace
from typing import Any

import numpy as np

from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.inference.distributions import critical_value
from ranklens.io.inputs.curves import Curve
from ranklens.propensities.curve import Fit
from ranklens.results.base import LogSize, SegmentLabels, segment_text
from ranklens.results.propensities import Eta, Propensity, PropensityResult, TrustBias
from ranklens.storage.csv_text import csv_text

_ASSUMPTIONS = {
    "arms": "This holds only if impressions or users were put in the arms at random, and the arms "
    "ran at the same time and looked the same.",
    "randomized": "This holds only if all of this traffic was shown in random order. Pick it with "
    "--where.",
    "personalised": "This assumes that a document's position for a query does not depend on who "
    "asked, or when. If it does, the curve is too steep. If the log holds an A/B test, name its "
    "column with --arm, which needs no such assumption.",
}

declare("arms", Severity.NOTE, "`propensity --arm` assumes that the arms were assigned at random.")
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
    fits: list[Fit],
    settings: dict[str, Any],
    log: LogSize,
    counts: dict[str, Any],
    notices: Notices,
) -> PropensityResult:
    assumption = "randomized" if settings["randomized"] else "personalised"
    if settings["arm"]:
        assumption = "arms"
    notices.add(assumption, _ASSUMPTIONS[assumption])
    multiplier = critical_value(1 - settings["confidence"])
    points, etas, biases, sentences = list[Propensity](), [], [], []
    for fit in fits:
        curve, labels = fit.curve, fit.curve.segment or None
        points += _points(fit, multiplier, capped=settings["click_model"] == "cascade")
        if law := fit.power_law:
            reach = multiplier * law.std_error
            etas.append(
                Eta(law.eta, law.eta - reach, law.eta + reach, law.p_value, law.largest_gap, labels)
            )
            sentence = _power_law_sentence(etas[-1])
        else:
            sentence = f"After a reward at the top, {curve.values[0]:.0%} of users go on."
        if curve.trust:
            reach = multiplier * float(np.linalg.norm(curve.trust_loadings))
            biases.append(TrustBias(curve.trust, curve.trust - reach, curve.trust + reach, labels))
            sentence += _trust_sentence(biases[-1])
        sentences.append(_prefix(labels) + sentence)
    return PropensityResult(
        answer="\n".join(sentences),
        log=log,
        settings=settings,
        propensities=points,
        eta=etas[0] if etas and not settings["by"] else None,
        etas=etas,
        basis=fits[0].curve.basis,
        trust_bias=biases[0] if biases and not settings["by"] else None,
        trust_biases=biases,
        warnings=notices.warnings,
        notes=notices.notes,
        counts=counts,
        curves=[_as_saved(fit.curve) for fit in fits],
    )


def _points(fit: Fit, multiplier: float, capped: bool) -> list[Propensity]:
    spreads = np.exp(multiplier * np.linalg.norm(fit.curve.loadings, axis=1)).tolist()
    most, labels = 1.0 if capped else np.inf, fit.curve.segment or None
    columns = (fit.curve.values, spreads, fit.sources)
    return [
        Propensity(position, value, value / spread, min(value * spread, most), source, labels)
        for position, (value, spread, source) in enumerate(zip(*columns, strict=True), 1)
    ]


def _prefix(segment: SegmentLabels | None) -> str:
    return f"{segment_text(segment)}: " if segment else ""


def _trust_sentence(bias: TrustBias) -> str:
    return (
        f" Users also click results for being on top: the trust bias is {bias.value:.2f} (interval "
        f"{bias.ci_low:.2f} to {bias.ci_high:.2f}). The file holds it, and --eta does not."
    )


def _power_law_sentence(eta: Eta) -> str:
    fits = "fits the measured curve"
    if eta.p_value < 0.01:
        fits = "misses the measured curve, so prefer the file from --output"
    return (
        f"Attention falls with position as η = {eta.value:.2f} "
        f"(interval {eta.ci_low:.2f} to {eta.ci_high:.2f}). That power law {fits} "
        f"(p = {eta.p_value:.2g}, largest gap {eta.largest_gap:.2f})."
    )


def _spaced(numbers: list[float]) -> str:
    return " ".join(f"{number:z.5g}" for number in numbers)


def _as_saved(curve: Curve) -> Curve:
    """With the loadings rounded as in the file, so that the result and the file agree exactly."""
    rows = (*curve.loadings, curve.trust_loadings)
    *loadings, of_trust = ([float(text) for text in _spaced(row).split()] for row in rows)
    return replace(curve, loadings=loadings, trust_loadings=of_trust)


def curve_file(result: PropensityResult) -> str:
    """The CSV that `--propensities` reads."""
    extras = []
    for curve in result.curves:
        for position, row in enumerate(curve.loadings, 1):
            extra = {"trust_bias": curve.trust, "basis": curve.basis, "tail_eta": curve.tail_eta}
            extra["error_loadings"] = _spaced(row)
            extra["trust_loadings"] = _spaced(curve.trust_loadings) if position == 1 else ""
            extras.append(extra)
    return csv_text([row | extra for row, extra in zip(result.rows(), extras, strict=True)])
