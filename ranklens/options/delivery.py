"""The options that only the command line has."""

from dataclasses import dataclass

from ranklens.options.spec import ALL, OUTPUT, Declared, option


# fmt: off
@dataclass(frozen=True)
class Delivery(Declared):
    """How the command line hands over a result."""

    format: str = option(
        str, "FORMAT", "table (default), json, csv or markdown.",
        OUTPUT, "table", choices=("table", "json", "csv", "markdown"), commands=(*ALL, "simulate"))
    html: str | None = option(str, "FILE", "Also write a report that needs no network.", OUTPUT)
    quiet: bool = option(
        bool, "", "No progress or warnings on stderr.", OUTPUT, short="-q",
        commands=(*ALL, "simulate"))
# fmt: on
