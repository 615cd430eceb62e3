"""A log's runs and events, read once and kept for every pass over the log.

Runs keyed by query are held in memory. So are events while they fit, and a grouped log then streams
past them. Larger events, and runs keyed by impression, are partitioned on disk, as the log must be.
"""

import threading
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ranklens.arrays.rows import Rows
from ranklens.engine.compaction import compacted
from ranklens.engine.tasks import Spilled, SpillShard
from ranklens.engine.workers import Threads, Workers, pulse
from ranklens.io.formats.sources import Source
from ranklens.io.grouping.assembly import Joined
from ranklens.io.grouping.event_index import INDEXING_BYTES, EventIndex
from ranklens.io.inputs.events import EventRows, last_event
from ranklens.io.inputs.shards import Input, Shard
from ranklens.io.log import Log
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill

EVENT_BYTES = 250 << 20
"""The most that events may take in memory, while they are indexed."""


class _TooMany(Exception):
    pass


@dataclass(frozen=True)
class SideInputs:
    joined: Joined
    counts: Counter[str]
    events: Spill | None = None  # unless they are in memory
    runs: dict[str, Spill] = field(default_factory=dict)  # keyed by impression


def spilled(
    rows: Input, sources: list[Source], workers: Workers, scratch: Location, split: bool
) -> Spilled:
    shards = rows.shards(sources, workers.jobs, split)
    total = sum(shard.rows for shard in shards)
    done = sum(workers.map(SpillShard(rows, scratch), shards, "Partitioning", total), Spilled())
    return replace(done, spill=compacted(done.spill, workers, scratch))


def read_side_inputs(log: Log, workers: Workers, scratch: Location, split: bool) -> SideInputs:
    counts = Counter[str]()
    joined, on_disk = Joined(log.runs_by_query(counts)), None
    if log.events:
        rows, sources = log.events
        try:
            events, own_counts = _in_memory(rows, sources, split)
        except _TooMany:
            partitioned = spilled(rows, sources, workers, scratch, split)
            events, own_counts, on_disk = Rows(), partitioned.counts, partitioned.spill
        rows.check(own_counts, log.events_reader)
        counts += own_counts
        index = EventIndex(events or _no_events(rows))
        joined = replace(joined, events=index, last_event=last_event(own_counts))
    runs = {
        name: spilled(*run, workers, scratch, split).spill
        for name, run in log.by_impression.items()
    }
    return SideInputs(joined, counts, on_disk, runs)


def _no_events(rows: EventRows) -> Rows:
    keys, rewards = np.zeros(0, np.uint64), np.zeros(0, np.int8)
    guardrails = {each.key: rewards for each in rows.finder.guardrails if each.source != "log"}
    return Rows(key=keys, doc=keys, reward=rewards, **guardrails)


def _in_memory(rows: EventRows, sources: list[Source], split: bool) -> tuple[Rows, Counter[str]]:
    """In threads whatever the workers are, since the events must end up in this process."""
    threads, store = Threads(rows.finder.options.jobs, None), _Store()

    def gather(shard: Shard) -> Counter[str]:
        counts = Counter[str]()
        for part in rows.rows(shard, counts):
            pulse(0)
            store.add(part)
        return counts

    counts = sum(threads.map(gather, rows.shards(sources, threads.jobs, split)), Counter[str]())
    pa.default_memory_pool().release_unused()  # the readers' buffers, before indexing needs room
    return store.columns.slice(0, store.count), counts


class _Store:
    """Columns that are filled in place, since joining parts would hold the events twice.

    Each is allocated for the most events that could fit. Only the filled part takes memory.
    """

    def __init__(self) -> None:
        self.columns, self.count = Rows(), 0
        self._lock = threading.Lock()

    def add(self, part: Rows) -> None:
        with self._lock:
            first, stop = self.count, self.count + part.count
            kinds = {n: np.result_type(c, self.columns.get(n, c)) for n, c in part.items()}
            room = EVENT_BYTES // (INDEXING_BYTES + sum(kind.itemsize for kind in kinds.values()))
            if stop > room:
                raise _TooMany
            for name, values in part.items():
                column = self.columns.get(name, values[:0])
                if len(column) < stop or column.dtype != kinds[name]:
                    self.columns[name] = np.empty(room, kinds[name])
                    self.columns[name][:first] = column[:first]
                self.columns[name][first:stop] = values
            self.count = stop
