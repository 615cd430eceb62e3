"""Every option, declared once for the command line, the config file and the library."""

import codecs
import difflib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, Self

from ranklens.errors import RanklensError, quote

ALL = ("estimate", "diagnose", "compare", "propensity")
ESTIMATING = ("estimate", "diagnose", "compare")
LOGGED = "logged"
MAX_POSITION = 1_000_000
MAX_IMPRESSION_ROWS = 100_000
MAX_SEGMENTS = 1_000


@dataclass(frozen=True)
class Spec:
    """How an option is spelled, checked and explained."""

    kind: type
    metavar: str
    help: str
    group: str
    commands: tuple[str, ...] = ALL
    choices: tuple[str, ...] = ()
    between: tuple[float, float] | None = None
    repeats: bool = False
    short: str | None = None


def option(kind: type, metavar: str, help: str, group: str, default: Any = None, **how: Any) -> Any:
    spec = Spec(kind, metavar, help, group, **how)
    default = () if spec.repeats else False if kind is bool else default
    return field(default=default, metadata={"spec": spec})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _checked(name: str, spec: Spec, value: Any) -> Any:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    number = isinstance(value, Real) and not isinstance(value, bool)
    if spec.kind is object:
        return value
    if spec.kind is str and isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    if spec.kind is str and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    elif number and (
        spec.kind in (str, float) or (spec.kind is int and isinstance(value, Integral))
    ):
        value = spec.kind(value)
    if type(value) is not spec.kind:
        wanted = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
        raise RanklensError(f"{flag(name)} takes {wanted[spec.kind]}, not {quote(value)}.")
    if spec.choices:
        value = str(value).lower()
        if value not in spec.choices:
            choices = ", ".join(spec.choices)
            raise RanklensError(f"{flag(name)} takes one of {choices}, not {quote(value)}.")
    if spec.between:
        low, high = spec.between
        if not (low <= value <= high and math.isfinite(value)):
            limit = f"from {low:,} to {high:,}" if high < math.inf else f"of {low:,} or more"
            raise RanklensError(f"{flag(name)} takes a number {limit}, not {value}.")
    return value


