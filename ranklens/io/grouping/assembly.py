"""From grouped rows to a batch: what is left out, what counts once, and what is refused.

These rules need a whole impression, so they run after grouping. `Assembler.batch` lists them in
their order: bad rows, `--where`, repeats, events, `--max-rewards` and `--depth`.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranklens.arrays import Array, ragged
from ranklens.arrays.rows import Rows, as_text, changes, distinct
from ranklens.errors import RanklensError, quote
from ranklens.io.batch import Batch, Labels
from ranklens.io.columns import values
from ranklens.io.columns.cells import FAULTS, UNSHOWN
from ranklens.io.columns.conditions import Filter
from ranklens.io.columns.layout import Layout, LayoutFinder
from ranklens.io.columns.times import MICROS_PER_DAY
from ranklens.io.grouping import repeats
from ranklens.io.grouping.event_index import EventIndex
from ranklens.io.grouping.event_rewards import rewards_from
from ranklens.io.grouping.impressions import Impressions
from ranklens.io.grouping.leaving_out import Sieve, other_records
from ranklens.io.grouping.read_stats import ReadStats, widened
from ranklens.io.grouping.signs import count_signs
from ranklens.io.inputs.events import parse_window, rewards_in
from ranklens.io.run_table import RunTable
from ranklens.options import MAX_IMPRESSION_ROWS

_REUSED = "The id is reused, or is a session's: add a column to it, as in -c impression=A,B."


@dataclass(frozen=True)
class Joined:
    """What other files hold about the impressions at hand."""

    runs: dict[str, RunTable] = field(default_factory=dict)
    events: EventIndex | None = None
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
        if joined.events and "time" in group.rows:
            stats.whole_period = widened(stats.whole_period, group.times)
        sieve = Sieve(counts, joined.events)
        group = sieve.without_faults(group, ("time", "filter"))  # --where needs those
        for where in self.layout.filters:
            group = self._matching(group, where, sieve)
        group = sieve.without_faults(group, FAULTS)
        if not len(group):
            return None
        self._check_constant(group)
        group = self._once_each(group, sieve)
        if joined.events and len(group):
            group = self._with_events(group, joined, stats)
        if options.max_rewards and len(group):
            calm = ragged.sums(group.rows["reward"] != 0, group.starts) <= options.max_rewards
            group = Sieve(counts).keeping(group, calm, "over_max_rewards")
        if not len(group):
            return None
        if "time" in group.rows:
            stats.period = widened(stats.period, group.times)
        if options.depth:
            group = _cut_at(group, options.depth, counts)
        batch = self._as_batch(group, joined)
        count_signs(batch, self.finder, self.layout, counts)
        if len(self.file_names) > 1:
            stats.count_rows(batch, group.heads("file"))
        return batch

    def check_size(self, group: Impressions) -> None:
        if group.lengths.max() > MAX_IMPRESSION_ROWS:
            row = int(group.starts[group.lengths.argmax()])
            problem = f"it has over {MAX_IMPRESSION_ROWS:,} rows, the limit. {_REUSED}"
            raise self._error(group, row, problem)

    def _error(self, group: Impressions, row: int, problem: str) -> RanklensError:
        name = quote(values.id_text(group.rows["impression"][row].as_py()).replace("\x1f", ","))
        which = f"impression {name}" if self.layout.impression else "one of its rows"
        return RanklensError(f"{self.file_names[group.rows['file'][row]]}, {which}: {problem}")

    def _matching(self, group: Impressions, where: Filter, sieve: Sieve) -> Impressions:
        if not len(group):
            return group
        if where.on_time:
            return sieve.keeping(group, where.condition.passes(group.least(where.key)), "filtered")
        passes = where.condition.passes(group.rows[where.key])
        if len(_changes_inside(group, passes)):
            records, results = other_records(group, passes, self.layout.values)
            if len(results):
                problem = (
                    f"--where {where.condition} holds for only some of its rows, but keeps or "
                    "drops whole impressions. Filter on a column that is the same in all of them. "
                    "If the column tells kinds of record apart, name it with -c record=NAME."
                )
                raise self._error(group, int(results[0]), problem)
            sieve.counts["filtered_rows"] += len(records)
            group, passes = group.without_rows(records), np.delete(passes, records)
        return sieve.keeping(group, passes.take(group.starts[:-1]), "filtered")

    def _check_constant(self, group: Impressions) -> None:
        for name, column in self.layout.labels.items():
            labels = group.rows[f"label:{name}"]
            if len(_changes_inside(group, labels)) and len(
                rows := _changes_inside(group, values.plain_labels(labels))
            ):
                problem = (
                    f"column {quote(column)} varies inside it, but {self.finder.asker_of(name)} "
                    "needs one value for each impression."
                )
                raise self._error(group, int(rows[0]), problem)
        if "query" in self.finder.needs.roles and len(
            rows := _changes_inside(group, group.rows["query"])
        ):
            raise self._error(group, int(rows[0]), f"its rows have different queries. {_REUSED}")

    def _once_each(self, group: Impressions, sieve: Sieve) -> Impressions:
        group, tied_rows = repeats.in_position_order(group)
        if not len(tied_rows):
            return group
        identity = "doc" if "doc" in self.layout.needed else "identity"
        found = repeats.find_repeats(group, tied_rows, identity, self.layout.values)
        if not len(found.conflicting):
            sieve.counts["duplicate_rows"] += len(found.rows)
            return repeats.without_repeats(group, found) if len(found.rows) else group
        if not self.finder.options.skip_bad:
            row = int(found.conflicting[0])
            hint = "" if self.layout.doc else " If they are one document, name it with -c doc=NAME."
            if "page" not in self.layout.roles:
                hint += " If positions restart on each page, see --page-size."
            problem = f"two different rows are at position {group.rows['position'][row]}."
            raise self._error(group, row, f"{problem} {_REUSED}{hint}")
        bad = group.containing(found.conflicting)
        sieve.counts["bad:repeated position"] += int(bad.sum())
        return self._once_each(sieve.without_bad(group, bad), sieve)

    def _with_events(self, group: Impressions, joined: Joined, stats: ReadStats) -> Impressions:
        assert joined.events
        window, counts = parse_window(self.finder.options.window), stats.counts
        times = group.times if "time" in group.rows else None
        rewards = rewards_from(joined.events, group, times, window, counts)
        group = group.with_rows(Rows(group.rows | rewards))
        if times is not None and window is not None:
            counts["impressions_after_events"] += int(np.count_nonzero(times > joined.last_event))
            group = Sieve(counts).keeping(group, times + window <= joined.last_event, "open_window")
        if times is not None and len(group):
            stats.count_by_time(group)
        return group

    def _as_batch(self, group: Impressions, joined: Joined) -> Batch:
        rows = group.rows
        labels = {name: _labels(group.heads(f"label:{name}")) for name in self.layout.labels}
        if "day" in self.finder.needs.labels and "day" not in labels:
            days, codes = distinct(pa.array(group.times // MICROS_PER_DAY))
            labels["day"] = Labels([_day_name(day) for day in days.to_pylist()], codes)
        ids = {role: group.heads(role) for role in ("query", "user") if role in rows}
        if "query" in ids and "query" in self.layout.optional:
            varying = group.containing(_changes_inside(group, rows["query"]))
            if varying.any():
                ids["query"] = pc.if_else(varying, b"", as_text(ids["query"]))
        return Batch(
            starts=group.starts,
            lengths=group.lengths,
            keys=group.keys,
            position=rows["position"],
            reward=rows["reward"],
            values={name: _values(rows, name) for name in self.layout.values},
            docs=rows.get("doc"),
            ids=ids,
            labels=labels,
            runs=joined.runs,
            guardrails={each.name: rows[each.key] for each in self.finder.guardrails},
            doc_ids=rows.get("doc_id"),
        )


def _values(rows: Rows, name: str) -> Array:
    """Whole scores that are too large for floats become small ones in the same order."""
    numbers: Array = rows[name]
    if f"digits:{name}" not in rows:
        return numbers
    return np.where(np.isnan(numbers), np.nan, ragged.dense_ranks(numbers, rows[f"digits:{name}"]))


def _day_name(day: int) -> str:
    return str(date(1970, 1, 1) + timedelta(min(max(day, -700_000), 2_900_000)))


def _labels(ids: pa.Array) -> Labels:
    names, codes = distinct(values.plain_labels(ids))
    return Labels([values.id_text(name) or None for name in names.to_pylist()], codes)


def _changes_inside(group: Impressions, column: Array | pa.Array) -> Array:
    """The rows whose value differs from that of the row before them in the same impression."""
    differs = changes(column)
    if np.count_nonzero(differs) == np.count_nonzero(differs.take(group.starts[1:-1] - 1)):
        return np.zeros(0, np.int64)
    return np.setdiff1d(np.flatnonzero(differs) + 1, group.starts, assume_unique=True)


def _cut_at(group: Impressions, depth: int, counts: Counter[str]) -> Impressions:
    position = group.rows["position"]
    deep = position > depth
    counts["rows_below_depth"] += int(np.count_nonzero(deep & (position != UNSHOWN)))
    rewards = {name: group.rows[name] * ~deep for name in rewards_in(group.rows)}
    position = np.where(deep, np.int32(UNSHOWN), position)
    return group.with_rows(Rows(group.rows | rewards, position=position))
