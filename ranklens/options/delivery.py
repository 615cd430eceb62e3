"""The options that only the command line has: where options come from, and how results print."""

from dataclasses import dataclass

from ranklens.options.spec import ALL, ESTIMATING, OUTPUT, RUNNING, Declared, option


# fmt: off
@dataclass(frozen=True)
class Delivery(Declared):
    format: str = option(
        str, "FORMAT", "table (default), json, csv or markdown.",
        OUTPUT, "table", choices=("table", "json", "csv", "markdown"), commands=(*ALL, "simulate"))
    html: str | None = option(
        str, "FILE", "Also write a report that needs no network.", OUTPUT,
        commands=(*ESTIMATING, "propensity", "backtest"))
    quiet: bool = option(
        bool, "", "No progress or warnings on stderr.", OUTPUT, short="-q",
        commands=(*ALL, "simulate"))
    verbose: bool = option(
        bool, "", "After the verdict, print the values, segments, curves, warnings and notes.",
        OUTPUT, short="-v", commands=("compare",))
    config: str | None = option(
        str, "FILE", "Take options from this TOML file. Default: ranklens.toml, or the "
        "tool.ranklens table of pyproject.toml, in this folder.", RUNNING)
    no_config: bool = option(bool, "", "Take options from no file.", RUNNING)
# fmt: on
