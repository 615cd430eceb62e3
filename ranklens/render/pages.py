"""Each command's result as blocks: the answer first, then the detail, then the inputs."""

from ranklens.render import diagnosis_tables, tables
from ranklens.render.blocks import Block, Bullets, Text
from ranklens.results.estimates import Result
from ranklens.results.propensities import PropensityResult
from ranklens.results.simulation import SimulationResult
from ranklens.wording import counted

AnyResult = Result | PropensityResult | SimulationResult

HEADLINES = {
    "better": ("PASS: better", "good"),
    "no_worse": ("PASS: no worse", "good"),
    "worse": ("FAIL: worse", "bad"),
    "inconclusive": ("INCONCLUSIVE", "unsure"),
}


def page(result: AnyResult, with_warnings: bool = False) -> list[Block]:
    """`with_warnings` is for pages that are read far from the stderr that carried them."""
    blocks: list[Block] = [Text(line, "answer") for line in result.answer.split("\n")]
    if isinstance(result, SimulationResult):
        return [
            *blocks,
            tables.truth(result),
            Text("Try next:"),
            Text(result.next_command, "command"),
        ]
    remarks: list[Block] = []
    if with_warnings and result.warnings:
        remarks.append(Bullets("Warnings", [warning.message for warning in result.warnings]))
    if result.notes:
        remarks.append(Bullets("Notes", [note.message for note in result.notes]))
    about = [Text(line, "aside") for line in inputs(result)]
    if isinstance(result, PropensityResult):
        return [*blocks, *tables.curves(result), *remarks, *about]
    if result.command == "diagnose":
        blocks += [
            *diagnosis_tables.weights(result),
            *diagnosis_tables.positions(result),
            *diagnosis_tables.clip_ladder(result),
            tables.values(result),
        ]
        blocks += [
            *tables.segments(result),
            *diagnosis_tables.movers(result),
            diagnosis_tables.counts(result),
        ]
        return [*blocks, *about, Bullets("Findings", result.findings)]
    if result.verdict:
        blocks.insert(0, Text(*HEADLINES[result.verdict]))
    blocks += [*tables.differences(result), tables.values(result), *tables.segments(result)]
    return [*blocks, *(tables.sensitivity(result) if result.verdict else ()), *remarks, *about]


def inputs(result: Result | PropensityResult) -> list[str]:
    """What was read, and under which assumptions."""
    log, settings = result.log, result.settings
    sizes = [
        counted(log.impressions, "impression"),
        counted(log.rows, "row"),
        counted(log.rewarded_rows, "rewarded row"),
    ]
    lines = [
        f"Log: {', '.join(sizes)}, in {counted(log.files, 'file')}.",
        "Columns: "
        + ", ".join(f"{role}={name}" for role, name in settings["columns"].items())
        + ".",
    ]
    if given := settings.get("propensities"):
        if "eta" in given:
            bias = (
                f"η = {given['eta']:g}{' (assumed)' * given['assumed']}, so position r is seen "
                f"with chance r^-{given['eta']:g}"
            )
        else:
            bias = (
                "each row's own propensity"
                if "per_row" in given
                else f"{counted(len(given['curves']), 'curve')} from --propensities"
            )
        lines.append(
            f"Position bias: {bias}{', cascade model' * (settings['click_model'] == 'cascade')}."
        )
    if settings.get("cluster", "impression") != "impression":
        lines.append(f"Intervals treat each {settings['cluster']} as one unit.")
    if settings.get("sequential"):
        lines.append("Intervals are sequential: they hold however often you look.")
    if settings["where"]:
        lines.append(f"Traffic: {' and '.join(settings['where'])}.")
    if settings.get("config"):
        lines.append(f"Options from {settings['config']}.")
    return lines
