"""The results of `estimate`, `compare` and `diagnose`, from a summary alone."""

from dataclasses import asdict, replace
from typing import Any

from ranklens import wording
from ranklens.diagnostics import estimates as cautions
from ranklens.diagnostics import log_health
from ranklens.diagnostics.notices import Notices
from ranklens.errors import RanklensError, listing, quote
from ranklens.estimators.registry import DEFAULTS
from ranklens.inference import rows, weights
from ranklens.inference.gate import Gate, Margin, overall, size_of
from ranklens.inference.intervals import Confidence
from ranklens.inference.rows import View
from ranklens.options import LOGGED, Options
from ranklens.results.estimates import Comparison, Estimate, Result
from ranklens.summary.summary import Summary


def view_of(summary: Summary, options: Options, candidates: list[str], metrics: list[str]) -> View:
    return View(
        summary,
        candidates or list(summary.settings.rankers),
        metrics or summary.settings.metrics,
        list(dict.fromkeys(map(str.lower, options.estimator or DEFAULTS))),
        Confidence(1 - options.confidence, options.horizon if options.sequential else None),
        clipped=summary.settings.clip is not None,
    )


def refuse_sampled(view: View, options: Options) -> None:
    if sign := _sampling_sign(view, options):
        raise RanklensError(f"{sign} `ranklens diagnose` reads such a log.")


def _sampling_sign(view: View, options: Options) -> str | None:
    if options.allow_gaps or view.summary.allow_gaps:
        return None
    return log_health.sampling_sign(view.summary.counts, view.evidence[0].traffic)


def check_gate(
    options: Options, candidates: list[str], has_segments: bool, eta_assumed: bool
) -> None:
    """Refuse what `compare` cannot judge. It can be asked before the log is read."""
    Margin.parse(options.margin)
    if options.baseline not in (LOGGED, *candidates):
        raise RanklensError(
            f"--baseline {quote(options.baseline)} is not one of the rankers: "
            f"{listing([LOGGED, *candidates])}."
        )
    if not set(candidates) - {options.baseline}:
        raise RanklensError(
            "compare needs a candidate besides the baseline. Give one with --score, --rank or "
            "--run."
        )
    if options.each_segment and not has_segments:
        raise RanklensError("--each-segment needs segments. Add --by COLUMN.")
    if eta_assumed:
        raise RanklensError(
            "compare does not judge under an assumed position bias. State it with --eta, "
            "--propensities or -c propensity=COLUMN, also when saving a summary. `ranklens "
            "propensity` measures it."
        )


def _result(command: str, view: View, options: Options, notices: Notices) -> Result:
    summary, traffic = view.summary, view.evidence[0].traffic
    estimates, comparisons, sensitivity = (
        rows.estimates(view),
        rows.comparisons(view),
        weights.sensitivity(view),
    )
    log_health.report_reading(notices, summary.counts, traffic)
    cautions.report_method(notices, view)
    cautions.report_noise(notices, view, estimates)
    cautions.report_coverage(notices, view)
    if command == "compare":
        cautions.report_sensitivity(notices, sensitivity)
    return Result(
        command,
        _answer(view, estimates, comparisons),
        log_health.log_size(summary.counts, traffic),
        _settings(view, options),
        estimates,
        comparisons,
        notices.warnings,
        notices.notes,
        log_health.public_counts(summary.counts, traffic) | _coverage(view),
        sensitivity,
    )


def estimate_result(view: View, options: Options) -> Result:
    refuse_sampled(view, options)
    return _result("estimate", view, options, Notices())


