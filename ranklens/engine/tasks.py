"""The functions that workers run.

Each takes its inputs as arguments, returns small values and leaves rows on disk. So the same task
runs in a thread, a forked process or a cluster, and can be run again if its worker dies.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.keys import mix
from ranklens.arrays.rows import Rows, row_keys
from ranklens.engine.seen_ids import Scattered, SeenIds, SeenIdsWriter
from ranklens.engine.workers import pulse
from ranklens.io.batch import Batch
from ranklens.io.grouping.assembly import Assembler, Joined
from ranklens.io.grouping.event_index import EventIndex
from ranklens.io.grouping.impressions import Impressions
from ranklens.io.grouping.read_stats import ReadStats
from ranklens.io.inputs.log_rows import LogRows
from ranklens.io.inputs.run_order import ordered
from ranklens.io.inputs.shards import Input, Shard
from ranklens.io.run_table import RunLists, RunTable
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter
from ranklens.summary.aggregates import PartialResult


class Collector(Protocol):
    def add(self, batch: Batch) -> None: ...

    def finish(self) -> PartialResult: ...


Job = list[Callable[[Location], Collector]]
"""What makes the collectors of one task, given the folder for temporary files."""


@dataclass(frozen=True)
class Outcome:
    collected: PartialResult
    stats: ReadStats


@dataclass(frozen=True)
class ShardOutcome(Outcome):
    boundary_rows: Spill  # the rows of the impressions that may not be whole
    seen: SeenIds


@dataclass(frozen=True)
class Work:
    """What every task of one pass shares."""

    job: Job
    assembler: Assembler
    joined: Joined  # the runs and events that are in memory
    scratch: Location


class _Pipeline:
    """Takes whole impressions through a job."""

    def __init__(self, work: Work) -> None:
        self.stats = ReadStats()
        self._assembler = work.assembler
        self._collectors = [start(work.scratch) for start in work.job]

    def add(self, group: Impressions, joined: Joined) -> None:
        if (batch := self._assembler.batch(group, joined, self.stats)) is not None:
            for collector in self._collectors:
                collector.add(batch)

    def finish(self) -> tuple[PartialResult, ReadStats]:
        parts = [collector.finish() for collector in self._collectors]
        return PartialResult.merged(parts), self.stats


@dataclass(frozen=True)
class ReadShard:
    """Take each run of rows with one id for an impression, but set aside those that may not be."""

    work: Work
    rows: LogRows
    recurring: KeyIndex | None = None  # hashes that an earlier pass met more than once

    def __call__(self, shard: Shard) -> ShardOutcome:
        layout = self.rows.model
        pipeline = _Pipeline(self.work)
        boundary_rows, seen = SpillWriter(self.work.scratch), SeenIdsWriter(self.work.scratch)
        for rows in self.rows.rows(shard, pipeline.stats.counts):
            pulse(rows.count)
            group = Impressions.adjacent(rows)
            self.work.assembler.check_size(group)
            if layout.impression:
                self._refuse_if_shuffled(group)
                ends = np.array([0, len(group) - 1][: len(group)])
                if not self.recurring:
                    seen.add(group.keys)
                _hold_back(boundary_rows, group, ends)
                group = group.between(1, max(1, len(group) - 1))
            if self.recurring:
                again = self.recurring.find(mix(group.keys)) != self.recurring.absent
                _hold_back(boundary_rows, group, np.flatnonzero(again))
                group = group.keeping(~again)
            pipeline.add(group, self.work.joined)
        return ShardOutcome(*pipeline.finish(), boundary_rows.finish(), seen.finish())

    def _refuse_if_shuffled(self, group: Impressions) -> None:
        """Only a shortcut: the check of the hashes would notice too, a pass later."""
        single_rows = len(group) > max(1000, 0.9 * group.rows.count)
        if (
            single_rows
            and not self.rows.finder.needs.single_rows
            and np.median(group.rows["position"][:1000]) > 1
        ):
            raise Scattered


def _hold_back(boundary_rows: SpillWriter, group: Impressions, chosen: Array) -> None:
    lengths = group.starts[chosen + 1] - group.starts[chosen]
    boundary_rows.add(group.rows_of(chosen), np.repeat(mix(group.keys[chosen]), lengths))


@dataclass(frozen=True)
class Spilled:
    spill: Spill = field(default_factory=Spill)
    counts: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Spilled") -> "Spilled":
        return Spilled(self.spill + other.spill, self.counts + other.counts)


@dataclass(frozen=True)
class SpillShard:
    """Partition a log, its events or a run by impression."""

    rows: Input
    scratch: Location

    def __call__(self, shard: Shard) -> Spilled:
        writer, counts = SpillWriter(self.scratch), Counter[str]()
        for rows in self.rows.rows(shard, counts):
            pulse(rows.count)
            writer.add(rows, mix(rows["key"] if "key" in rows else row_keys(rows["impression"])))
        return Spilled(writer.finish(), counts)


@dataclass(frozen=True)
class Regroup:
    """Take the impressions in some partitions of the rows on disk through the job."""

    work: Work
    rows: Spill
    events: Spill | None = None  # unless they are in memory
    runs: dict[str, Spill] = field(default_factory=dict)  # keyed by impression

    def __call__(self, partitions: Sequence[range]) -> Outcome:
        pipeline = _Pipeline(self.work)
        for partition in partitions:
            if group := self._impressions(partition):
                pipeline.add(group, self._joined(partition, pipeline.stats.counts))
        return Outcome(*pipeline.finish())

    def _impressions(self, partition: range) -> Impressions | None:
        parts = []
        for rows in self.rows.stream(partition):
            pulse(rows.count)
            parts.append(rows)
            if len(parts) > 1:  # an overfull partition may be one endless id: refuse it early
                self.work.assembler.check_size(Impressions.regrouped(parts[-2]))
        return Impressions.regrouped(Rows.concat(parts)) if parts else None

    def _joined(self, partition: range, counts: Counter[str]) -> Joined:
        joined = self.work.joined
        if self.runs:
            lists = {
                name: RunLists.of(ordered(spill.read(partition), name, counts))
                for name, spill in self.runs.items()
            }
            joined = replace(joined, runs=joined.runs | {"impression": RunTable(lists)})
        if self.events is not None:
            assert joined.events  # which is empty, and so stands in where a partition has none
            events = self.events.read(partition)
            joined = replace(joined, events=EventIndex(events)) if events else joined
        return joined
