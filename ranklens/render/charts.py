"""What the report's charts show. Each keeps what matters most, and says what it leaves out."""

from collections.abc import Callable, Sequence
from datetime import date
from itertools import groupby
from typing import Any, TypeVar

from ranklens.render.blocks import Lines, Series, Span, Spans, Text, verdict_cell
from ranklens.render.standings import Standing, lift_range, segment_marks, standings
from ranklens.render.tables import segment_labels
from ranklens.results.base import segment_text
from ranklens.results.estimates import Comparison, Estimate, Result
from ranklens.results.propensities import PropensityResult

MOST_ROWS = 40
MOST_LINES = 8
Item = TypeVar("Item")
_TONE_ORDER = {"bad": 0, "unsure": 1}


def keep(
    items: Sequence[Item], most: int, urgency: Callable[[Item], Any], which: str
) -> tuple[list[Item], str]:
    """The items that sort first by `urgency`, in their own order, and a sentence on the rest."""
    if len(items) <= most:
        return list(items), ""
    chosen = sorted(sorted(range(len(items)), key=lambda index: urgency(items[index]))[:most])
    note = f" {len(items) - most:,} of {len(items):,} are left out; the chart keeps {which}."
    return [items[index] for index in chosen], note


def spans(rows: list[Span], caption: str) -> Spans | None:
    """The highest lift always stays, so that a long sweep does not hide its winner."""
    if not rows:
        return None
    top = max(rows, key=lambda row: row.lift)
    kept, note = keep(
        rows,
        MOST_ROWS,
        lambda row: (row is not top, _TONE_ORDER.get(row.verdict.tone, 2), -abs(row.lift)),
        "the highest, those that lose, and then the largest changes",
    )
    return Spans(kept, caption + note)


def _span(label: str, row: Comparison, mark: Text) -> list[Span]:
    bounds = lift_range(row)
    if row.lift is None or not bounds:
        return []
    baseline = (row.difference or 0) / row.lift if row.lift else 0
    margin = row.margin / baseline if row.margin and baseline > 0 else None
    return [Span(label, row.lift, *bounds, mark, margin)]


def _names(field: list[Standing], row: Comparison) -> list[str]:
    """Its ranker and its reward, where the chart has more than one."""
    names = [row.ranker] if len(field) > 1 else []
    return [*names, row.reward] if len(field[0].totals) > 1 else names


def lifts(result: Result) -> Spans | None:
    field, rows = standings(result), []
    for own in field:
        for row in own.totals:
            label = ": ".join(_names(field, row)) or own.name
            rows += _span(label, row, verdict_cell(row.verdict))
    caption = "The dot is the lift and the bar its range. Right of the solid line is better."
    if any(row.margin for row in rows):
        caption += " The dashed line is the margin: a bar must lie wholly right of it to pass."
    return spans(rows, caption)


def lifts_by_curve(result: Result) -> Spans | None:
    field, rows = standings(result), []
    for own in field:
        for curve in own.goal.curves:
            if not (curve.lift is None or curve.lift_low is None or curve.lift_high is None):
                label = f"{own.name}: {curve.curve}" if field[1:] else curve.curve
                mark = verdict_cell(curve.verdict)
                rows.append(Span(label, curve.lift, curve.lift_low, curve.lift_high, mark))
    caption = "The answer depends on how much more users look at the top. Each bar takes one curve."
    return spans(rows, caption)


def segments(result: Result) -> Spans | None:
    mark = segment_marks(result)
    field, rows = standings(result), []
    for own in field:
        for row in own.segments:
            label = ": ".join([*_names(field, row), ", ".join(segment_labels(row))])
            rows += _span(label, row, mark(row))
    caption = "Each segment alone, the lowest first. Among many, a few stand out by chance."
    return spans(sorted(rows, key=lambda row: row.lift), caption)


def _day(row: Estimate | Comparison) -> date:
    return date.fromisoformat(segment_labels(row)[0])


def _daily(name: str, rows: Sequence[Any], *fields: str) -> Series:
    """`fields` name a value and its two bounds."""
    points = {_day(row): row for row in rows}
    value, low, high = ([getattr(points[day], f) for day in sorted(points)] for f in fields)
    return Series(name, sorted(points), value, (low, high))


