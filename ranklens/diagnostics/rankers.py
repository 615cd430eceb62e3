"""Is each candidate what it seems? What it ranks, what it leaves out, and what it may have seen."""

from collections.abc import Mapping

import numpy as np

from ranklens.arrays import Array
from ranklens.collectors.leakage import FAR_DOWN, promotions_of
from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.errors import listing, quote
from ranklens.estimators.probability import mean_weight
from ranklens.inference.analysis import Analysis
from ranklens.inference.distributions import critical_value
from ranklens.inference.intervals import Confidence
from ranklens.summary.curves import OBSERVED_POWER
from ranklens.summary.table import Table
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
    for name in analysis.challengers:
        promotions = analysis.summary.aggregates.tables.get(promotions_of(name))
        if promotions and (
            rate := _impossible_rate(promotions, analysis.options.trust_propensities)
        ):
            text = (
                f"Rows that {name} moves to the top from position {FAR_DOWN} or lower have a "
                f"corrected reward rate of {rate:.2g}, which is impossible. It was trained on this "
                "log, or the curve over-corrects. Use a later log. Milder leakage cannot be seen."
            )
            notices.add("leakage", text, name)


def _impossible_rate(promotions: Table, lenient: bool) -> float | None:
    """Of all promoted rows, or else of those above some score, if it is clearly above 1.

    The best-scored documents may truly have a rate near 1, so those are held only to a much weaker
    curve. If `lenient`, so are all, since a curve that is merely off must then not hold a pass.
    """
    rewarded = promotions["rewarded"]
    weights = promotions["weight"] / np.maximum(rewarded, 1)
    level_starts = np.flatnonzero(promotions["rows"])

    def from_each_level(values: Array) -> Array:
        return values[::-1].cumsum()[::-1][level_starts]

    rows, corrected = from_each_level(promotions["rows"]), from_each_level(promotions["weight"])
    for power, levels in ((OBSERVED_POWER if lenient else 1, 1), (0.5, len(rows))):
        total = from_each_level(rewarded * weights**power)[:levels]
        error = np.sqrt(from_each_level(rewarded * weights ** (2 * power)))[:levels]
        multiplier = critical_value(SURE.alpha / max(1, levels))
        if (impossible := total - multiplier * error > rows[:levels]).any():
            return float((corrected / rows)[impossible.argmax()])
    return None
