"""How far the estimates can be trusted, in words that say what to do."""

from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.errors import listing
from ranklens.inference.estimator_stats import EstimatorStats
from ranklens.inference.rows import View, odd_mean_weight, placebo_lift
from ranklens.options import LOGGED, PLACEBO
from ranklens.results.estimates import Estimate, Sensitivity
from ranklens.summary.keys import TableKey, Weighting, gain
from ranklens.wording import counted, share

_MEASURE = "Measure the propensities with `ranklens propensity`."

declare(
    "low_ess", Severity.WARNING, "The effective sample size is under a tenth of the rewarded rows."
)
declare(
    "thin_evidence",
    Severity.WARNING,
    "So few rewards carry a value that its normal interval is unreliable.",
)
declare(
    "placebo",
    Severity.WARNING,
    "A ranker with all documents tied beats `logged` at 99.9% confidence.",
)
declare(
    "sensitive",
    Severity.WARNING,
    "The difference changes sign with the propensities raised to a power from 0.8 to 1.2.",
)
declare(
    "unshown",
    Severity.WARNING,
    "A ranker puts 5% or more of its discount on documents that were not shown.",
)
declare(
    "missing",
    Severity.WARNING,
    "A candidate ranks nothing in some impressions and `--missing` was not stated, or in all.",
)
declare("unranked", Severity.WARNING, "Some shown rows have an empty or NaN score or rank.")
declare(
    "mean_weight", Severity.WARNING, "The weights of a `--probability` candidate do not average 1."
)
declare(
    "blind_metric",
    Severity.WARNING,
    "The metric cannot tell one order of the shown rows from another.",
)
declare(
    "wide_margin", Severity.WARNING, "An absolute `--margin` is over half of the baseline's value."
)
declare(
    "few_units",
    Severity.WARNING,
    "The intervals rest on fewer than 30 users or queries, or a few of them dominate.",
)
declare("eta_assumed", Severity.NOTE, "No propensities were given, so η = 1 is assumed.")
declare("clipped", Severity.NOTE, "Clipping biases the values.")
declare("clip_ignored", Severity.NOTE, "`compare` shows and judges unclipped terms.")
declare("rerank_only", Severity.NOTE, "A candidate knows only the shown rows.")
declare(
    "unshown_little",
    Severity.NOTE,
    "A ranker puts under 5% of its discount on documents that were not shown.",
)
declare(
    "missing_stated",
    Severity.NOTE,
    "A candidate ranks nothing in some impressions, and `--missing` says what then.",
)
declare("unlisted", Severity.NOTE, "A run does not list some shown documents.")
declare(
    "fitted_propensities",
    Severity.NOTE,
    "The intervals include the uncertainty of the fitted propensities.",
)
declare("pooled_apart", Severity.NOTE, "`pooled` averages within each of several summaries.")


def report_method(notices: Notices, view: View) -> None:
    settings = view.summary.settings
    if settings.eta_assumed:
        notices.add(
            "eta_assumed",
            "Position bias is assumed, not given: η = 1, so users look at position r with chance "
            "1/r. The answer depends on it. Set --eta or --propensities, or measure it with "
            "`ranklens propensity`.",
        )
    if view.clipped:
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
    if TableKey("gradient", Weighting()) in view.summary.aggregates.tables:
        notices.add(
            "fitted_propensities",
            "The intervals include the uncertainty of the fitted propensities.",
        )
    if "pooled" in view.estimators and len(view.summary.fingerprints) > 1:
        notices.add(
            "pooled_apart",
            "pooled averages within each summary, so one pass over all their logs would differ a "
            "little.",
        )
    for name in view.candidates:
        if (mean := odd_mean_weight(view.summary, name)) is not None:
            cause = (
                "Its chances must add up to 1 over a slot's items."
                if mean > 1
                else (
                    "It picks items that the logging policy never shows, so its ips value is too "
                    "low."
                )
            )
            notices.add(
                "mean_weight",
                f"The weights of {name} average {mean:.3g}, where a policy's average 1. {cause}",
            )
    for metric in view.metrics:
        if view.candidates and _is_blind(view, metric):
            notices.add(
                "blind_metric",
                f"{metric} gives every shown position of a list the same discount, so no "
                "reordering can change it. Choose another --metric.",
            )
    for metric in view.metrics:
        if (lift := placebo_lift(view.summary, metric)) is not None:
            notices.add(
                "placebo",
                f"A placebo ranker, with all documents tied, beats logged by {share(lift)} in "
                f"{metric}. Unless production is worse than chance, the propensities "
                f"over-correct, which flatters every candidate. {_MEASURE} Or try a lower --eta.",
            )
            break


