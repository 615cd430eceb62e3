"""Each command's result as a page: the answer first, then the detail, then the inputs."""

from functools import singledispatch
from typing import Any

from ranklens.render import charts, diagnosis_tables, tables
from ranklens.render.backtests import backtest_page
from ranklens.render.blocks import Block, Bullets, Page, Section, Text
from ranklens.render.opening import conditions, gravest_warning, opening
from ranklens.results.estimates import Result
from ranklens.results.judgments import JudgmentsResult
from ranklens.results.propensities import PropensityResult
from ranklens.results.simulation import SimulationResult
from ranklens.wording import counted, share

_BASES = {
    "randomised": "Chance decided what was shown, so a verdict can rest on this curve.",
    "observed": "Documents moved as the rankers chose, which can overstate the bias, so a verdict "
    "must also hold under a weaker curve. With an A/B test's log, add --arm COLUMN.",
}


def page(result: Any, with_warnings: bool = False) -> Page:
    """`with_warnings` is for pages that are read far from the stderr that carried them."""
    title, first, sections = _layout(result)
    if not getattr(result, "findings", None):  # which hold the warnings and the notes
        others = getattr(result, "warnings", [])[1:] if with_warnings else []
        sections.append(_listed("Other warnings", [warning.message for warning in others]))
        sections.append(_listed("Notes", [note.message for note in getattr(result, "notes", [])]))
    if hasattr(result, "settings"):
        sections.append(Section("Inputs", [Text(line, "aside") for line in _inputs(result)]))
    return Page(title, first, [section for section in sections if section.blocks])


def _listed(title: str, items: list[str]) -> Section:
    return Section(title, [Bullets(title, items)] if items else [])


def _answer(result: Any) -> list[Block]:
    return [Text(line, "answer") for line in result.answer.split("\n")]


@singledispatch
def _layout(result: Any) -> Page:
    """A result with no page of its own: its answer, then its rows."""
    first = [*_answer(result), *conditions(result), *gravest_warning(result)]
    return Page("ranklens report", first, [Section("The result", tables.plain_rows(result.rows()))])


_layout.register(backtest_page)


@_layout.register
def _simulation(result: SimulationResult) -> Page:
    blocks: list[Block] = [
        tables.truth(result),
        Text("Try next:"),
        Text(result.next_command, "command"),
    ]
    return Page("A simulated log", _answer(result), [Section("The truth", blocks)])


@_layout.register
def _judgments(result: JudgmentsResult) -> Page:
    first = [*_answer(result), *conditions(result), *gravest_warning(result)]
    return Page("Relevance judgments", first, [Section("Grades", [tables.grades(result)])])


@_layout.register
def _propensities(result: PropensityResult) -> Page:
    first = _answer(result)
    if result.eta:
        top, *_, lower = [result.propensities[0], *result.propensities[:5]]
        first.append(
            Text(
                f"Users look at position {lower.position} about "
                f"{share(lower.propensity / top.propensity)} as often as at the top result."
            )
        )
    first.append(Text(f"Basis: {result.basis}. {_BASES[result.basis]}"))
    curve = Section("The propensity curve", tables.curves(result), charts.measured_curves(result))
    return Page("Position bias", [*first, *conditions(result), *gravest_warning(result)], [curve])


@_layout.register
def _estimates(result: Result) -> Page:
    if result.command == "diagnose":
        return _diagnosis(result)
    title = "The value of the logged order"
    if names := list(dict.fromkeys(row.ranker for row in result.comparisons)):
        candidates = counted(len(names), "candidate") if names[2:] else " and ".join(names)
        title = f"{candidates} against {result.comparisons[0].baseline}"
    sections = [
        Section("The difference", tables.differences(result), charts.lifts(result)),
        Section("The values", tables.values(result)),
        _segments(result),
        Section("Position bias", tables.lifts_by_curve(result), charts.lifts_by_curve(result)),
    ]
    told = [c for c in result.comparisons if c.segment is None or c.verdict == "worse"]
    sections.append(_listed("Each verdict in full", [c.explanation for c in told if c.explanation]))
    return Page(title, opening(result), sections)


def _segments(result: Result) -> Section:
    if charts.has_days(result):
        return Section("The trend by day", tables.segments(result), charts.trend(result))
    return Section("Segments", tables.segments(result), charts.segments(result))


def _diagnosis(result: Result) -> Page:
    sections = [
        Section("The weights", diagnosis_tables.weights(result), charts.weights(result)),
        Section("By position", diagnosis_tables.positions(result), charts.given_curve(result)),
        Section("Clipping", diagnosis_tables.clip_ladder(result), charts.clipping(result)),
        Section("The values", tables.values(result), charts.lifts(result)),
        _segments(result),
        Section("Queries that move most", diagnosis_tables.movers(result)),
        Section("What reading left out or noticed", diagnosis_tables.counts(result)),
    ]
    first = [*_answer(result), *conditions(result), Bullets("Findings", result.findings)]
    return Page("Can this log be trusted?", first, sections)


def _inputs(result: Any) -> list[str]:
    """What was read, and the assumptions that the opening has no room for."""
    log, settings = result.log, result.settings
    sizes = [
        counted(log.impressions, "impression"),
        counted(log.rows, "row"),
        counted(log.rewarded_rows, "rewarded row"),
    ]
    columns = [f"{role}={name}" for role, name in settings["columns"].items()]
    lines = [f"Log: {', '.join(sizes)}, in {counted(log.files, 'file')}."]
    lines.append(f"Columns: {', '.join(columns)}.")
    if settings.get("click_model") == "cascade":
        lines.append("Users follow the cascade model: they read down, and may stop after a reward.")
    if settings.get("cluster", "impression") != "impression":
        lines.append(f"Intervals treat each {settings['cluster']} as one unit.")
    if settings.get("sequential"):
        lines.append("Intervals are sequential: they hold however often you look.")
    return lines