def _items(spec: Spec, value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        pairs = list(value.items())
        return pairs if spec.kind is object else [f"{key}={item or ''}" for key, item in pairs]
    return list(value) if isinstance(value, list | tuple) else [value]


@dataclass(frozen=True)
class Declared:
    """A set of options whose values are checked against their `Spec`."""

    @classmethod
    def specs(cls, command: str | None = None) -> dict[str, Spec]:
        specs = {item.name: item.metadata["spec"] for item in fields(cls)}
        return {name: s for name, s in specs.items() if command is None or command in s.commands}

    @classmethod
    def of(cls, given: Mapping[str, Any], command: str | None = None) -> Self:
        specs = cls.specs(command)
        values = {}
        for name, value in given.items():
            if name not in specs:
                close = difflib.get_close_matches(name, specs, n=1)
                hint = f" Did you mean {close[0]}?" if close else ""
                raise RanklensError(f"Unknown option {quote(name)}.{hint}")
            spec = specs[name]
            if value is not None and spec.repeats:
                values[name] = tuple(_checked(name, spec, item) for item in _items(spec, value))
            elif value is not None:
                values[name] = _checked(name, spec, value)
        return cls(**values)


_RANKERS, _BIAS, _METHOD, _GATE = "Candidates", "Position bias", "Estimation", "The gate"
_LOG, _TRAFFIC, _OUTPUT, _RUNNING = "Reading the log", "Choosing traffic", "Output", "Running"


# fmt: off
@dataclass(frozen=True)
class Options(Declared):
    """The options of the commands that read a log."""

    score: tuple[str, ...] = option(
        str, "[NAME=]COLUMN", "A candidate that orders an impression's rows by this column, "
        "highest first.", _RANKERS, commands=ESTIMATING, repeats=True)
    rank: tuple[str, ...] = option(
        str, "[NAME=]COLUMN", "A candidate that orders them by this column, lowest first.",
        _RANKERS, commands=ESTIMATING, repeats=True)
    run: tuple[Any, ...] = option(
        object, "[NAME=]FILE", "A candidate given as a ranked list per query or impression.",
        _RANKERS, commands=ESTIMATING, repeats=True)
    probability: tuple[str, ...] = option(
        str, "[NAME=]COLUMN", "A randomised candidate: its chance of putting the row's item in the "
        "row's slot, as a column or a number. Needs the role logging_probability.",
        _RANKERS, commands=ESTIMATING, repeats=True)
    missing: str | None = option(
        str, "HOW", "Where a candidate ranks nothing: keep the order that was shown (logged) or "
        "score 0 (zero).", _RANKERS, commands=ESTIMATING, choices=("logged", "zero"))

    eta: float | None = option(
        float, "X", "Users look at position r with chance r^-X, its propensity.",
        _BIAS, commands=ESTIMATING, between=(0, 10))
    propensities: str | None = option(
        str, "LIST|FILE", "The chance of looking at each position: 1,0.6,0.4 or a file, such as "
        "`ranklens propensity --output` writes.", _BIAS, commands=ESTIMATING)
    click_model: str | None = option(
        str, "MODEL", "pbm (default): looking depends on position alone. cascade: users read down "
        "and may stop after a reward; --propensities then gives their chance of going on.",
        _BIAS, choices=("pbm", "cascade"))
    randomized: bool = option(
        bool, "", "The traffic was shown in random order, so position bias can be read from it "
        "without queries or documents.", _BIAS, commands=("diagnose", "propensity"))

    baseline: str = option(
        str, "NAME", "The ranker to beat. Default: logged, the order that was shown.",
        _GATE, LOGGED, commands=("compare",))
    margin: str = option(
        str, "X|X%", "A loss this small still passes: 1% of the baseline, or an absolute number. "
        "Default: 0.", _GATE, "0", commands=("compare",))
    each_segment: bool = option(
        bool, "", "Also fail when any --by segment is worse.", _GATE, commands=("compare",))
    trust_propensities: bool = option(
        bool, "", "Pass even if a placebo ranker, with all documents tied, beats logged.",
        _GATE, commands=("compare",))

    metric: tuple[str, ...] = option(
        str, "NAME@K", "dcg@k, top@k, rr@k or clicks@k. Default: dcg@10.",
        _METHOD, commands=ESTIMATING, repeats=True)
    estimator: tuple[str, ...] = option(
        str, "NAME", "ips (corrected reward per impression), snips (the same as a share of all "
        "corrected reward) or pooled (ips, with propensities averaged per query and document). "
        "Default: ips and snips.",
        _METHOD, commands=ESTIMATING, repeats=True, choices=("ips", "snips", "pooled"))
    clip: float | None = option(
        float, "X", "Cap each weight, 1 / propensity, at X: less noise, some bias.",
        _METHOD, commands=ESTIMATING, between=(1, math.inf))
    confidence: float = option(
        float, "P", "The level of the intervals. Default: 0.95.",
        _METHOD, 0.95, between=(0.5, 0.999999))
    cluster: str | None = option(
        str, "UNIT", "The independent unit of the intervals: user, query or impression. Default: "
        "user if the log has one.",
        _METHOD, commands=ESTIMATING, choices=("user", "query", "impression"))
    sequential: bool = option(
        bool, "", "Wider intervals that hold however often you look as the log grows.",
        _METHOD, commands=ESTIMATING)
    horizon: int = option(
        int, "N", "The impressions at which --sequential is tightest; fix it before the first "
        "look. Default: 10000.", _METHOD, 10_000, commands=ESTIMATING, between=(1, math.inf))
    by: tuple[str, ...] = option(
        str, "COLUMN", "Also report each value of this column, or each day.", _METHOD, repeats=True)
    movers: int | None = option(
        int, "N", "List the N queries that gain and lose most under each candidate.",
        _METHOD, commands=("diagnose",), between=(1, 10_000))

    column: tuple[str, ...] = option(
        str, "ROLE=NAME", "The column that plays a role: impression, position, reward, query, doc, "
        "user, time, propensity, logging_probability, page or rewarded. Also run.ROLE= and "
        "events.ROLE=; ROLE= turns one off.", _LOG, repeats=True, short="-c")
    rewards: str | None = option(
        str, "LABEL=X,...", "What labels are worth: view=0,click=1,buy=10.", _LOG)
    events: tuple[Any, ...] = option(
        object, "PATH", "Take rewards from these files, joined on impression and document.",
        _LOG, repeats=True)
    window: str | None = option(
        str, "TIME", "Count only events this soon after their impression: 90s, 30m, 2h, 7d.", _LOG)
    zero_based: tuple[str, ...] = option(
        str, "COLUMN", "This position, page or rank column starts at 0.", _LOG, repeats=True)
    page_size: int | None = option(
        int, "N", "Positions restart on each page of N results.", _LOG, between=(1, MAX_POSITION))
    names: str | None = option(str, "A,B,...", "The columns of a log with no header.", _LOG)
    run_names: str | None = option(
        str, "A,B,...", "The columns of runs with no header.", _LOG, commands=ESTIMATING)
    encoding: tuple[str, ...] = option(
        str, "[KIND=]NAME", "The encoding of text files, or only of the log, run, events or "
        "propensities files. Default: utf-8.", _LOG, repeats=True)
    allow_gaps: bool = option(
        bool, "", "Missing positions held other content, not rows that were sampled away.", _LOG)
    skip_bad: bool = option(
        bool, "", "Leave out impressions that hold a bad row, up to 1% of them.", _LOG)

    where: tuple[str, ...] = option(
        str, "CONDITION", "Keep the impressions that match 'COLUMN OP VALUE', where OP is "
        "=, !=, <, <=, > or >=.", _TRAFFIC, repeats=True)
    max_rewards: int | None = option(
        int, "N", "Leave out impressions with more than N rewarded rows, as crawlers make.",
        _TRAFFIC, between=(1, math.inf))
    depth: int | None = option(
        int, "N", "Treat rows below position N as not shown.", _TRAFFIC, between=(1, MAX_POSITION))

    save: str | None = option(
        str, "FILE", "Write a summary, which these commands take in place of the log.",
        _OUTPUT, commands=ESTIMATING)
    output: str | None = option(
        str, "FILE", "Write the curve as the CSV that --propensities reads.",
        _OUTPUT, commands=("propensity",))

    jobs: int | None = option(
        int, "N", "Cores to use. Default: all.", _RUNNING, between=(1, 1024))
    scheduler: str | None = option(str, "ADDRESS", "Do the work on this Dask cluster.", _RUNNING)
    temp_dir: str | None = option(
        str, "FOLDER", "Where temporary files go. A cluster's workers must all reach it.", _RUNNING)

    def encoding_of(self, kind: str) -> str:
        given = {"": "utf-8"}
        for scope, _, name in (item.rpartition("=") for item in self.encoding):
            try:
                "".encode(name)
                known = scope in ("", "log", "run", "events", "propensities")
            except (LookupError, ValueError):
                known = False
            if not known:
                raise RanklensError(f"--encoding: {quote(scope or name)} is not known.")
            given[scope] = codecs.lookup(name).name.removesuffix("-sig")
        return given.get(kind, given[""])


@dataclass(frozen=True)
class Delivery(Declared):
    """How the command line hands over a result."""

    format: str = option(
        str, "FORMAT", "table (default), json, csv or markdown.",
        _OUTPUT, "table", choices=("table", "json", "csv", "markdown"), commands=(*ALL, "simulate"))
    html: str | None = option(str, "FILE", "Also write a report that needs no network.", _OUTPUT)
    quiet: bool = option(
        bool, "", "No progress or warnings on stderr.", _OUTPUT, short="-q",
        commands=(*ALL, "simulate"))
# fmt: on