def has_days(result: Result) -> bool:
    """A column of the log may be named day too, and hold anything."""
    try:
        days = [_day(e) for e in result.estimates if e.segment]
    except ValueError:
        return False
    return result.settings["by"] == ["day"] and len(set(days)) > 1


def trend(result: Result) -> Lines:
    first, caption = result.estimates[0], "Each day alone, with its interval as a band."
    if not result.comparisons:
        shown = (first.reward, first.metric, first.estimator)
        days = [
            e for e in result.estimates if e.segment and (e.reward, e.metric, e.estimator) == shown
        ]
        series = _daily(first.ranker, days, "value", "ci_low", "ci_high")
        return Lines([series], "", first.metric, caption=caption)

    mark = segment_marks(result)

    def urgency(own: Standing) -> tuple[int, bool, float]:
        tone = _TONE_ORDER.get(verdict_cell(own.verdict).tone, 2)
        loses = any(mark(row).tone == "bad" for row in own.segments)
        return tone, not loses, -abs(own.goal.lift or 0)

    which = "those that lose, and then the largest changes"
    kept, note = keep(standings(result), MOST_LINES, urgency, which)
    lines, crosses = [], []
    for own in kept:
        goal = [row for row in own.segments if row.reward == own.goal.reward]
        lines.append(_daily(own.name, goal, "lift", "lift_low", "lift_high"))
        crosses += [(_day(row), row.lift) for row in goal if mark(row).tone == "bad"]
    if crosses:
        caption += " A cross marks a day that clearly loses."
    measure = f"lift in {first.metric}"
    return Lines(lines, "", measure, percent=True, caption=caption + note, crosses=crosses)


def measured_curves(result: PropensityResult) -> Lines:
    lines = []
    for name, group in groupby(result.propensities, lambda point: segment_text(point.segment)):
        points = [(p.position, p.propensity, p.ci_low, p.ci_high) for p in group]
        positions, values, low, high = zip(*points, strict=True)
        lines.append(Series(name, positions, values, (low, high)))
    means = {line.name: sum(y or 0 for y in line.y) / len(line.y) for line in lines}
    middle = sorted(means.values())[len(means) // 2]
    kept, note = keep(
        lines, MOST_LINES, lambda line: -abs(means[line.name] - middle), "the least typical curves"
    )
    cascade = result.settings["click_model"] == "cascade"
    measure = "chance of going on" if cascade else "chance of being looked at"
    caption = "The band is the range that the log leaves plausible."
    return Lines(kept, "position", measure, caption=caption + note)


def given_curve(result: Result) -> Lines:
    positions = [stats.position for stats in result.positions]
    lines = [
        Series(name.replace("_", " "), positions, [getattr(p, name) for p in result.positions])
        for name in ("propensity", "reward_rate", "corrected_rate")
    ]
    caption = "How often each position is looked at, and its rewards before and after correcting."
    return Lines(lines, "position", "", caption=caption)


def weights(result: Result) -> Lines:
    bins = result.weights.histogram if result.weights else []
    labels = [f"≤{each.up_to:g}" for each in bins]
    lines = [
        Series("of rewarded rows", labels, [each.row_share for each in bins]),
        Series("of all weight", labels, [each.mass_share for each in bins]),
    ]
    caption = (
        "A reward far down counts for many. If few rows hold much weight, estimates are noisy."
    )
    return Lines(lines, "weight", "share", percent=True, caption=caption)


def clipping(result: Result) -> Lines:
    steps = result.clip_ladder
    labels = [f"{step.clip:g}" if step.clip else "none" for step in steps]
    lines = [
        Series(name, labels, [step.changes[name] for step in steps])
        for step in steps[:1]
        for name in step.changes
    ]
    kept, note = keep(
        lines, MOST_LINES, lambda line: min(y or 0 for y in line.y), "the rankers that lose most"
    )
    caption = "Capping the weights calms the noise, and lowers each ranker by a different amount."
    return Lines(kept, "clip", "change in value", percent=True, caption=caption + note)
