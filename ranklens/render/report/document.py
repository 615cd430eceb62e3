"""The report's sections: the terminal's tables, each with a chart and a line on how to read it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jinja2

from ranklens import __version__
from ranklens.render import diagnosis_tables, tables
from ranklens.render.blocks import Table, printable
from ranklens.render.pages import HEADLINES, inputs
from ranklens.render.report import charts
from ranklens.render.report.opening import opening
from ranklens.results.estimates import Result
from ranklens.results.propensities import PropensityResult


@dataclass(frozen=True)
class Section:
    title: str
    guide: str
    chart: Callable[[Any], None] | None = None
    grids: list[Table] = field(default_factory=list)


def document(result: Result | PropensityResult, command: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(text=printable, svg=charts.svg)
    verdict = getattr(result, "verdict", None)
    sections = _of_curves(result) if isinstance(result, PropensityResult) else _of_estimates(result)
    warned = {f"Warning: {warning.message}" for warning in result.warnings}
    findings = [finding for finding in getattr(result, "findings", ()) if finding not in warned]
    sentences = opening(result)
    return environment.get_template("report.html").render(
        headline=HEADLINES[verdict] if verdict else None,
        opening=sentences,
        details=[line for line in result.answer.split("\n") if line not in sentences],
        sections=list(sections),
        warnings=result.warnings,
        notes=findings or [note.message for note in result.notes],
        inputs=inputs(result),
        command=command,
        version=__version__,
    )


def _of_curves(result: PropensityResult) -> Iterator[Section]:
    guide = "The band is the range that the log leaves plausible."
    yield Section(
        "The propensity curve",
        guide,
        partial(charts.measured_curves, result),
        list(tables.curves(result)),
    )


def _of_estimates(result: Result) -> Iterator[Section]:
    metric, estimator = result.settings["metrics"][0], result.settings["estimators"][0]
    leading = [c for c in result.comparisons if (c.metric, c.estimator) == (metric, estimator)]
    if totals := [c for c in leading if c.segment is None]:
        guide = (
            "The dot is the best estimate and the bar its interval. Right of the grey line is "
            f"better than {totals[0].baseline}."
        )
        guide += " The dashed line is the margin: a bar wholly right of it passes." * any(
            c.margin for c in totals
        )
        chart = partial(charts.intervals, totals, [c.ranker for c in totals])
        yield Section(
            "The difference", guide, chart, [*tables.differences(result), tables.values(result)]
        )
    else:
        yield Section(
            "The value", "What the order that was shown scores.", None, [tables.values(result)]
        )

    if result.settings["by"] == ["day"]:
        series: dict[str, list[tuple[float | None, ...]]] = {}
        for c in leading[len(totals) :]:
            series.setdefault(c.ranker, []).append((c.difference, c.ci_low, c.ci_high))
        daily = [
            e
            for e in result.estimates
            if e.segment
            and (e.ranker, e.metric, e.estimator) == (result.estimates[0].ranker, metric, estimator)
        ]
        days = [(e.segment or {})["day"] or "" for e in daily]
        measure = f"difference in {metric}" if series else metric
        chart = partial(
            charts.trend,
            days,
            series or {"": [(e.value, e.ci_low, e.ci_high) for e in daily]},
            measure,
        )
        yield Section(
            "The trend by day",
            "Each day alone, with its interval as a band.",
            chart,
            list(tables.segments(result)),
        )
    elif result.settings["by"]:
        rows = sorted(
            leading[len(totals) :], key=lambda c: (c.verdict != "worse", c.difference or 0)
        )[: charts.MOST_ROWS]
        names = [
            f"{c.ranker}: " * (len(totals) > 1)
            + ", ".join(v or "(empty)" for v in (c.segment or {}).values())
            for c in rows
        ]
        guide = "Each segment alone, the lowest first. Among many, a few stand out by chance."
        yield Section(
            "Segments",
            guide,
            partial(charts.intervals, rows, names) if rows else None,
            list(tables.segments(result)),
        )
    if result.sensitivity:
        guide = (
            "Users look at the top more, and the answer depends on how much more. A line that "
            "crosses zero in the shaded band is a fragile answer."
        )
        yield Section(
            "If position bias is weaker or stronger",
            guide,
            partial(charts.sensitivity, result),
            list(tables.sensitivity(result)),
        )
    if result.command == "diagnose":
        yield from _of_diagnosis(result)


def _of_diagnosis(result: Result) -> Iterator[Section]:
    guide = (
        "How often each position is taken to be looked at, and its rewards before and after "
        "correcting for that."
    )
    yield Section(
        "The propensity curve",
        guide,
        partial(charts.given_curve, result),
        list(diagnosis_tables.positions(result)),
    )
    if result.weights and result.weights.histogram:
        guide = (
            "A reward far down counts for many. If few rows hold much of the weight, the "
            "estimate is noisy."
        )
        yield Section(
            "The weights",
            guide,
            partial(charts.weights, result),
            list(diagnosis_tables.weights(result)),
        )
    if len(result.clip_ladder) > 1:
        guide = (
            "Capping the weights calms the noise, and lowers each ranker's value by a different "
            "amount."
        )
        yield Section(
            "What clipping trades",
            guide,
            partial(charts.clipping, result),
            list(diagnosis_tables.clip_ladder(result)),
        )
    if result.movers:
        yield Section(
            "Queries that move most",
            "Where the difference comes from.",
            None,
            list(diagnosis_tables.movers(result)),
        )
    yield Section(
        "Counts",
        "What reading the log left out or noticed.",
        None,
        [diagnosis_tables.counts(result)],
    )
