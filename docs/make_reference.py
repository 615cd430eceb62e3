"""Write docs/reference.md and ranklens/api.py from the declarations: `make reference`."""

import pkgutil
import re
import textwrap
from dataclasses import fields
from importlib import import_module
from pathlib import Path

from ranklens import commands, diagnostics, relevance
from ranklens.diagnostics.log_health import COUNTS
from ranklens.diagnostics.notices import CHECKS, Severity
from ranklens.inference.trial import REASONS
from ranklens.io.columns.roles import ROLE_NAMES
from ranklens.options import ALL, flag
from ranklens.options.commands import COMMANDS, specs_of
from ranklens.options.keywords import with_keywords
from ranklens.results import (
    backtests,
    base,
    diagnosis,
    estimates,
    judgments,
    propensities,
    simulation,
)

ROWS = {
    "log": (
        base.LogSize,
        "What was used, after filters and duplicates.",
    ),
    "estimates[]": (
        estimates.Estimate,
        "One per ranker, metric, estimator and segment. `segment` is null for the total. "
        "`unshown_share` is null if `rerank_only`.",
    ),
    "comparisons[]": (
        estimates.Comparison,
        "Lifts are fractions. `lift_range_low` and `lift_range_high` bound the lift under all "
        "`curves`. The keys from `verdict` on are there only where `compare` judges. "
        "`margin` and `passing_margin` are absolute, and `passing_margin_share` is a fraction of "
        "the baseline.",
    ),
    "comparisons[].curves[]": (
        estimates.CurveLift,
        "The lift under each curve that the answer must hold under. A segment has none.",
    ),
    "sensitivity[]": (
        estimates.Sensitivity,
        "The difference with the propensities raised to each power, and the powers where its "
        "sign flips.",
    ),
    "warnings[], notes[]": (base.Notice, "The codes are listed below."),
    "weights": (
        diagnosis.Weights,
        "Of `diagnose`: the rewarded rows' weights, after any clip. `top_share` is the share of "
        "their mass in the top 1%.",
    ),
    "weights.histogram[]": (diagnosis.WeightBin, "Each bin reaches from half of `up_to`."),
    "positions[]": (diagnosis.PositionStats, "Of `diagnose`."),
    "clip_ladder[]": (
        diagnosis.ClipStep,
        "Of `diagnose`: `values` and `changes` map each ranker to its `ips` value on the first "
        "metric, and to that value's relative change.",
    ),
    "movers[]": (
        diagnosis.Mover,
        "Of `diagnose --movers`: `difference` is per impression of the query, and `contribution` "
        "per impression of the log.",
    ),
    "propensities[]": (
        propensities.Propensity,
        "Of `propensity`. `source` is `measured`, `pooled` or `curve`. Under the cascade model, "
        "`propensity` is the chance of going on.",
    ),
    "eta, etas[]": (
        propensities.Eta,
        "Of `propensity`: the best power law and the test of its fit. With `--by`, `eta` is null.",
    ),
    "trust_bias, trust_biases[]": (
        propensities.TrustBias,
        "Of `propensity --arm`, where it finds any. With `--by`, `trust_bias` is null.",
    ),
    "backtests[]": (
        backtests.Backtest,
        "Of `backtest`. Lifts are fractions. `gap` is the prediction's error, as a share of the "
        "arm's covered reward. `agrees` is null if the log cannot tell.",
    ),
    "grades[]": (judgments.Grade, "Of `judgments`."),
    "truth[]": (
        simulation.Truth,
        "Of `simulate`: what each estimator converges to, and in `value` the true value with the "
        "unshown documents.",
    ),
}
OTHER_KEYS = {
    "command": "The command's name.",
    "period": "The log's first and last time. They are read only for `--html` and `--save`.",
    "answer": "The result in sentences. Its wording may change.",
    "settings": (
        "What shaped the result: `columns` (role to column), `reward`, `guardrails`, `clip`, "
        "`confidence`, `propensities`, `config` and the other options."
    ),
    "settings.propensities": (
        "The curve. Its `basis` is `randomised`, `observed`, `stated` or `guessed`, and "
        "`description` says in words where it came from."
    ),
    "counts": (
        "The counts below. Also `bad_impressions_by_reason`, `traffic_share` (the share of "
        "impressions that `--missing skip` keeps), and per candidate `missing_impressions` and "
        "`unranked_rows`."
    ),
    "verdict": (
        "It sets the exit code. Of `compare`: the worst of `verdicts`, or with `--any` the best. "
        "Of `backtest`: `agrees`, `disagrees` or `inconclusive`."
    ),
    "verdicts": "Of `compare`: each candidate's verdict, with its guardrails and segments.",
    "losing_segments": "Of `compare`: the comparisons of the segments that clearly lose.",
    "best, tied_with_best": (
        "Of `compare --any`: the passing candidate that gains most, and those that cannot be "
        "told from it."
    ),
    "findings": "Of `diagnose`: sentences.",
    "files, next_command": "What `simulate` or `judgments` wrote, and the command to try next.",
}