def _is_blind(view: View, metric: str) -> bool:
    """Whether tying all documents changes nothing, and no candidate has others to offer."""
    total = view.evidence[0]
    if not all(map(total.rerank_only, view.candidates)) or not total.traffic.total("rewarded_rows"):
        return False
    moments = EstimatorStats(view.summary, "ips").moments
    placebo = moments.term(gain(PLACEBO, metric))
    return placebo.value == 0 and moments.std_error(placebo) == 0


def report_noise(notices: Notices, view: View, estimates: list[Estimate]) -> None:
    total = view.evidence[0]
    rewarded = total.traffic.total("rewarded_rows")
    if not rewarded:
        return
    ess = min(e.ess for e in estimates if e.segment is None)
    if ess < 0.1 * rewarded:
        notices.add(
            "low_ess",
            f"A few heavy weights carry the estimate: {counted(rewarded, 'rewarded row')} count "
            f"for only {ess:,.0f} (ESS). Get more data, or trade noise for bias with --clip or "
            "--depth; `ranklens diagnose` shows what each clip does.",
        )
    thin = [e for e in view.evidence if e.name == total.name and _is_thin(e, view)]
    if thin:
        where = "" if thin[0].segment is None else f" in {counted(len(thin), 'segment')}"
        notices.add(
            "thin_evidence",
            f"So few rewards carry the values{where} that their intervals may be too narrow. The "
            "differences' intervals allow for that. More data helps.",
        )
    if (effective := total.moments.effective_count) and effective < 30:
        unit = view.summary.settings.cluster
        notices.add(
            "few_units",
            f"Each {unit} is one unit of evidence, and this log is worth only about "
            f"{effective:.0f} of equal size. If one id stands for many people, such as all who "
            f"are logged out, empty it, or turn the role off with -c {unit}=.",
        )


def _is_thin(evidence: EstimatorStats, view: View) -> bool:
    """Few rewards, or one more could move a value by half its standard error."""
    if min(map(evidence.ess, view.rankers)) < 30:
        return True
    moments, metric = evidence.moments, view.metrics[0]
    for ranker in view.candidates:
        size = evidence.denominator(moments, ranker).value * moments.count
        error = moments.std_error(evidence.value(moments, ranker, metric))
        if (
            evidence.pseudo_observation(ranker, LOGGED, metric).best
            > (1.0 if evidence.name == "snips" else 0.5) * error * size
        ):
            return True
    return False


def report_coverage(notices: Notices, view: View) -> None:
    settings, total = view.summary.settings, view.evidence[0]
    if settings.of_policies:
        return
    if rerankers := [name for name in view.candidates if total.reranks(name)]:
        notices.add(
            "rerank_only",
            f"{listing(rerankers)}: judged as a re-ranker of the shown list, which can flatter "
            "it. To judge more, log the retrieved documents that were not shown too, or give a "
            "--run.",
        )
    coverage = view.summary.table("coverage")
    for name in view.candidates:
        if unshown := max(total.unshown_share(name, metric) or 0 for metric in view.metrics):
            advice = (
                " Check that the run and the log spell document ids alike."
                if unshown > 0.99
                else ""
            )
            notices.add(
                "unshown" if unshown >= 0.05 else "unshown_little",
                f"{name} puts {share(unshown)} of its discount on documents that were not shown. "
                f"The log cannot see their worth, so its value is too low.{advice}",
            )
        if missing := coverage.total("missing", name):
            everywhere = missing == coverage.total("impressions")
            what = {"logged": "it keeps the logged order", "zero": "it scores 0"}.get(
                settings.missing or "",
                "the logged order is assumed. Choose with --missing logged or --missing zero",
            )
            notices.add(
                "missing_stated" if settings.missing and not everywhere else "missing",
                f"{name} ranks nothing in {counted(missing, 'impression')} "
                f"({share(missing / total.impressions)}); there {what}."
                + " Check its ids or its column."
                * everywhere,
            )
        if unranked := coverage.total("unranked_rows", name):
            is_run = settings.rankers[name] == "run"
            cause = (
                "does not list" if is_run else f"has an empty or NaN {settings.rankers[name]} for"
            )
            notices.add(
                "unlisted" if is_run else "unranked",
                f"{name} {cause} {counted(unranked, 'shown row')}, which earn it nothing.",
            )


def report_sensitivity(notices: Notices, sensitivities: list[Sensitivity]) -> None:
    for found in sensitivities:
        if near := [power for power in found.sign_flips if 0.8 <= power <= 1.2]:
            notices.add(
                "sensitive",
                f"The difference of {found.ranker} changes sign if the propensities are raised to "
                f"the power {near[0]:.2f}, so a small error in them would reverse it. {_MEASURE}",
            )
