"""The page of `backtest`: what each A/B test found, beside what its control's log predicted."""

from ranklens.render import charts
from ranklens.render.blocks import (
    Block,
    Bullets,
    Cell,
    Page,
    Section,
    Span,
    Spans,
    Table,
    Text,
    percent,
)
from ranklens.render.opening import conditions, gravest_warning
from ranklens.render.tables import percent_span
from ranklens.results.backtests import Backtest, BacktestResult
from ranklens.results.base import segment_text
from ranklens.wording import level

_MARKS = {
    True: Text("agrees", "good"),
    False: Text("disagrees", "bad"),
    None: Text("cannot tell", "unsure"),
}
_HEADLINES = {
    "agrees": Text("AGREES", "good"),
    "disagrees": Text("DISAGREES", "bad"),
    "inconclusive": Text("INCONCLUSIVE", "unsure"),
}


def backtest_page(result: BacktestResult) -> Page:
    tests = result.backtests
    first, *rest = result.answer.split("\n")
    opening: list[Block] = [_HEADLINES[result.verdict], Text(first, "answer")]
    opening.append(Table.of("", 1, list(map(_outcome, tests))))
    # The tables say what the answer's lines on single tests do.
    opening += [Text(line) for line in rest if not any(t.explanation in line for t in tests)]
    meaning = (
        f"Intervals are at {level(result.settings['confidence'])}. Covered is the share of the "
        "arm's reward on which the prediction was checked."
    )
    opening += [*conditions(result, meaning), *gravest_warning(result)]
    caption = ["gap: the predicted lift less the observed one, on the covered reward."]
    details: list[Block] = [Table.of("The prediction's error", 2, list(map(_gap, tests)), caption)]
    if untold := [
        f"{_name(test)}: {test.explanation}"
        for test in tests
        if test.agrees is None and test.explanation not in first
    ]:
        details.append(Bullets("Why the log cannot tell", untold))
    sections = [Section("Predicted and observed", details, _chart(tests))]
    return Page("Would ranklens have called the A/B test?", opening, sections)


def _name(test: Backtest) -> str:
    return f"{test.arm} ({segment_text(test.segment)})" if test.segment else test.arm


def _outcome(test: Backtest) -> dict[str, Cell]:
    return {
        "arm": _name(test),
        "observed": percent(test.observed_lift, "+"),
        "interval": percent_span(test.observed_lift_low, test.observed_lift_high),
        "predicted": percent(test.predicted_lift, "+"),
        "covered": percent(test.covered_share),
        "outcome": _MARKS[test.agrees],
    }


def _gap(test: Backtest) -> dict[str, Cell]:
    return {
        "arm": _name(test),
        "control": test.control,
        "predicted": percent(test.predicted_lift, "+"),
        "interval": percent_span(test.predicted_lift_low, test.predicted_lift_high),
        "gap": percent(test.gap, "+"),
        "its interval": percent_span(test.gap_low, test.gap_high),
    }


def _chart(tests: list[Backtest]) -> Spans | None:
    kept, note = charts.keep(
        tests,
        charts.MOST_ROWS // 2,
        lambda test: (test.agrees is not False, -abs(test.gap or 0)),
        "the tests that disagree, and then the largest gaps",
    )
    spans = []
    for test in kept:
        for kind, mark in (("observed", Text("")), ("predicted", _MARKS[test.agrees])):
            lift, low, high = (getattr(test, f"{kind}_lift{end}") for end in ("", "_low", "_high"))
            if None not in (lift, low, high):
                spans.append(Span(f"{_name(test)}: {kind}", lift, low, high, mark))
    return charts.spans(
        spans, f"Each dot is a lift over the control, and its bar the interval.{note}"
    )
