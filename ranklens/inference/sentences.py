"""Comparisons and verdicts in words, for JSON, CSV and notebooks. `render/` has its own opening."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ranklens.inference.trial import REASONS, Trial
from ranklens.options.margins import Margin
from ranklens.results.base import segment_text
from ranklens.results.estimates import Comparison
from ranklens.summary.curves import FIT, STRONG, WEAK
from ranklens.summary.keys import SHOWN
from ranklens.wording import level, signed_share

_MEASURED = {"randomised": "between randomised arms", "observed": "from documents that moved"}


def size_of(row: Comparison, confidence: float) -> str:
    """As a lift with its range over the curves, where there is one."""
    measure = f"{row.reward} ({row.metric}"
    if row.lift is not None and row.lift_range_low is not None and row.lift_range_high is not None:
        low, high = signed_share(row.lift_range_low), signed_share(row.lift_range_high)
        return f"{signed_share(row.lift)} in {measure}; {level(confidence)} range {low} to {high})"
    if row.difference is None or row.ci_low is None or row.ci_high is None:
        return f"the log gives no interval for {measure})"
    span = f"{row.ci_low:+.3g} to {row.ci_high:+.3g}"
    return f"{row.difference:+.3g} in {measure}; {level(confidence)} interval {span})"


def direction_of(row: Comparison, confidence: float) -> str:
    """Without a verdict: the side of 0 on which its whole range lies."""
    low, high = row.lift_range_low, row.lift_range_high
    if low is None or high is None:
        low, high = row.ci_low, row.ci_high
    claim = "cannot be told from"
    if low == high == 0:
        claim = "scores the same as"
    elif low is not None and high is not None and low * high > 0:
        claim = "scores higher than" if low > 0 else "scores lower than"
    return f"{row.ranker} {claim} {row.baseline}: {size_of(row, confidence)}."


def explained(row: Comparison, trial: Trial, at: int, holds: Iterable[str]) -> Comparison:
    sentences = [_claim(row, trial), *holds]
    sentences += [
        REASONS[code] for code in row.reasons if code in REASONS.keys() - {"wide_interval"}
    ]
    if row.rests_on_ratings:
        sentences.append("This rests on the ratings, which shrink a lift toward 0.")
    if row.turning_point:
        sentences.append(f"It is {row.turning_point}.")
    shown = trial.contrasts[SHOWN]
    own, theirs = (float(trial.unshown(ranker, shown)[at]) for ranker in trial.rankers)
    gap = float(shown.gap.value[0, at])
    if own != theirs and (even := -gap / (own - theirs)) > 0:
        row = replace(row, break_even_attractiveness=even)
        sentences.append(
            f"It would draw level if the unshown documents had an attractiveness of {even:.3g}; "
            f"those shown at the top have {trial.top_rate:.3g}."
        )
    elif own > theirs:
        sentences.append("Its unshown documents count for nothing there, so that is the least.")
    return replace(row, explanation=" ".join([*sentences, row.remedy or ""]).strip())


def _claim(row: Comparison, trial: Trial) -> str:
    subject = row.ranker
    if trial.contrasts[SHOWN].stats.rerank_only(row.ranker, but_for=0.05):
        subject += ", as a re-ranker of the shown list,"
    by = "" if trial.margin == Margin() else f" by more than the margin of {trial.margin}"
    unsure = "told from" if row.reasons == ["wide_interval"] else "judged against"
    claim = {
        "better": f"is better than {row.baseline}",
        "no_worse": f"is no worse than {row.baseline}{by}",
        "worse": f"is worse than {row.baseline}{by}",
    }.get(row.verdict or "", f"cannot be {unsure} {row.baseline}")
    where = f" for {segment_text(row.segment)}" if row.segment else ""
    return f"{subject} {claim}{where}: {size_of(row, 1 - trial.confidence.alpha)}."


def basis_in_words(
    given: dict[str, Any], etas: Mapping[str, float | None], trusted: bool = False
) -> str:
    """Where the curve came from. `etas` holds the η of each curve that the answer holds under."""

    def at(name: str) -> str:
        return "" if etas[name] is None else f" (η = {etas[name]:.2f})"

    if given.get("mixed"):
        return f"each summary's own curve, of which the weakest is {given['basis']}"
    if given.get("measured"):
        text = f"measured {_MEASURED[given['basis']]}{at(SHOWN)}"
    elif "eta" in given and WEAK in etas:
        text = f"{given['basis']} (η from {etas[WEAK]:.3g} to {etas[STRONG]:.3g})"
    elif "eta" in given:
        text = f"{'assumed' if given['assumed'] else 'given'} as η = {given['eta']:g}"
    elif "per_row" in given:
        text = "stated for each row"
    elif given["basis"] == "stated":
        text = "stated by position"
    else:
        text = f"measured earlier, {_MEASURED[given['basis']]}{at(SHOWN)}"
    if any(curve.get("trust") for curve in given.get("curves", ())):
        text += ", with trust bias"
    if trusted:
        return f"{text}, and taken at its word"
    return f"{text}, and fitted on this log{at(FIT)}" if FIT in etas else text
