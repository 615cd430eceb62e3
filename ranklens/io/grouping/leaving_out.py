"""Impressions that are left out, for a bad row or by `--where`, and what went with them.

Their rewards are counted too, since a few impressions can hold much of a log's reward.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ranklens.arrays import Array, ragged
from ranklens.arrays.rows import Rows
from ranklens.io.columns.cells import FAULTS, UNSHOWN
from ranklens.io.columns.layout import Value
from ranklens.io.grouping.event_index import EventIndex
from ranklens.io.grouping.event_rewards import count_events
from ranklens.io.grouping.impressions import Impressions
from ranklens.io.inputs.events import rewards_in


@dataclass(frozen=True)
class Sieve:
    counts: Counter[str]
    events: EventIndex | None = None  # those that have not been joined yet

    def keeping(self, group: Impressions, keep: Array, reason: str) -> Impressions:
        self._count(group, ~keep, reason)
        return group.keeping(keep)

    def _count(self, group: Impressions, dropped: Array, reason: str) -> tuple[Array, Rows]:
        """Returns the dropped impressions' events, as `EventIndex.find` does."""
        self.counts[f"{reason}_impressions"] += int(np.count_nonzero(dropped))
        if self.events is None:
            return np.zeros(0, np.int64), Rows()
        owners, events = self.events.find(group.keys[dropped])
        count_events(events, "left_out", self.counts)
        return owners, events

    def without_faults(self, group: Impressions, kinds: tuple[str, ...]) -> Impressions:
        if "fault" not in group.rows or not len(group):
            return group
        marked = group.rows["fault"] * np.isin(FAULTS, kinds).take(group.rows["fault"])
        faults = np.maximum.reduceat(marked, group.starts[:-1])
        for code, count in enumerate(np.bincount(faults)[1:].tolist(), 1):
            self.counts[f"bad:{FAULTS[code]}"] += count
        return self.without_bad(group, faults != 0)

    def without_bad(self, group: Impressions, bad: Array) -> Impressions:
        owners, events = self._count(group, bad, "bad")
        rewarded = {
            name: int((bad & group.containing(np.flatnonzero(group.rows[name]))).sum())
            for name in rewards_in(group.rows)
        }
        rewarded |= {name: len(np.unique(owners[events[name] != 0])) for name in rewards_in(events)}
        self.counts["bad_rewarded_impressions"] += rewarded.pop("reward")
        self.counts.update({f"bad_rewarded:{name}": n for name, n in rewarded.items()})
        return group.keeping(~bad)


def other_records(
    group: Impressions, passes: Array, values: Mapping[str, Value]
) -> tuple[Array, Array]:
    """The rows that fail a condition although some of their impression pass, in two sorts.

    The first are records of another kind, such as a query or a click beside the shown results: they
    have the position of a row that passes, or neither a position nor a candidate's score. The
    second are results themselves.
    """
    partly = np.repeat(ragged.sums(passes, group.starts) > 0, group.lengths)
    failing, position = np.flatnonzero(partly & ~passes), group.rows["position"]
    slots = group.impression_index * (UNSHOWN + 1) + position
    ranked = np.zeros(len(failing), bool)
    for name, (role, _) in values.items():
        if role in ("score", "rank"):
            own = group.rows[name][failing]
            ranked |= ~np.isnan(own) if role == "score" else own != UNSHOWN
    spare = np.where(position[failing] == UNSHOWN, ~ranked, np.isin(slots[failing], slots[passes]))
    return failing[spare], failing[~spare]
