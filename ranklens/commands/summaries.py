"""Saved summaries as inputs: find them, check them against the options, and count each once."""

import hashlib
from collections import Counter
from dataclasses import replace

from ranklens.errors import RanklensError
from ranklens.estimators.spec import EstimationSpec
from ranklens.io.columns.roles import parse_mapping
from ranklens.io.formats.base import fold
from ranklens.io.formats.opening import decoding
from ranklens.io.formats.sources import Source
from ranklens.io.grouping.read_stats import ALL_FILES, ReadStats
from ranklens.io.log import Log
from ranklens.storage.locations import Location
from ranklens.summary import merging, saved
from ranklens.summary.summary import Fingerprint, Summary, brief

_LOG_SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".gz", ".zst", ".bz2")
_STRADDLING = 0.05  # a smaller overlap is impressions cut by midnight, not a day read twice
_MAY_BE_FEWER = ("rankers", "metrics", "estimators", "guardrails")
_SPELLED = {
    "rankers": "ranker names",
    "where": "--where filters",
    "window_seconds": "--window",
    "estimators": "--estimator",
    "guardrails": "--guardrail",
    "metrics": "metrics",
    "propensities": "propensities",
    "cluster": "units (--cluster, or the user column)",
}


def _is_summary(location: Location) -> bool:
    with location.open() as file:
        return saved.is_summary(file.read(1 << 16 if location.path.endswith(".json") else 256))


def split_inputs(sources: list[Source]) -> tuple[list[Source], list[tuple[str, Summary]]]:
    """The logs, and the summaries with their names."""
    logs, summaries = [], []
    for source in sources:
        location = source.data
        with decoding(source):
            if (
                isinstance(location, Location)
                and not location.path.endswith(_LOG_SUFFIXES)
                and _is_summary(location)
            ):
                with location.open() as file:
                    summaries.append((source.name, saved.from_json(file.read(), source.name)))
            else:
                logs.append(source)
    return logs, summaries


def _digest(value: object) -> str:
    return hashlib.sha256(str(value).encode()).hexdigest()[:16]


def fingerprint_of(log: Log, stats: ReadStats, impressions: int) -> Fingerprint:
    if not log.layout.impression:  # without ids, only the bytes can tell
        files = sorted(_digest(source.digest().hex()) for source in log.sources)
        return Fingerprint(_digest(",".join(files)), files, impressions, [])
    digests = {number: _digest(total % 2**64) for number, total in stats.sums.items()}
    whole = digests.pop(ALL_FILES)
    return Fingerprint(
        whole,
        sorted(set(digests.values())),
        impressions,
        sorted(_digest(f"id {h}")[:12] for h in stats.sample.tolist()),
    )


def _spelled(setting: str) -> str:
    return _SPELLED.get(setting, "--" + setting.replace("_", "-"))


def with_stated_missing(summary: Summary, missing: str | None) -> Summary:
    """Unstated, `--missing` was computed as logged, so it can still be stated as that."""
    if missing == "logged" and summary.settings.missing is None:
        return replace(summary, settings=replace(summary.settings, missing=missing))
    return summary


def _check_stated_columns(spec: EstimationSpec, name: str, summary: Summary) -> None:
    mapping = parse_mapping(spec.options.column)
    stated = {role: mapping[role] for role in mapping if role in summary.columns}
    stated |= {
        r: c
        for r, c in spec.renamed_columns.items()
        if r.partition(".")[2] in summary.settings.rankers
    }
    for role, column in stated.items():
        used = summary.columns.get(role, role.partition(".")[2])
        if fold(column) not in (fold(used), fold(used.rpartition(".")[2])):
            raise RanklensError(
                f"{name} was saved with {role}={used}, not {column or 'none'}. Make it again from "
                "its log."
            )
    if spec.options.events and "events.doc" not in summary.columns:
        raise RanklensError(f"{name} was saved without --events. Make it again from its log.")


def check_stated_options(spec: EstimationSpec, name: str, summary: Summary) -> None:
    """An option that the summary was not made with cannot be applied now."""
    _check_stated_columns(spec, name, summary)
    options, had = spec.options, summary.settings.fixed
    asked = replace(spec, cluster=options.cluster or "").settings()
    unstated = {
        "propensities": asked.eta_assumed,
        "metrics": not options.metric,
        "click_model": not options.click_model,
    }
    if summary.settings.eta_assumed and not (summary.settings.propensities or {}).get("mixed"):
        had["propensities"] = None  # a curve that is given now cannot take the place of none
    for setting, value in asked.fixed.items():
        if not value or unstated.get(setting) or value == had[setting]:
            continue
        if setting in _MAY_BE_FEWER and set(value) <= set(had[setting]):
            continue
        raise RanklensError(
            f"{name} was saved with {_spelled(setting)} {brief(had[setting])}, not {brief(value)}. "
            "Drop the option, or make the summary again from its log."
        )


def merge(named: list[tuple[str, Summary]]) -> Summary:
    kept: list[tuple[str, Summary]] = []
    noticed: Counter[str] = Counter()
    for name, summary in named:
        for setting, ours, theirs in named[0][1].settings.differences(summary.settings):
            raise RanklensError(
                f"{named[0][0]} and {name} differ in {_spelled(setting)}: {ours} and {theirs}. "
                "Only summaries made with the same options add up."
            )
        overlaps = [_overlap(other, summary) for _, other in kept]
        twin = (
            kept[overlaps.index(max(overlaps))] if max(overlaps, default=0) > _STRADDLING else None
        )
        noticed["duplicate_files"] += twin is not None
        noticed["shared_impressions"] += twin is None and any(overlaps)
        noticed["other_columns"] += _meaning(summary) != _meaning(named[0][1])
        if twin is None:
            kept.append((name, summary))
        elif not twin[1].agrees_with(summary):
            raise RanklensError(
                f"{twin[0]} and {name} hold some of the same impression ids, but other numbers, "
                "so adding them would count traffic twice. If one redoes the other, keep only "
                "the newer. If ids restart each day, add the day to them: -c "
                "impression=date,NAME."
            )
    merged = merging.merged([summary for _, summary in kept])
    return replace(merged, counts=dict(Counter(merged.counts) + noticed))


def _overlap(first: Summary, second: Summary) -> float:
    return max(a.overlap(b) for a in first.fingerprints for b in second.fingerprints)


def _meaning(summary: Summary) -> dict[str, str]:
    """The columns whose names say what was measured."""
    telling = ("reward", "events.reward", "events.event", "score.", "rank.", "probability.")
    names = {role: fold(name) for role, name in summary.columns.items() if role.startswith(telling)}
    return names | {"from events": str("events.doc" in summary.columns)}