def table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def meanings(title, described):
    return table(
        [title, "meaning"], ([code(name.split(", ")), text] for name, text in described.items())
    )


def option_row(name, spec):
    sentences = [spec.help]
    if spec.repeats:
        sentences.append("Repeatable.")
    if set(ALL) - set(spec.commands) and "simulate" not in spec.commands:
        sentences.append(f"Only {code(name for name in spec.commands if name in COMMANDS)}.")
    return [
        code(filter(None, [spec.short, f"{flag(name)} {spec.metavar}".strip()])),
        " ".join(sentences),
    ]


def options(specs):
    for group in dict.fromkeys(spec.group for spec in specs.values()):
        rows = [option_row(name, spec) for name, spec in specs.items() if spec.group == group]
        yield from (f"### {group}", table(["option", "meaning"], rows))


def checks(*severities):
    for package in (commands, diagnostics, relevance):
        for module in pkgutil.iter_modules(package.__path__):
            import_module(f"{package.__name__}.{module.name}")
    return {c.code: c.meaning for _, c in sorted(CHECKS.items()) if c.severity in severities}


def reference():
    roles = [
        [f"`{scope}{role}`", code(names) or "none"]
        for scope, own in ROLE_NAMES.items()
        for role, names in own.items()
    ]
    of_logs = {}
    for name, command in COMMANDS.items():
        if command.reads_log:
            of_logs |= specs_of(name)
    parts = [
        "# Reference",
        "Generated by `make reference`.",
        "## Commands",
        table(
            ["command", "job"],
            (
                [
                    f"`{name} {'LOG...' if command.reads_log else 'OUT'}`",
                    command.help.split("\n")[0],
                ]
                for name, command in COMMANDS.items()
            ),
        ),
        "Results go to stdout. Progress, warnings and errors go to stderr. `ranklens "
        "--install-completion` sets up shell completion.",
        meanings(
            "exit code",
            {
                "0": "Done, or the gate passed.",
                "1": "A candidate is worse.",
                "2": "Any error, a closed pipe or a full disk included.",
                "3": "The gate is inconclusive.",
                "129, 130, 143": "Stopped by SIGHUP, Ctrl-C or SIGTERM.",
            },
        ),
        "## Options of the commands that read a log",
        *options(of_logs),
        "## Options of `simulate`",
        *options(specs_of("simulate")),
        "## Roles",
        table(["role", "column names that match by themselves"], roles),
        "## JSON",
        "`--format json` prints one object. A number that the log does not define is null. Later "
        "versions may add keys.",
        table(
            ["key", "holds", "notes"],
            (
                [code(key.split(", ")), code(f.name for f in fields(kind)), note]
                for key, (kind, note) in ROWS.items()
            ),
        ),
        meanings("key", OTHER_KEYS),
        meanings("count", COUNTS),
        "`--format csv` prints a row per estimate with its comparison beside it, or the rows of "
        "`propensities` or `truth`. Text that a spreadsheet would run as a formula gets a "
        "leading apostrophe.",
        "## Reasons for an inconclusive verdict",
        "A reason is one of these, or the code of a warning that holds a pass back.",
        meanings("reason", REASONS),
        "## Warnings",
        "These could turn a loss into a pass, so they hold a pass back. `--allow CODE` waives one.",
        meanings("code", checks(Severity.HOLD)),
        "These leave the verdict as it is.",
        meanings("code", checks(Severity.WARNING)),
        "## Notes",
        meanings("code", checks(Severity.NOTE)),
    ]
    return "\n\n".join(parts) + "\n"


