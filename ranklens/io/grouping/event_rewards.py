"""Match events with the rows that they reward."""

from collections import Counter

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.keys import mix, pair_keys
from ranklens.arrays.rows import Rows
from ranklens.io.columns.lists import first_showings
from ranklens.io.grouping.impressions import Impressions


def rewards_from(
    events: Rows, group: Impressions, window: int | None, counts: Counter[str]
) -> Array:
    """The strongest event on each row, of those that came within the window of its impression."""
    if not events.count:
        return np.zeros(group.rows.count, np.int8)
    pairs = pair_keys(np.repeat(mix(group.keys), group.lengths), group.rows["identity"])
    wanted = pair_keys(mix(events["key"]), events["doc"])
    rows = first_showings(pairs, group.rows["position"], wanted)
    counted = rows >= 0
    counts["matched_events"] += int(counted.sum())
    if window is not None:
        delay = events["time"] - group.rows["time"].take(rows)
        # An event a little before its impression is two clocks apart, and counts.
        for name, outside in (("late_events", delay > window), ("early_events", delay < -window)):
            counts[name] += int((counted & outside).sum())
            counted &= ~outside
    reward = np.zeros(group.rows.count, events["worth"].dtype)
    np.maximum.at(reward, rows[counted], events["worth"][counted])
    return reward
