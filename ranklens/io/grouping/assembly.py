"""From grouped rows to a batch: what is left out, what counts once, and what is refused.

These rules need a whole impression, so they run after grouping. `Assembler.batch` lists them in
their order: bad rows, `--where`, repeats, events, `--max-rewards` and `--depth`.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from ranklens.arrays import Array, ragged
from ranklens.arrays.rows import Rows, changes, distinct
from ranklens.errors import RanklensError, quote
from ranklens.io.batch import Batch, Labels
from ranklens.io.columns import values
from ranklens.io.columns.cells import FAULTS, UNSHOWN
from ranklens.io.columns.layout import Layout, LayoutFinder
from ranklens.io.grouping import repeats
from ranklens.io.grouping.event_rewards import rewards_from
from ranklens.io.grouping.impressions import Impressions
from ranklens.io.grouping.read_stats import ReadStats
from ranklens.io.inputs.events import parse_window
from ranklens.io.run_table import RunTable
from ranklens.options import MAX_IMPRESSION_ROWS

_REUSED = "The id is reused, or is a session's: add a column to it, as in -c impression=A,B."


@dataclass(frozen=True)
class Joined:
    """What other files hold about the impressions at hand."""

    runs: dict[str, RunTable] = field(default_factory=dict)
    events: Rows | None = None
    last_event: int = 0


@dataclass(frozen=True)
class Assembler:
    finder: LayoutFinder
    layout: Layout
    file_names: list[str]

    def batch(self, group: Impressions, joined: Joined, stats: ReadStats) -> Batch | None:
        if not len(group):
            return None
        options, counts = self.finder.options, stats.counts
        self.check_size(group)
        if self.finder.needs.fingerprints:
            stats.fingerprint(group)
        if "time" in group.rows:  # an impression's time is that of its earliest row
            times = np.repeat(group.least("time"), group.lengths)
            group = group.with_rows(Rows(group.rows, time=times))
        group = self._without_faults(group, counts, ("time", "filter"))  # --where needs those
        for index in range(len(self.finder.conditions)):
            group = self._matching(group, index, counts)
        group = self._without_faults(group, counts, FAULTS)
        if not len(group):
            return None
        self._check_constant(group)
        group = self._once_each(group, counts)
        if joined.events is not None:
            group = self._with_events(group, joined, counts)
        if options.max_rewards and len(group):
            rewards = ragged.sums(group.rows["reward"] != 0, group.starts)
            group = _keeping(group, rewards <= options.max_rewards, counts, "over_max_rewards")
        if not len(group):
            return None
        if options.depth:
            group = _cut_at(group, options.depth, counts)
        batch = self._as_batch(group, joined)
        if len(self.file_names) > 1:
            stats.count_rows(batch, group.heads("file"))
        return batch

    def check_size(self, group: Impressions) -> None:
        if group.lengths.max() > MAX_IMPRESSION_ROWS:
            row = int(group.starts[group.lengths.argmax()])
            raise self._error(
                group, row, f"it has over {MAX_IMPRESSION_ROWS:,} rows, the limit. {_REUSED}"
            )

    def _error(self, group: Impressions, row: int, problem: str) -> RanklensError:
        name = quote(values.id_text(group.rows["impression"][row].as_py()).replace("\x1f", ","))
        which = f"impression {name}" if self.layout.impression else "one of its rows"
        return RanklensError(f"{self.file_names[group.rows['file'][row]]}, {which}: {problem}")

    def _without_faults(
        self, group: Impressions, counts: Counter[str], kinds: tuple[str, ...]
    ) -> Impressions:
        if "fault" not in group.rows or not len(group):
            return group
        marked = group.rows["fault"] * np.isin(FAULTS, kinds).take(group.rows["fault"])
        faults = np.maximum.reduceat(marked, group.starts[:-1])
        for code, count in enumerate(np.bincount(faults)[1:].tolist(), 1):
            counts[f"bad:{FAULTS[code]}"] += count
        return _without_bad(group, faults != 0, counts)

    def _matching(self, group: Impressions, index: int, counts: Counter[str]) -> Impressions:
        if not len(group):
            return group
        condition, column = self.finder.conditions[index], f"where:{index}"
        if self.layout.filters[index].on_time:
            return _keeping(group, condition.passes(group.least(column)), counts, "filtered")
        passes = condition.passes(group.rows[column])
        if (row := _first_change(group, passes)) is not None:
            problem = (
                f"--where {condition} holds for only some of its rows, but keeps or drops whole "
                "impressions. Filter on a column that is the same in all of them."
            )
            raise self._error(group, row, problem)
        return _keeping(group, passes.take(group.starts[:-1]), counts, "filtered")

    def _check_constant(self, group: Impressions) -> None:
        for name, column in self.layout.labels.items():
            if (row := _first_change(group, group.rows[f"label:{name}"])) is not None:
                problem = f"column {quote(column)} varies inside it, so it cannot name a segment."
                raise self._error(group, row, problem)
        if (
            "query" in self.finder.needs.roles
            and (row := _first_change(group, group.rows["query"])) is not None
        ):
            raise self._error(group, row, f"its rows have different queries. {_REUSED}")

    def _once_each(self, group: Impressions, counts: Counter[str]) -> Impressions:
        group, tied_rows = repeats.in_position_order(group)
        if not len(tied_rows):
            return group
        found = repeats.find_repeats(group, tied_rows, self.layout.values)
        if not len(found.conflicting):
            counts["duplicate_rows"] += len(found.rows)
            return repeats.without_repeats(group, found) if len(found.rows) else group
        if not self.finder.options.skip_bad:
            row = int(found.conflicting[0])
            hint = "" if self.layout.doc else " If they are one document, name it with -c doc=NAME."
            if "page" not in self.layout.roles:
                hint += " If positions restart on each page, see --page-size."
            problem = f"two different rows are at position {group.rows['position'][row]}."
            raise self._error(group, row, f"{problem} {_REUSED}{hint}")
        bad = group.containing(found.conflicting)
        counts["bad:repeated position"] += int(bad.sum())
        return self._once_each(_without_bad(group, bad, counts), counts)

    def _with_events(self, group: Impressions, joined: Joined, counts: Counter[str]) -> Impressions:
        assert joined.events is not None
        window = parse_window(self.finder.options.window)
        reward = rewards_from(joined.events, group, window, counts)
        group = group.with_rows(Rows(group.rows, reward=reward))
        if window is None:
            return group
        return _keeping(
            group, group.heads("time") + window <= joined.last_event, counts, "open_window"
        )

    def _as_batch(self, group: Impressions, joined: Joined) -> Batch:
        rows = group.rows
        labels = {name: _labels(group.heads(f"label:{name}")) for name in self.layout.labels}
        if "day" in self.finder.needs.labels and "day" not in labels:
            days, codes = distinct(pa.array(group.heads("time") // values.MICROS_PER_DAY))
            labels["day"] = Labels([_day_name(day) for day in days.to_pylist()], codes)
        return Batch(
            starts=group.starts,
            lengths=group.lengths,
            keys=group.keys,
            position=rows["position"],
            reward=rows["reward"],
            values={name: rows[name] for name in self.layout.values},
            docs=rows["identity"] if "doc" in self.layout.roles else None,
            ids={role: group.heads(role) for role in ("query", "user") if role in rows},
            labels=labels,
            runs=joined.runs,
        )


def _day_name(day: int) -> str:
    return str(date(1970, 1, 1) + timedelta(min(max(day, -700_000), 2_900_000)))


def _labels(ids: pa.Array) -> Labels:
    names, codes = distinct(ids)
    return Labels([values.id_text(name) or None for name in names.to_pylist()], codes)


def _first_change(group: Impressions, column: Array | pa.Array) -> int | None:
    """A row whose value differs from that of the row before it in the same impression."""
    differs = changes(column)
    inside = np.count_nonzero(differs) > np.count_nonzero(differs.take(group.starts[1:-1] - 1))
    return int(np.setdiff1d(np.flatnonzero(differs) + 1, group.starts)[0]) if inside else None


def _keeping(group: Impressions, keep: Array, counts: Counter[str], reason: str) -> Impressions:
    counts[f"{reason}_impressions"] += len(keep) - int(np.count_nonzero(keep))
    return group.keeping(keep)


def _without_bad(group: Impressions, bad: Array, counts: Counter[str]) -> Impressions:
    rewarded = group.containing(np.flatnonzero(group.rows["reward"]))
    counts["bad_rewarded_impressions"] += int((bad & rewarded).sum())
    return _keeping(group, ~bad, counts, "bad")


def _cut_at(group: Impressions, depth: int, counts: Counter[str]) -> Impressions:
    position = group.rows["position"]
    deep = position > depth
    counts["rows_below_depth"] += int(np.count_nonzero(deep & (position != UNSHOWN)))
    position = np.where(deep, np.int32(UNSHOWN), position)
    return group.with_rows(Rows(group.rows, position=position, reward=group.rows["reward"] * ~deep))