API_HEAD = '''"""The commands as functions. Each keyword is an option, with `_` for `-`.

Generated by `make reference` from the declarations in `ranklens.options`; edit those.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, Never, TypeAlias, TypeVar, cast

{imports}

T = TypeVar("T")
Path: TypeAlias = str | PathLike[str]
Table: TypeAlias = Any  # of pyarrow, pandas or Polars, or a pyarrow Dataset or RecordBatchReader
Many: TypeAlias = T | Sequence[T]  # one value, or a list
Named: TypeAlias = T | Sequence[T] | Mapping[str, T | float | None]  # or a dict, for NAME=VALUE


# fmt: off
'''
LOG = (
    "The click log: a file, folder, glob or URL, a saved summary, a pyarrow, pandas or Polars "
    "table, a pyarrow Dataset or RecordBatchReader, or a list of them."
)
FORMS = {
    "=": "Mapping[str, float]",
    "A,B": "Sequence[str]",
    "LIST": "Sequence[float]",
    "X|": "float",
}
OUT = "The file to write: .parquet, .csv or .csv.gz."


def annotation(spec):
    """An option's type in Python. Its `metavar` tells which forms besides text it takes."""
    if spec.annotation:
        return spec.annotation
    kind = spec.kind.__name__
    if spec.choices:
        kind = f"Literal[{', '.join(map(literal, spec.choices))}]"
    elif spec.takes_path:
        kind = "Path | Table" if spec.kind is object else "Path"
    if spec.repeats and "=" in spec.metavar:
        return f"Named[{kind}]"
    if spec.repeats:
        return f"Many[{kind}]"
    return " | ".join([kind, *(other for sign, other in FORMS.items() if sign in spec.metavar)])


def literal(value):
    return repr(value).replace("'", '"')


def wrapped(text, first, later):
    return textwrap.wrap(
        text, 100, initial_indent=" " * first, subsequent_indent=" " * later, break_on_hyphens=False
    )


def function(name, command):
    specs, defaults = command.declared.specs(name), vars(command.declared())
    first, kind, meaning = ("log", "Many[Path | Table]", LOG)
    if not command.reads_log:
        first, kind, meaning = ("out", "Path", OUT)
    parameters, described = [f"{first}: {kind}", "*"], wrapped(f"{first}: {meaning}", 8, 12)
    for keyword, spec in specs.items():
        kind = annotation(spec) + (" | None" if defaults[keyword] is None else "")
        parameters.append(f"{keyword}: {kind} = {literal(defaults[keyword])}")
        meaning = with_keywords(spec.help, command.declared.specs())
        if spec.metavar and not spec.choices:
            keyword += f" ({spec.metavar})"
        described += wrapped(f"{keyword}: {meaning}", 8, 12)
    # Lines break between parameters only, so their own spaces are hidden while wrapping.
    signature = " ".join(f"{p},".replace(" ", "\0") for p in [*parameters, "**unknown: Never"])
    result = re.sub(r"ranklens\..*\.", "", command.result)
    summary, *more = command.help.split("\n\n")
    lines = [
        f"def {name}(",
        *(line.replace("\0", " ") for line in wrapped(signature, 4, 4)),
        f") -> {result}:",
        f'    """{summary}',
        *(line for paragraph in more for line in ["", *wrapped(paragraph, 4, 4)]),
        "\n    Args:",
        *described,
        "\n    Raises:",
        "        RanklensError: On bad input, a bad value or an unknown keyword.",
        '    """',
        f'    return cast({result}, call("{name}", locals()))',
    ]
    return "\n".join(lines) + "\n"


def api():
    functions = "\n\n".join(function(name, command) for name, command in COMMANDS.items())
    imports = ["import pyarrow"]
    if "ArrayLike" in functions:
        imports.append("from numpy.typing import ArrayLike")
    imports.append("\nfrom ranklens.commands.dispatch import call")
    results = {c.result.rpartition(".") for c in COMMANDS.values() if "ranklens" in c.result}
    imports += [f"from {module} import {name}" for module, _, name in sorted(results)]
    return API_HEAD.format(imports="\n".join(imports)) + functions


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference())
    (Path(__file__).parents[1] / "ranklens" / "api.py").write_text(api())
