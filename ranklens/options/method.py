"""The options that say what is estimated, and how it is judged."""

import math
from dataclasses import dataclass
from typing import Any

from ranklens.options.spec import BIAS, ESTIMATING, GATE, METHOD, RANKERS, Declared, option

WEIGHTING = (*ESTIMATING, "backtest", "judgments")  # the commands that use propensities
LOGGED = "logged"
PLACEBO = "(placebo)"  # the two rankers that every estimate has


# fmt: off
@dataclass(frozen=True)
class MethodOptions(Declared):
    score: tuple[str, ...] = option(
        str, "[NAME=]COLUMN", "A candidate that orders an impression's rows by this column, "
        "highest first. A pattern such as lgbm_* gives several.",
        RANKERS, commands=ESTIMATING, repeats=True)
    rank: tuple[str, ...] = option(
        str, "[NAME=]COLUMN", "A candidate that orders them by this column, lowest first.",
        RANKERS, commands=ESTIMATING, repeats=True)
    run: tuple[Any, ...] = option(
        object, "[NAME=]FILE", "A candidate given as a ranked list per query or impression. "
        "A pattern with no NAME gives one for each file.",
        RANKERS, commands=ESTIMATING, repeats=True)
    probability: tuple[str, ...] = option(
        str, "[NAME=]COLUMN", "A randomised candidate: its chance of putting the row's item in the "
        "row's slot, as a column or a number. Needs the role logging_probability.",
        RANKERS, commands=ESTIMATING, repeats=True)
    missing: str | None = option(
        str, "HOW", "Where a candidate ranks nothing: keep the order that was shown (logged), "
        "score 0 (zero), or leave that traffic out for all (skip).",
        RANKERS, commands=ESTIMATING, choices=("logged", "zero", "skip"))
    eta: object = option(
        object, "X|LOW..HIGH", "Users look at position r with chance r^-X, its propensity. One "
        "number is a guess; a range is taken at its word. Default: measured from the log.",
        BIAS, commands=WEIGHTING, annotation="float | str | tuple[float, float]")
    propensities: object = option(
        object, "LIST|FILE", "The chance of looking at each position: 1,0.6,0.4 or a file, such as "
        "`ranklens propensity --output` writes.", BIAS, commands=WEIGHTING,
        annotation="Path | ArrayLike | PropensityResult")
    baseline: str = option(
        str, "NAME", "The ranker to beat. Default: logged, the order that was shown.",
        GATE, LOGGED, commands=("compare", "diagnose"))
    margin: str = option(
        str, "X|X%", "A loss this small still passes: 1% of the baseline, or an absolute number. "
        "Default: 0.", GATE, "0", commands=("compare",))
    each_segment: bool = option(
        bool, "", "Also fail when any --by segment is worse.", GATE, commands=("compare",))
    guardrail: tuple[str, ...] = option(
        str, "NAME[:MARGIN]", "Another reward that must be no worse: a column of the log or the "
        "events, or an event label. Default margin: that of --margin.",
        GATE, commands=ESTIMATING, repeats=True)
    any: bool = option(
        bool, "", "Pass if at least one candidate does, and name the best.",
        GATE, commands=("compare",))
    trust_propensities: bool = option(
        bool, "", "Judge under the given or fitted curve alone, even if a placebo ranker beats "
        "logged under it.", GATE, commands=("compare",))
    allow: tuple[str, ...] = option(
        str, "CODE", "Give a pass, an agreement or a curve's file in spite of the warning with "
        "this code.", GATE, commands=("compare", "backtest", "propensity"), repeats=True)
    metric: tuple[str, ...] = option(
        str, "NAME@K", "dcg@k, top@k, rr@k or clicks@k. Default: dcg@10.",
        METHOD, commands=ESTIMATING, repeats=True)
    estimator: tuple[str, ...] = option(
        str, "NAME", "ips (corrected reward per impression), snips (the same as a share of all "
        "corrected reward) or pooled (ips, with propensities averaged per query and document). "
        "Default: ips and snips.",
        METHOD, commands=ESTIMATING, repeats=True)
    clip: float | None = option(
        float, "X", "Cap each weight, 1 / propensity, at X: less noise, some bias.",
        METHOD, commands=ESTIMATING, between=(1, math.inf))
    confidence: float = option(
        float, "P", "The level of the intervals. Default: 0.95.",
        METHOD, 0.95, between=(0.5, 0.999999))
    cluster: str | None = option(
        str, "UNIT", "The independent unit of the intervals: user, query or impression. Default: "
        "user if the log has one.",
        METHOD, commands=ESTIMATING, choices=("user", "query", "impression"))
    sequential: bool = option(
        bool, "", "Wider intervals that hold however often you look as the log grows.",
        METHOD, commands=ESTIMATING)
    horizon: int = option(
        int, "N", "The impressions at which --sequential is tightest; fix it before the first "
        "look. Default: 10000.", METHOD, 10_000, commands=ESTIMATING, between=(1, math.inf))
    by: tuple[str, ...] = option(
        str, "COLUMN", "Also report each value of this column, or each day.", METHOD, repeats=True,
        commands=(*ESTIMATING, "propensity", "backtest"))
    movers: int | None = option(
        int, "N", "List the N queries that gain and lose most under each candidate.",
        METHOD, commands=("diagnose",), between=(1, 10_000))
# fmt: on
