"""The tables of values, differences, segments, curves and truths."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from ranklens.estimators.registry import describe
from ranklens.render.blocks import Bar, Block, Cell, Digits, Table, Text, percent, verdict_cell
from ranklens.render.standings import segment_marks, standings
from ranklens.results.base import segment_text
from ranklens.results.estimates import Comparison, Estimate, Result
from ranklens.results.judgments import JudgmentsResult
from ranklens.results.propensities import PropensityResult
from ranklens.results.simulation import SimulationResult
from ranklens.wording import level

Row = TypeVar("Row", Estimate, Comparison)
Cells = dict[str, Cell]


class Measure(NamedTuple):
    """What a figure measures. Figures of one measure get the same number of decimals."""

    reward: str
    metric: str
    estimator: str

    @staticmethod
    def of(row: Estimate | Comparison) -> "Measure":
        return Measure(row.reward, row.metric, row.estimator)


def _digits(result: Result) -> dict[Measure, Digits]:
    values: dict[Measure, list[float | None]] = {}
    for estimate in _totals(result.estimates):
        values.setdefault(Measure.of(estimate), []).append(estimate.value)
    comparisons = _totals(result.comparisons)
    return {
        measure: Digits.of(own, (c.std_error for c in comparisons if Measure.of(c) == measure))
        for measure, own in values.items()
    }


def _totals(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.segment is None]


def _by_reward(rows: Iterable[Row]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in _totals(rows):
        found.setdefault(row.reward, []).append(row)
    return found


def interval_header(result: Any) -> str:
    return f"{level(result.settings['confidence'])} interval"


def _names(row: Estimate | Comparison) -> Cells:
    return {"ranker": row.ranker, "metric": row.metric, "estimator": row.estimator}


def _difference_cells(row: Comparison, digits: Digits, interval: str = "interval") -> Cells:
    return {
        "difference": digits.signed(row.difference),
        interval: digits.span(row.ci_low, row.ci_high, "+"),
        "lift": percent(row.lift, "+"),
    }


def _value_cells(row: Estimate, digits: Digits, interval: str = "interval") -> Cells:
    return {"value": digits.plain(row.value), interval: digits.span(row.ci_low, row.ci_high)}


def differences(result: Result) -> list[Block]:
    tables: list[Block] = []
    digits = _digits(result)
    for reward, totals in _by_reward(result.comparisons).items():
        first, header = totals[0], interval_header(result)
        caption = ["lift: the difference as a share of the baseline's value."]
        if result.verdict:
            caption.append(f"Only {first.metric} by {first.estimator} is judged.")
        if first.confidence and first.confidence > result.settings["confidence"] + 1e-12:
            header = "interval"
            caption.append(
                f"Its intervals are at {level(first.confidence)} each, so that they hold together."
            )
        rows = [_names(c) | _difference_cells(c, digits[Measure.of(c)], header) for c in totals]
        tables.append(Table.of(f"Difference from {first.baseline} in {reward}", 3, rows, caption))
    return tables


def values(result: Result) -> list[Block]:
    digits, settings = _digits(result), result.settings
    caption = [
        "logged: the order that was shown.",
        *(
            describe(name, probability=not settings["click_model"])
            for name in settings["estimators"]
        ),
        "clipped: rewarded rows whose weight --clip capped.",
        "ESS: effective sample size, or how many evenly weighted rewards they are worth.",
    ]
    with_unshown = any(e.unshown_share for e in _totals(result.estimates))
    with_unshown |= result.command == "diagnose" and bool(settings["rankers"])
    if with_unshown:
        caption.append("unshown: the share of its top places given to documents never shown.")

    def cells(row: Estimate) -> Cells:
        own = _names(row) | _value_cells(row, digits[Measure.of(row)], interval_header(result))
        own |= {"clipped": f"{row.n_clipped:,}", "ESS": f"{row.ess:,.0f}"}
        return own | {"unshown": percent(row.unshown_share)} if with_unshown else own

    *tables, last = [
        Table.of(f"Values in {reward}", 3, list(map(cells, totals)))
        for reward, totals in _by_reward(result.estimates).items()
    ]
    return [*tables, last._replace(caption=caption)]


def segments(result: Result) -> list[Block]:
    """A table per ranker and measure, with a verdict or a bar for each segment."""
    digits, mark = _digits(result), segment_marks(result)
    by = result.settings["by"]
    paired = {(c.ranker, Measure.of(c), segment_text(c.segment)): c for c in result.comparisons}
    series: dict[tuple[str, Measure], list[Estimate]] = {}
    for row in result.estimates:
        if row.segment is not None:
            series.setdefault((row.ranker, Measure.of(row)), []).append(row)
    tables: list[Block] = []
    for (ranker, measure), estimates in series.items():
        if measure.estimator == "snips" and result.settings["estimators"][0] == "ips":
            continue  # it gives the same lifts
        title = f"By {' and '.join(by)}: {ranker}"
        if not result.comparisons:
            figures = [_value_cells(row, digits[measure]) for row in estimates]
            ends = _bars([row.value for row in estimates])
        elif (ranker, measure, "") in paired:
            pairs = [paired[ranker, measure, segment_text(row.segment)] for row in estimates]
            title += f" against {pairs[0].baseline}"
            figures = [_difference_cells(row, digits[measure]) for row in pairs]
            ends = list(map(mark, pairs))
            if not any(mark(row).text for row in pairs):
                ends = _bars([row.difference for row in pairs])
        else:
            continue  # the baseline's values follow from the others' rows
        rows: list[list[Cell]] = [
            [*segment_labels(row), f"{row.impressions:,}", *own.values(), end]
            for row, own, end in zip(estimates, figures, ends, strict=True)
        ]
        headers = ["impressions", *figures[0], "verdict" if isinstance(ends[0], Text) else ""]
        tables.append(Table(", ".join([title, *measure]), by, headers, rows))
    return tables


def segment_labels(row: Estimate | Comparison) -> list[str]:
    return [label or "(empty)" for label in (row.segment or {}).values()]


def _bars(sizes: list[float | None]) -> list[Cell]:
    known = [size or 0 for size in sizes]
    largest, signed = max(map(abs, known)) or 1, min(known) < 0
    return [Bar(size / largest, signed) for size in known]


def lifts_by_curve(result: Result) -> list[Block]:
    rows: list[Cells] = [
        {
            "ranker": own.name,
            "curve": curve.curve,
            "lift": percent(curve.lift, "+"),
            "interval": percent_span(curve.lift_low, curve.lift_high),
        }
        | ({"verdict": verdict_cell(curve.verdict)} if result.verdict else {})
        for own in standings(result)
        for curve in own.goal.curves
    ]
    if len({row["curve"] for row in rows}) < 2:
        return []
    caption = "curve: how fast attention falls with position. The range spans these intervals."
    return [Table.of("The lift under each curve", 2, rows, [caption])]


def percent_span(low: float | None, high: float | None) -> str:
    return "-" if low is None else f"[{percent(low, '+')}, {percent(high, '+')}]"


def curves(result: PropensityResult) -> list[Block]:
    title, measure = "The chance of being looked at, relative to the best position", "propensity"
    if result.settings["click_model"] == "cascade":
        title, measure = "The chance of going on after a reward", "continuation"
    tables: list[Block] = []
    digits = Digits(3)
    thin = (
        "pooled: too few rewards, so measured with its neighbours. curve: not seen, so filled in."
    )
    for segment, points in groupby(result.propensities, lambda point: segment_text(point.segment)):
        rows: list[Cells] = [
            {
                "position": str(point.position),
                measure: digits.plain(point.propensity),
                interval_header(result): digits.span(point.ci_low, point.ci_high),
                "": Bar(point.propensity),
                "source": point.source,
            }
            for point in points
        ]
        caption = [thin] if any(row["source"] != "measured" for row in rows) else []
        tables.append(Table.of(f"{title}, {segment}" if segment else title, 0, rows, caption))
    return tables


def truth(result: SimulationResult) -> Table:
    digits, columns = Digits(4), {"ips": "ips", "snips": "snips"}
    caption = ["ips and snips: what those estimates approach as the log grows."]
    if any(abs(row.value - row.ips) > 1e-12 for row in result.truth):
        columns["with unshown"] = "value"
        caption.append("with unshown: with the documents not shown, which ips cannot see.")
    rows: list[list[Cell]] = [
        [row.ranker, row.metric, *(digits.plain(getattr(row, name)) for name in columns.values())]
        for row in result.truth
    ]
    return Table("The truth", ["ranker", "metric"], list(columns), rows, caption)


def grades(result: JudgmentsResult) -> Table:
    rows: list[Cells] = [
        {
            "grade": str(row.grade),
            "attractiveness from": f"{row.attractiveness_from:g}",
            "pairs": f"{row.pairs:,}",
            "mean exposure": Digits(1).plain(row.mean_exposure),
            "sure": percent(row.sure_share),
            "within one grade": percent(row.within_one_share),
        }
        for row in result.grades
    ]
    caption = [
        "exposure: how many times a pair was looked at, by the propensities.",
        "sure: the share of pairs whose interval lies inside the grade.",
    ]
    return Table.of("Grades", 1, rows, caption)


def plain_rows(rows: list[dict[str, Any]]) -> list[Block]:
    """The rows of `--format csv`, for a result that has no layout of its own."""

    def cell(value: object) -> str:
        if value is None:
            return "-"
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    if not rows:
        return []
    labels = [name for name in rows[0] if any(isinstance(row[name], str) for row in rows)]
    names = list(dict.fromkeys([*labels, *rows[0]]))
    return [Table.of("", len(labels), [{name: cell(row[name]) for name in names} for row in rows])]
