"""Is each candidate what it seems? What it ranks, what it leaves out, and what it may have seen."""

import math
from collections.abc import Mapping

from ranklens.collectors.leakage import FAR_DOWN, PROMOTIONS
from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.errors import listing, quote
from ranklens.estimators.probability import mean_weight
from ranklens.inference.analysis import Analysis
from ranklens.inference.distributions import critical_value
from ranklens.inference.intervals import Confidence
from ranklens.summary.curves import OBSERVED_POWER
from ranklens.wording import counted, share

HOLD, WARNING, NOTE = Severity.HOLD, Severity.WARNING, Severity.NOTE
SURE = Confidence(0.001)

declare("rerank_only", NOTE, "A candidate knows only the shown rows.")
declare("unshown", WARNING, "A ranker puts 5% or more of its discount on unshown documents.")
declare("unshown_little", NOTE, "A ranker puts under 5% of its discount on unshown documents.")


def report_unshown(notices: Notices, analysis: Analysis) -> None:
    stats = analysis.stats()
    if rerankers := [name for name in analysis.candidates if stats.rerank_only(name, 0.05)]:
        notices.add(
            "rerank_only",
            f"{listing(rerankers, 5)}: judged as a re-ranker of the shown list, which can flatter "
            "it. To judge more, log the retrieved documents that were not shown too, or give a "
            "--run that holds them.",
        )
    for name in analysis.candidates:
        unshown = max(stats.unshown_share(name, metric)[0] for metric in analysis.metrics)
        if not unshown > 0:
            continue
        text = f"{name} puts {share(unshown)} of its discount on documents that were not shown. "
        if analysis.adjust:
            text += "Its lift counts their ratings, and its value does not."
        else:
            text += "The log cannot see their worth, so its value and its lift are too low."
        if unshown > 0.99:
            text += " Check that the run and the log spell document ids alike."
        notices.add("unshown" if unshown >= 0.05 else "unshown_little", text)


declare(
    "missing", HOLD, "A ranker ranks nothing in some impressions and `--missing` was not stated."
)
declare(
    "missing_stated", NOTE, "A ranker ranks nothing in some impressions, as `--missing` allows."
)
declare(
    "unranked",
    WARNING,
    "Some shown rows have an empty or NaN score or rank. A pass must survive what that could hide, "
    "unless `--allow unranked` is given.",
)
declare("unlisted", NOTE, "A run does not list some shown documents.")

_WHERE_MISSING = {
    "logged": "it keeps the logged order",
    "zero": "it scores 0",
    None: "the logged order is assumed. Choose with --missing logged, zero or skip",
}


def report_coverage(notices: Notices, analysis: Analysis, queries: Mapping[str, list[str]]) -> None:
    """`queries` are the commonest that each candidate ranks nothing for."""
    settings, coverage = analysis.summary.settings, analysis.summary.table("coverage")
    for name in analysis.candidates:
        if missing := coverage.total("missing", name):
            part = missing / coverage.total("impressions")
            text = f"{name} ranks nothing in {counted(missing, 'impression')} ({share(part)})"
            if queries.get(name):
                text += f", most often for {listing(map(quote, queries[name]))}"
            text += f"; there {_WHERE_MISSING[settings.missing]}."
            if part == 1:
                text += " Check its ids or its column."
            code = "missing_stated" if settings.missing and part < 1 else "missing"
            notices.add(code, text, None if name == analysis.options.baseline else name)
        if unranked := coverage.total("unranked_rows", name):
            kind = settings.rankers[name]
            cause = "does not list" if kind == "run" else f"has an empty or NaN {kind} for"
            text = f"{name} {cause} {counted(unranked, 'shown row')}, which earn it nothing."
            notices.add("unlisted" if kind == "run" else "unranked", text)


declare("mean_weight", HOLD, "The weights of a `--probability` ranker average more than 1.")
declare("low_mean_weight", WARNING, "The weights of a `--probability` ranker average less than 1.")


def report_policies(notices: Notices, analysis: Analysis) -> None:
    for name in analysis.candidates:
        mean, _, low, high = (
            own[0] for own in analysis.stats(estimator="ips").mean(mean_weight(name), SURE)
        )
        text = f"The weights of {name} average {mean:.3g}, where a policy's average 1. "
        is_baseline = name == analysis.options.baseline
        if analysis.clipped and mean < 1:
            continue  # clipping lowers them by design
        if low > 1.01:
            text += "Its chances must add up to 1 over a slot's items."
            notices.add("mean_weight", text, name)
        elif high < 0.8:  # rare large weights often leave the mean a little low
            text += "It picks items that the logging policy never shows, so its value is too low."
            notices.add("mean_weight" if is_baseline else "low_mean_weight", text)


declare(
    "leakage",
    HOLD,
    "The rows that a candidate moves to the top have an impossible reward rate, as when it was "
    "trained on this log.",
)


def report_leakage(notices: Notices, analysis: Analysis) -> None:
    if not (promotions := analysis.summary.aggregates.tables.get(PROMOTIONS)):
        return
    for name in analysis.challengers:
        rewarded, rows = promotions["rewarded", name], promotions.total("rows", name)
        if not (seen := rewarded > 0).any():
            continue
        weights = promotions["weight", name][seen] / rewarded[seen]
        rate = rewarded[seen] @ weights / rows
        if analysis.options.trust_propensities:  # then a curve that is off must not hold a pass
            weights = weights**OBSERVED_POWER
        error = math.sqrt(rewarded[seen] @ weights**2)
        if rewarded[seen] @ weights - critical_value(SURE.alpha) * error > rows:
            text = (
                f"The rows that {name} moves to the top from position {FAR_DOWN} or lower have a "
                f"corrected reward rate of {rate:.2g}, which is impossible. It was trained on this "
                "log, or the curve over-corrects. Use a later log. Milder leakage cannot be seen."
            )
            notices.add("leakage", text, name)
