"""What reading the log showed, whatever is estimated from it.

These checks see only counts and the traffic table. A saved summary keeps both, so it raises what
its log would have raised.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from ranklens.diagnostics.log_shape import named, report_shape
from ranklens.diagnostics.lost_rewards import report_lost_rewards, unmatched_events
from ranklens.diagnostics.notices import Notices, Severity, declare
from ranklens.errors import RanklensError, listing, quote
from ranklens.results.base import LogSize
from ranklens.summary.table import Table
from ranklens.wording import counted, share

COUNTS = {
    "duplicate_rows": "rows delivered again",
    "duplicate_files": "files or summaries given again",
    "bad_impressions": "impressions left out by --skip-bad",
    "filtered_impressions": "impressions left out by --where",
    "filtered_rows": "records of another kind dropped by --where",
    "skipped_files": "files not opened, as --where rules them out",
    "over_max_rewards_impressions": "impressions left out by --max-rewards",
    "open_window_impressions": "impressions whose --window runs past the last event",
    "rows_below_depth": "rows below --depth",
    "unshown_rows": "rows that were not shown",
    "missing_positions": "positions missing inside impressions",
    "rewarded_impressions": "impressions with a reward",
    "events": "events read",
    "worthless_events": "events that are worth nothing",
    "left_out_events": "events of impressions that were left out",
    "unmatched_events": "events that match no shown document",
    "late_events": "events after the --window",
    "early_events": "events long before their impression",
    "rewarded_ids": "ids in lists of rewarded documents",
    "unmatched_rewarded_ids": "rewarded ids that were not shown",
}
_LEFT_OUT = (
    "filtered_impressions",
    "filtered_rows",
    "skipped_files",
    "over_max_rewards_impressions",
    "open_window_impressions",
    "rows_below_depth",
)

declare("no_rewards", Severity.HOLD, "No impression has a reward.")
declare("all_rewarded", Severity.WARNING, "Every impression has a reward.")
declare(
    "sampled_rows",
    Severity.WARNING,
    "Rows without a reward seem to have been dropped. Only `diagnose` goes on.",
)
declare(
    "duplicates", Severity.WARNING, "Rows, files or summaries were given twice, and count once."
)
declare("bad_rows", Severity.WARNING, "`--skip-bad` left out impressions.")
declare(
    "no_final_line_break",
    Severity.WARNING,
    "A text file ends without a line break, in a column that is used.",
)
declare(
    "other_columns",
    Severity.HOLD,
    "Summaries that were added took a reward, events or a candidate from different columns.",
)
declare(
    "shared_impressions",
    Severity.WARNING,
    "Summaries that were added share a few impression ids, which count twice.",
)
declare(
    "filtered", Severity.NOTE, "What `--where`, `--max-rewards`, `--window` and `--depth` left out."
)


def log_size(counts: Mapping[str, int], traffic: Table) -> LogSize:
    rows, impressions, rewarded = (
        round(traffic.total(n)) for n in ("rows", "impressions", "rewarded_rows")
    )
    return LogSize(counts.get("files", 0), rows, impressions, rewarded)


def _reasons(counts: Mapping[str, int]) -> dict[str, int]:
    return named(Counter(counts), "bad:")


def public_counts(counts: Mapping[str, int], traffic: Table) -> dict[str, Any]:
    known = Counter(counts)
    known["unmatched_events"] = unmatched_events(known)
    known["unshown_rows"] = round(traffic.total("rows") - traffic.total("shown_rows"))
    known["missing_positions"] = round(
        traffic.total("spanned_positions") - traffic.total("shown_rows")
    )
    known["rewarded_impressions"] = round(traffic.total("rewarded_impressions"))
    return {name: known[name] for name in COUNTS} | {"bad_impressions_by_reason": _reasons(counts)}


def check_something_left(name: str, counts: Mapping[str, int], traffic: Table | None) -> None:
    """Refuse a log that is empty, or of which `--skip-bad` dropped too much."""
    known = Counter(counts)
    shares = {
        kind.replace("_", " "): (known[f"bad_{kind}"], traffic.total(kind) if traffic else 0)
        for kind in ("impressions", "rewarded_impressions")
    }
    for guardrail, bad in named(known, "bad_rewarded:guardrail:").items():
        shares[f"impressions with {quote(guardrail)}"] = (
            bad,
            known[f"rewarded:guardrail:{guardrail}"],
        )
    for label, (bad, others) in shares.items():
        if bad > 0.01 * (bad + others):
            raise RanklensError(
                f"{name}: {bad:,} of {bad + others:,.0f} {label} hold a bad row ({_why(counts)}), "
                "more than the 1% that --skip-bad leaves out. Run without it to see the first."
            )
    if traffic is None:
        dropped = [f"{counts[key]:,} {COUNTS[key]}" for key in _LEFT_OUT if counts.get(key)]
        raise RanklensError(
            f"{name}: no impression is left; {listing(dropped)}."
            if dropped
            else f"{name} has no rows."
        )
    if not traffic.total("shown_rows"):
        raise RanklensError(f"{name}: no row has a position, so nothing was shown.")


def _why(counts: Mapping[str, int]) -> str:
    return listing(f"{reason}: {count:,}" for reason, count in _reasons(counts).items())


def sampling_sign(counts: Mapping[str, int], traffic: Table) -> str | None:
    """Why the log, or one of its files, seems to lack rows without a reward."""
    if sign := sampling_in(
        *map(traffic.total, ("shown_rows", "spanned_positions", "rewarded_rows"))
    ):
        return sign
    if files := [key.removeprefix("sampled:") for key in counts if key.startswith("sampled:")]:
        return (
            "Rows without a reward seem to have been sampled away from "
            f"{listing(sorted(files), 3)}. That gives wrong values: log every shown row. If the "
            "gaps held other content, add --allow-gaps."
        )
    return None


def sampling_in(shown: float, spanned: float, rewarded: float) -> str | None:
    remedy = "That gives wrong values: log every shown row."
    if rewarded == shown and (shown >= 20 or spanned > shown):
        return (
            f"Every row has a reward, so the log seems to hold only its clicked rows. {remedy} If "
            "it is complete, add --allow-gaps."
        )
    if spanned - shown >= spanned / 4:
        return (
            f"{share(1 - shown / spanned)} of the positions between impressions' first and last "
            f"rows are missing, so rows without a reward seem to have been sampled away. {remedy} "
            "If the gaps held other content, such as adverts, add --allow-gaps."
        )
    return None


def report_reading(notices: Notices, counts: Mapping[str, int], traffic: Table) -> None:
    known = public_counts(counts, traffic)
    if not known["rewarded_impressions"]:
        notices.add(
            "no_rewards",
            "No impression has a reward, so every value is 0. Check the reward column and "
            "--rewards.",
        )
    elif known["rewarded_impressions"] == traffic.total("impressions"):
        notices.add(
            "all_rewarded",
            "Every impression has a reward. If those without one were dropped from the log, values "
            "are too high and comparisons may be biased: keep them.",
        )
    twice = [
        counted(known[f"duplicate_{noun}s"], noun)
        for noun in ("row", "file")
        if known[f"duplicate_{noun}s"]
    ]
    if twice:
        notices.add(
            "duplicates", f"Left out as duplicates, since each counts once: {' and '.join(twice)}."
        )
    if known["bad_impressions"]:
        notices.add(
            "bad_rows",
            f"--skip-bad left out {counted(known['bad_impressions'], 'impression')} "
            f"({_why(counts)}).",
        )
    if counts.get("other_columns"):
        notices.add(
            "other_columns",
            "These summaries took the reward, the events or a candidate from columns of "
            "different names. Check that they mean the same.",
        )
    if counts.get("shared_impressions"):
        notices.add(
            "shared_impressions",
            "A few impression ids are in two of these summaries, and count twice. Cut the logs "
            "between impressions.",
        )
    if counts.get("unfinished_files"):
        notices.add(
            "no_final_line_break",
            f"The last line of {counted(counts['unfinished_files'], 'file')} has no line break. "
            "Check that its last value was not cut off.",
        )
    for key in _LEFT_OUT:
        if known[key]:
            notices.add("filtered", f"{COUNTS[key][0].upper()}{COUNTS[key][1:]}: {known[key]:,}.")
    report_lost_rewards(notices, Counter(counts), traffic)
    report_shape(notices, Counter(counts), traffic)
