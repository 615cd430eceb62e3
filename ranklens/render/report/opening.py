"""The answer, for a reader who knows the product but not the method."""

from ranklens.options import LOGGED
from ranklens.results.base import segment_text
from ranklens.results.estimates import Comparison, Result
from ranklens.results.propensities import PropensityResult
from ranklens.wording import share


def opening(result: Result | PropensityResult) -> list[str]:
    if isinstance(result, PropensityResult):
        return _attention(result)
    if result.command == "diagnose" or not result.comparisons:
        return [result.answer]
    first = result.comparisons[0]
    rows = [
        row
        for row in result.comparisons
        if (row.metric, row.estimator) == (first.metric, first.estimator)
        and (row.segment is None or row.verdict == "worse")
    ]
    rows.sort(key=lambda row: (row.verdict != "worse", row.verdict != "inconclusive"))
    rerankers = {estimate.ranker for estimate in result.estimates if estimate.rerank_only}
    sentences = [_comparison(row, row.ranker in rerankers) for row in rows]
    if result.warnings:
        sentences.append("Read the warnings below before acting on this.")
    return sentences


def _comparison(row: Comparison, rerank_only: bool) -> str:
    name = f"“{row.ranker}”" + (", as a re-ranker of the shown list," if rerank_only else "")
    other = "the ranking that users see today" if row.baseline == LOGGED else f"“{row.baseline}”"
    where = f" for {segment_text(row.segment)}" if row.segment else ""
    if row.ci_low is None or row.ci_high is None or set(row.reasons) - {"wide_interval"}:
        return f"This log is not sound evidence on whether {name} beats {other}{where}."
    size = ""
    if told := row.telling_lift:
        size = f": most likely between {_change(told[1])} and {_change(told[2])}"
    if row.ci_low == row.ci_high == 0:
        return f"{name} does exactly as well as {other}{where}."
    if row.verdict == "no_worse":
        return f"{name} is no worse than {other}{where}, within the agreed margin{size}."
    if row.verdict == "inconclusive" or row.ci_low <= 0 <= row.ci_high:
        return f"This log cannot tell whether {name} should replace {other}{where}{size}."
    about = "" if row.lift is None else f"about {share(abs(row.lift))} "
    return (
        f"{name} does {about}{'better' if row.ci_low > 0 else 'worse'} than {other}{where}{size}."
    )


def _change(lift: float) -> str:
    return f"{share(abs(lift))} {'better' if lift >= 0 else 'worse'}"


def _attention(result: PropensityResult) -> list[str]:
    if not result.etas:
        return result.answer.split("\n")
    sentences = []
    for eta in result.etas:
        points = [point for point in result.propensities if point.segment == eta.segment][:5]
        where = f"For {segment_text(eta.segment)}, users" if eta.segment else "Users"
        ratio = points[-1].propensity / points[0].propensity
        sentences.append(
            f"{where} look at position {points[-1].position} about {share(ratio)} as often as at "
            "the top result."
        )
    return sentences
