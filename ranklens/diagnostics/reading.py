"""Checks on a pass over a log that has just ended, while its files are still known."""

import os
from collections import Counter

from ranklens.diagnostics.log_health import check_something_left, sampling_in
from ranklens.errors import RanklensError
from ranklens.io.grouping.read_stats import ReadStats
from ranklens.io.log import Log
from ranklens.summary.table import Table

_LOCAL = ("unfinished:", "event:", "label:", "hour:", "last:", "padding:", "run:", "top_ranks:")
_ROWS_TO_JUDGE = 200  # fewer may have gaps by chance


def checked(stats: ReadStats, log: Log, traffic: Table | None, allow_gaps: bool) -> ReadStats:
    """Refuse a log of which too little could be used. Returns what a summary keeps."""
    found, first = stats.counts, log.sources[0].name
    name = first if len(log.sources) == 1 else f"{first} and {len(log.sources) - 1:,} more"
    if (
        found["events"]
        and not found["matched_events"]
        and (traffic or found["open_window_impressions"])
    ):
        raise log.no_event_matches()
    total = traffic and traffic.of(None)
    check_something_left(name, found, total)
    if found["rewarded_ids"] == found["unmatched_rewarded_ids"] > 0:
        raise RanklensError(
            f"{name}: none of the ids in column {log.layout.roles['rewarded']!r} is in its "
            f"row's {log.layout.roles['doc']!r}. If the column holds a reward per document, "
            "use -c reward=."
        )
    # Names of files and kinds of event served only the checks, and need not reach a summary.
    counts = Counter({key: n for key, n in found.items() if not key.startswith(_LOCAL)})
    counts.update(
        files=len(log.sources),
        unfinished_files=sum(key.startswith("unfinished:") for key in found),
    )
    assert total
    whole = [total.total(n) for n in ("shown_rows", "spanned_positions", "rewarded_rows")]
    # File by file, since good ones must not hide a bad one.
    for file, rows in stats.rows.items() or [(0, whole)]:
        if rows[0] >= _ROWS_TO_JUDGE and not allow_gaps and sampling_in(*rows):
            counts[f"sampled:{os.path.basename(log.sources[file].name)}"] = 1
    return ReadStats(+counts, stats.sums, stats.sample, period=stats.period)