def compare_result(view: View, options: Options) -> Result:
    settings = view.summary.settings
    check_gate(options, view.candidates, bool(settings.by), settings.eta_assumed)
    view = replace(view, clipped=False, baseline=options.baseline)
    refuse_sampled(view, options)
    notices, total = Notices(), view.evidence[0]
    base = total.value(total.moments, view.baseline, view.metrics[0]).value
    if Margin.parse(options.margin).absolute > base / 2 > 0:
        notices.add(
            "wide_margin",
            f"--margin {options.margin} is absolute, and "
            f"{wording.share(Margin.parse(options.margin).absolute / base)} of the baseline's "
            f"value. Did you mean {options.margin}%?",
        )
    result = _result("compare", view, options, notices)
    judged = Gate(
        view, Margin.parse(options.margin), options.each_segment, options.trust_propensities
    ).judge()
    by_row = result.comparison_of() | replace(result, comparisons=judged).comparison_of()
    worst_first = sorted(judged, key=lambda c: (c.verdict != "worse", c.verdict != "inconclusive"))
    told = [c.explanation or "" for c in worst_first if c.segment is None or c.verdict == "worse"]
    gate = {
        name: getattr(options, name)
        for name in ("baseline", "margin", "each_segment", "trust_propensities")
    }
    return replace(
        result,
        answer="\n".join(told),
        settings=result.settings | gate,
        comparisons=list(by_row.values()),
        verdict=overall(judged),
    )


def diagnose_result(view: View, options: Options, notices: Notices, checked: list[str]) -> Result:
    if sign := _sampling_sign(view, options):
        notices.add("sampled_rows", sign)
    result = _result("diagnose", view, options, notices)
    stats, codes = weights.weight_stats(view.summary), {w.code for w in result.warnings}
    if stats.count and not codes & {"low_ess", "thin_evidence"}:
        checked = [
            *checked,
            f"The weights are healthy: ESS is {wording.share(stats.ess / stats.count)} of the "
            "rewarded rows.",
        ]
    if not codes & {"duplicates", "bad_rows", "sampled_rows"}:
        checked = [*checked, "No duplicates, bad rows or signs of sampling were found."]
    answer = "No fault was found in this log."
    if codes:
        answer = (
            "This log needs a look before you trust it: "
            f"{wording.counted(len(result.warnings), 'warning')}, in the findings below."
        )
    return replace(
        result,
        answer=answer,
        weights=stats,
        positions=weights.position_stats(view.summary),
        clip_ladder=weights.clip_ladder(view),
        findings=[
            *(f"Warning: {w.message}" for w in result.warnings),
            *(n.message for n in result.notes),
            *checked,
        ],
    )


def _answer(view: View, estimates: list[Estimate], comparisons: list[Comparison]) -> str:
    confidence = 1 - view.confidence.alpha
    if not comparisons:
        value = "no value" if estimates[0].value is None else f"{estimates[0].value:.4g}"
        return (
            f"The logged order scores {value} in {view.metrics[0]}. Add a candidate with --score, "
            "--rank or --run to compare it."
        )
    lines = []
    for row in comparisons[: len(view.challengers)]:
        claim = "cannot be told from"
        if row.ci_low is not None and row.ci_high is not None:
            claim = (
                "scores higher than"
                if row.ci_low > 0
                else "scores lower than"
                if row.ci_high < 0
                else claim
            )
            claim = "scores the same as" if row.ci_low == row.ci_high == 0 else claim
        lines.append(f"{row.ranker} {claim} {row.baseline}: {size_of(row, confidence)}.")
    return "\n".join(lines)


def _settings(view: View, options: Options) -> dict[str, Any]:
    settings = asdict(view.summary.settings)
    for curve in (settings["propensities"] or {}).get("curves", ()):
        curve["fitted"] = bool(curve.pop("loadings", None))
    return {
        "columns": view.summary.columns,
        **settings,
        "rankers": {name: settings["rankers"][name] for name in view.candidates},
        "metrics": view.metrics,
        "estimators": view.estimators,
        "confidence": options.confidence,
        "sequential": options.sequential,
    }


def _coverage(view: View) -> dict[str, dict[str, int]]:
    coverage = None if view.summary.settings.of_policies else view.summary.table("coverage")
    return {
        key: {
            name: round(coverage.total(column, name)) if coverage else 0 for name in view.candidates
        }
        for key, column in (("missing_impressions", "missing"), ("unranked_rows", "unranked_rows"))
    }
