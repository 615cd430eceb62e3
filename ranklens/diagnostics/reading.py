"""Checks on a pass over a log that has just ended, while its files and columns are still known.

They refuse what is surely misread, and reduce the rest to counts that a summary may keep. Those
hold no ids, labels or times of the data.
"""

import os
import re
from collections import Counter

from ranklens.diagnostics import log_shape
from ranklens.diagnostics.log_health import check_something_left, sampling_in
from ranklens.diagnostics.lost_rewards import impressions_in_gaps
from ranklens.errors import RanklensError, quote
from ranklens.io.columns.padding import refuse_padding
from ranklens.io.columns.times import NO_TIME
from ranklens.io.formats.base import fold
from ranklens.io.grouping.read_stats import Period, ReadStats
from ranklens.io.inputs.events import HOUR, parse_window
from ranklens.io.inputs.run_order import check_run
from ranklens.io.log import Log
from ranklens.summary.table import Table

_ROWS_TO_JUDGE = 200  # fewer may have gaps by chance
_NOT_KEPT = (
    *("unfinished:", "event:", "label:", "hour:", "last:", "padding:", "run:", "top_ranks:"),
    *("hole:", "reached:", "graded_rewards"),
)
_CLICK_TOTALS = re.compile(r"(n|num|total|sum)?clicks|click(count|cnt|rate)|ctr")


def checked(stats: ReadStats, log: Log, traffic: Table | None, allow_gaps: bool) -> ReadStats:
    """Refuse a log that was misread, or of which too little is left. Returns what is kept."""
    found, first = stats.counts, log.sources[0].name
    name = first if len(log.sources) == 1 else f"{first} and {len(log.sources) - 1:,} more"
    total = traffic and traffic.of(None)
    _check_some_match(name, found, log, any_impression=bool(total))
    check_something_left(name, found, total)
    assert total
    impressions = total.total("impressions")
    refuse_padding(name, found, "padding:log:", impressions)
    for run in log.by_impression:
        check_run(run, found)
    _check_zero_based(name, found, log, impressions, allow_gaps)

    counts = Counter({key: n for key, n in found.items() if not key.startswith(_NOT_KEPT)})
    counts["files"] += len(log.sources)
    counts["unfinished_files"] += sum(key.startswith("unfinished:") for key in found)
    counts["count_like_rewards"] = _count_like(name, found, log, total.total("rewarded_rows"))
    for position in log_shape.common_holes(found, impressions):
        counts.update({key: found[key] for key in (f"hole:{position}", f"reached:{position}")})
    if stats.whole_period:
        counts["impressions_in_gaps"] = impressions_in_gaps(stats, name, log.layout.roles["time"])
        window = parse_window(log.rows.finder.options.window)
        counts.subtract(_events_of_other_periods(found, stats.whole_period, window or 0))
    whole = [total.total(n) for n in ("shown_rows", "spanned_positions", "rewarded_rows")]
    # File by file, since good ones must not hide a bad one.
    for file, rows in stats.rows.items() or [(0, whole)]:
        if rows[0] >= _ROWS_TO_JUDGE and not allow_gaps and sampling_in(*rows):
            counts[f"sampled:{os.path.basename(log.sources[file].name)}"] = 1
    return ReadStats(+counts, stats.sums, stats.sample, period=stats.period)


def _check_some_match(name: str, found: Counter[str], log: Log, any_impression: bool) -> None:
    only_left_out = found["left_out_events"] and not found["found_events"]
    joined = any_impression or found["open_window_impressions"]
    if found["events"] and joined and not (found["matched_events"] or only_left_out):
        raise log.no_event_matches()
    for reward, read in log_shape.named(found, "read:").items():
        if found["rewarded_ids"] and read and not found[f"matched:{reward}"]:
            layout = log.layout
            advice = "If the column holds a reward per document, use -c reward=."
            if reward in layout.guardrails:
                advice = "Beside -c rewarded, a guardrail too is a list of ids."
            column = layout.guardrails.get(reward, layout.roles["rewarded"])
            raise RanklensError(
                f"{name}: none of the ids in column {quote(column)} is in its row's "
                f"{quote(layout.roles['doc'])}. {advice}"
            )


def _check_zero_based(
    name: str, found: Counter[str], log: Log, impressions: float, allow_gaps: bool
) -> None:
    """A column that was said to start at 0, and never does."""
    layout = log.layout
    never = [
        column
        for key, (role, column) in layout.values.items()
        if role == "rank" and column in layout.zero_based and not found[f"top_ranks:{key}"]
    ]
    for role, key in (("position", "shifted_lists"), ("page", "shifted_pages")):
        if found[key] and found["no_top_impressions"] == impressions:
            never.append(layout.roles[role])
    if never and not allow_gaps:
        raise RanklensError(
            f"{name}: column {quote(never[0])} never puts a row at 0, so with --zero-based nothing "
            "is at the top. Drop that option, or add --allow-gaps if other content stood there."
        )


def _count_like(name: str, found: Counter[str], log: Log, rewarded_rows: float) -> int:
    """How many rewards look like totals. Revenue is graded too, so the names must say so."""
    layout, graded = log.layout, found["graded_rewards"]
    if not graded or "reward" not in layout.roles or log.rows.finder.prices:
        return 0
    reward, count = layout.roles["reward"], log.column_of("count")
    if count in (reward, *(value.column for value in layout.values.values())):
        count = None
    totals = _CLICK_TOTALS.fullmatch(folded := fold(reward.rpartition(".")[2]))
    of_clicks = totals or folded in ("click", "clicked")
    if count and of_clicks and log_shape.are_totals(graded, rewarded_rows):
        raise RanklensError(
            f"{name} seems to hold totals: {quote(reward)} out of {quote(count)} for each row. "
            f"{log_shape.ROW_PER_SHOWING} If {quote(count)} is something else, add -c count=."
        )
    return graded if totals or "impression" in fold(count or "") else 0


def _events_of_other_periods(found: Counter[str], period: Period, window: int) -> Counter[str]:
    """The events that could not have matched, as they come before the log or well after it."""
    hours = range(period[0] // HOUR, (period[1] + max(window, HOUR)) // HOUR + 1)
    outside = Counter[str]()
    for key, events in log_shape.named(found, "hour:").items():
        hour, _, reward = key.partition(":")
        if int(hour) not in hours and int(hour) != NO_TIME // HOUR:
            outside[reward] += events
    excused = Counter[str]()
    for reward, events in outside.items():
        strays = found[f"read:{reward}"] - found[f"found:{reward}"] - found[f"left_out:{reward}"]
        excused[f"read:{reward}"] = min(events, strays)
    return excused
