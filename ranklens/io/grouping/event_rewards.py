"""Match events with the rows that they reward.

Each impression is looked up once: when it is left out, or else here. For each reward, the counts
say how far its events got: `read`, then `left_out` with their impression or `found`, then
`matched`.
"""

from collections import Counter

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.rows import Rows
from ranklens.io.columns.cells import UNSHOWN
from ranklens.io.columns.times import MICROS_PER_MINUTE, NO_TIME
from ranklens.io.grouping.event_index import EventIndex
from ranklens.io.grouping.impressions import Impressions
from ranklens.io.inputs.events import rewards_in

CLOCK_SKEW = 5 * MICROS_PER_MINUTE


def count_events(events: Rows, stage: str, counts: Counter[str]) -> None:
    counts[f"{stage}_events"] += events.count
    for name in rewards_in(events):
        counts[f"{stage}:{name}"] += int(np.count_nonzero(events[name]))


def rewards_from(
    index: EventIndex,
    group: Impressions,
    times: Array | None,
    window: int | None,
    counts: Counter[str],
) -> dict[str, Array]:
    """Each row's strongest event, of those that came within the window of its impression.

    The rows must be in position order, so that an event goes to its document's first showing.
    """
    owners, events = index.find(group.keys)
    count_events(events, "found", counts)
    firsts, lasts = group.starts.take(owners), group.starts.take(owners + 1) - 1
    rows = events["row"] = ragged.first_matches(group.rows["doc"], firsts, lasts, events.pop("doc"))
    if times is not None and "time" in events:
        shown_at = times.take(owners)
        known = (shown_at != NO_TIME) & (events["time"] != NO_TIME)
        events["delay"] = np.where(known, events.pop("time") - shown_at, 0)
    events = events.filter((rows >= 0) & (group.rows["position"].take(rows) != UNSHOWN))
    count_events(events, "matched", counts)
    if "delay" in events:
        events = _in_window(events, window, counts)
    rewards = {name: np.zeros(group.rows.count, events[name].dtype) for name in rewards_in(events)}
    for name, reward in rewards.items():
        np.maximum.at(reward, events["row"], events[name])
    return rewards


def _in_window(events: Rows, window: int | None, counts: Counter[str]) -> Rows:
    """An event a little before its impression is two clocks apart, and counts."""
    delay = events["delay"]
    skew = CLOCK_SKEW if window is None else min(window, CLOCK_SKEW)
    counts["events_before_impression"] += int(np.count_nonzero(delay < -skew))
    if window is None:
        return events
    late, early = delay > window, delay < -window
    counts["late_events"] += int(np.count_nonzero(late))
    counts["early_events"] += int(np.count_nonzero(early))
    return events.filter(~late & ~early)
