"""How far the estimates can be trusted: their method, and their noise."""

import numpy as np

from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.inference.analysis import Analysis
from ranklens.options import LOGGED
from ranklens.summary.keys import TableKey, Weighting
from ranklens.wording import counted

HOLD, WARNING, NOTE = Severity.HOLD, Severity.WARNING, Severity.NOTE

declare("eta_assumed", NOTE, "No propensities were given or could be measured, so η = 1 is shown.")
declare("clipped", NOTE, "Clipping biases the values.")
declare("clip_ignored", NOTE, "`compare` shows and judges unclipped terms.")
declare("fitted_propensities", NOTE, "The intervals include the errors of the fitted propensities.")
declare("own_curves", NOTE, "A candidate changes only part of the traffic, which is fitted alone.")
declare("pooled_apart", NOTE, "`pooled` averages within each of several summaries.")


def report_method(notices: Notices, analysis: Analysis) -> None:
    summary = analysis.summary
    settings = summary.settings
    if settings.eta_assumed:
        why = (settings.propensities or {}).get("unmeasured")
        notices.add(
            "eta_assumed",
            f"Position bias could not be measured{f': {why}' if why else ''}. Values are shown "
            "under η = 1, where users look at position r with chance 1/r.",
        )
    if analysis.clipped:
        notices.add(
            "clipped",
            f"Weights are clipped at {settings.clip:g}. That biases ips down and snips either "
            "way, and the intervals surround the biased values.",
        )
    elif settings.clip:
        notices.add(
            "clip_ignored",
            "These figures are unclipped, since the bias of --clip would tilt the verdict.",
        )
    if TableKey("fit_errors", Weighting()) in summary.aggregates.tables:
        notices.add(
            "fitted_propensities",
            "The intervals include the uncertainty of the fitted propensities.",
        )
    curves = [curve for own in settings.curves.values() for curve in own.values()]
    if apart := [name for name in analysis.candidates if any(name in c["own"] for c in curves)]:
        notices.add(
            "own_curves",
            f"{counted(len(apart), 'candidate')} changed only part of the traffic, where position "
            "bias may differ, so that part has its own curve.",
        )
    if "pooled" in analysis.estimators and len(summary.fingerprints) > 1:
        notices.add(
            "pooled_apart",
            "pooled averages within each summary, so one pass over all their logs would differ a "
            "little.",
        )


declare("low_ess", WARNING, "The effective sample size is under a tenth of the rewarded rows.")
declare("thin_evidence", WARNING, "So few rewards carry a value that its interval is unreliable.")
declare("few_units", WARNING, "The intervals rest on under 30 users or queries, or a few dominate.")


def report_noise(notices: Notices, analysis: Analysis) -> None:
    """None of these holds a pass, since the interval of a difference allows for each."""
    if not (rewarded := analysis.shared.traffic("rewarded_rows")[0]):
        return
    every = (analysis.stats(estimator=name) for name in analysis.estimators)
    ess = min(stats.ess(ranker)[0] for stats in every for ranker in analysis.rankers)
    if ess < 0.1 * rewarded:
        notices.add(
            "low_ess",
            f"A few heavy weights carry the estimate: {counted(rewarded, 'rewarded row')} count "
            f"for only {ess:,.0f} (ESS). Get more data, or trade noise for bias with --clip or "
            "--depth; `ranklens diagnose` shows what each clip does.",
        )
    if (thin := _is_thin(analysis)).any():
        where = "" if thin[0] else f" in {counted(thin.sum(), 'segment')}"
        notices.add(
            "thin_evidence",
            f"So few rewards carry the values{where} that their intervals may be too narrow. The "
            "differences' intervals allow for that. More data helps.",
        )
    if (effective := analysis.shared.unit_counts[0][1]) and effective < 30:
        unit = analysis.summary.settings.cluster
        notices.add(
            "few_units",
            f"Each {unit} is one unit of evidence, and this log is worth only about "
            f"{effective:.0f} of equal size. If one id stands for many people, such as all who "
            f"are logged out, empty it, or turn the role off with -c {unit}=.",
        )


def _is_thin(analysis: Analysis) -> np.ndarray:
    """For each segment: few rewards, or one more could move a value by half its standard error."""
    stats, metric = analysis.stats(), analysis.metrics[0]
    thin = np.min([stats.ess(ranker) for ranker in analysis.rankers], axis=0) < 30
    tolerance = 1.0 if stats.name == "snips" else 0.5
    for ranker in analysis.candidates:
        size = (
            stats.moments.term(stats.estimator.denominator(ranker)).value * stats.moments.count
        )[0]
        error = stats.estimate(ranker, metric, analysis.confidence).std_error
        thin |= stats.extreme(ranker, LOGGED, metric) > tolerance * error * size
    return np.asarray(thin)
