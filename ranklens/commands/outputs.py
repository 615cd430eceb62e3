"""Every option that writes a file, with the kind of file that it may replace."""

import re
from collections.abc import Mapping

from ranklens.errors import RanklensError
from ranklens.io.formats.base import Dialect
from ranklens.io.formats.opening import open_reader
from ranklens.io.formats.sources import Source
from ranklens.options import Options
from ranklens.relevance.rating_files import is_unrated_list
from ranklens.storage.locations import Location
from ranklens.storage.outputs import Kind, checked_output
from ranklens.summary.saved import is_summary

_LOG_SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".gz", ".zst", ".bz2")


def _has_columns(file: Location, *names: str) -> bool:
    reader = open_reader(Source(file.name, file.info().size, file), Dialect())
    return reader is not None and set(names) <= set(reader.columns)


def _is_propensities(file: Location) -> bool:
    return _has_columns(file, "position", "tail_eta", "error_loadings")


def _is_judgments(file: Location) -> bool:
    if file.path.lower().endswith(".qrels"):
        return bool(re.match(rb"\S+ 0 \S+ \d+\n", file.head()))
    if file.path.lower().endswith(".json"):
        return b'"judgmentRatings"' in file.head()
    return _has_columns(file, "query", "doc", "attractiveness", "grade")


def _is_report(file: Location) -> bool:
    title = rb"<title>(ranklens report|[^<]* \xc2\xb7 ranklens, [\d-]+)</title>"
    return bool(re.search(title, file.head(4096)))


KINDS = {
    # By option and command. None stands for any command without a line of its own.
    ("--save", None): Kind("a summary", lambda file: is_summary(file.head())),
    ("--output", None): Kind("a fitted table of propensities", _is_propensities),
    ("--output", "judgments"): Kind("a list of judgments", _is_judgments),
    ("--to-rate", None): Kind("an unrated list from --to-rate", is_unrated_list),
    ("--html", None): Kind("a report of ranklens", _is_report),
}


def checked_outputs(
    command: str | None, options: Options, others: Mapping[str, str]
) -> dict[str, Location]:
    """The files that a command will write, by option. `others` are those that its caller will."""
    outputs: dict[str, Location] = {}
    for option in dict.fromkeys(option for option, _ in KINDS):
        path = others.get(option) or getattr(options, option[2:].replace("-", "_"), None)
        if not path:
            continue
        kind = KINDS.get((option, command)) or KINDS[option, None]
        output = checked_output(option, path, kind, options.force)
        # A file with such a name is never looked at as a summary.
        if option == "--save" and output.path.endswith(_LOG_SUFFIXES):
            raise RanklensError(
                f"--save {output.name}: a summary is JSON, so give it a name such as day.json."
            )
        for other, earlier in outputs.items():
            if earlier.identity == output.identity:
                raise RanklensError(f"{other} and {option} name the same file.")
        outputs[option] = output
    return outputs
