"""One pass of a job over a log.

It assumes the cheapest about the log: that each impression's rows are adjacent, that none is
repeated, and that text files can be cut anywhere. A task that finds otherwise raises, and the pass
starts over without that assumption.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

from ranklens.engine import tasks
from ranklens.engine.compaction import compacted
from ranklens.engine.seen_ids import Scattered, SeenIds, recurring_keys
from ranklens.engine.side_inputs import SideInputs, read_side_inputs, spilled
from ranklens.engine.tasks import Job, Outcome, Spilled
from ranklens.engine.workers import Workers, dealt
from ranklens.errors import RanklensError
from ranklens.io.columns.cells import NeedsDigits
from ranklens.io.formats.base import SplitInsideQuotes
from ranklens.io.grouping.read_stats import ReadStats
from ranklens.io.grouping.repeats import NeedsIdentities
from ranklens.io.inputs.log_rows import LogRows
from ranklens.io.log import Log
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, partitions
from ranklens.summary.aggregates import PartialResult
from ranklens.summary.overflow import with_overflow


@dataclass
class _Known:
    """What earlier passes over a log have learnt and prepared."""

    rows: LogRows
    fallbacks: list[frozenset[str]]  # the optional roles to go without, in turn, if a pass fails
    split: bool = True
    scattered: bool = False
    beside: SideInputs | None = None
    partitioned: Spilled | None = None  # the log, as `rows` reads it

    def read_as(self, rows: LogRows) -> None:
        self.rows, self.partitioned = rows, None


_KNOWN = WeakKeyDictionary[Log, _Known]()


def _fallbacks(log: Log) -> list[frozenset[str]]:
    """An optional role must not fail a log. A bad time need not cost the ids, nor they the time."""
    optional = log.layout.optional.intersection(log.layout.roles)
    choices = (optional - {"time"}, optional & {"time"}, optional)
    return [roles for roles in dict.fromkeys(choices) if roles]


def scan(
    log: Log, job: Job, workers: Workers, scratch: Location, learns: bool = False
) -> tuple[PartialResult, ReadStats]:
    """A log can be scanned again. Each pass returns counts of its own, for the whole log.

    A job that `learns` the log's pairs or segments starts afresh in each shard, so it gets few.
    """
    known = _KNOWN.setdefault(log, _Known(log.rows, _fallbacks(log)))
    while True:
        try:
            known.beside = known.beside or read_side_inputs(log, workers, scratch, known.split)
            work = tasks.Work(job, log.assembler, known.beside.joined, scratch)
            outcomes, counts = _Attempt(log, known, work, workers, learns).run(known.beside)
            break
        except NeedsIdentities:
            known.read_as(replace(known.rows, identities=True))
        except NeedsDigits:
            known.read_as(replace(known.rows, digits=True))
        except Scattered:
            known.scattered = True
        except SplitInsideQuotes:
            known.split = False
        except RanklensError:
            if not known.fallbacks or known.beside is None:
                raise
            known.read_as(replace(known.rows, given_up=known.fallbacks.pop(0)))
    stats = sum((outcome.stats for outcome in outcomes), ReadStats(log.counts + counts))
    collected = with_overflow(PartialResult.merged([outcome.collected for outcome in outcomes]))
    spills = {name: compacted(own, workers, scratch) for name, own in collected.spills.items()}
    return replace(collected, spills=spills), stats


@dataclass(frozen=True)
class _Attempt:
    log: Log
    known: _Known
    work: tasks.Work
    workers: Workers
    learns: bool

    def run(self, beside: SideInputs) -> tuple[list[Outcome], Counter[str]]:
        known = self.known
        if not (known.scattered or beside.events or beside.runs):
            return self._in_place(), beside.counts
        known.partitioned = known.partitioned or spilled(
            known.rows, self.log.sources, self.workers, self.work.scratch, known.split
        )
        task = tasks.Regroup(self.work, known.partitioned.spill, beside.events, beside.runs)
        return self._regroup(task), beside.counts + known.partitioned.counts

    def _in_place(self) -> list[Outcome]:
        """Read the log as if grouped, prove that by its ids, and redo what is not."""
        rows = self.known.rows
        shards = rows.shards(self.log.sources, self.workers.jobs, self.known.split, self.learns)
        total = sum(shard.rows for shard in shards)
        read = self.workers.map(tasks.ReadShard(self.work, rows), shards, "Reading", total)
        joined = self._regroup(tasks.Regroup(self.work, _boundary_rows(read)))
        all_seen = [outcome.seen for outcome in read]
        recurring = recurring_keys(all_seen, self.workers, self.work.scratch)
        if recurring is None:
            return [*read, *joined]
        holds = self.workers.map(partial(SeenIds.holds_any, recurring=recurring), all_seen)
        touched = [shard for shard, held in zip(shards, holds, strict=True) if held]
        again = tasks.ReadShard(self.work, replace(rows, identities=True), recurring)
        read = [outcome for outcome, held in zip(read, holds, strict=True) if not held]
        read += self.workers.map(
            again, touched, "Joining repeated ids", sum(s.rows for s in touched)
        )
        return [*read, *self._regroup(tasks.Regroup(self.work, _boundary_rows(read)))]

    def _regroup(self, task: tasks.Regroup) -> list[Outcome]:
        beside = [*task.runs.values(), *([task.events] if task.events else [])]
        parts = partitions(max(spill.rows for spill in (task.rows, *beside)))
        return self.workers.map(
            task,
            dealt(parts, self.workers.jobs * (1 if self.learns else 8)),
            "Regrouping",
            task.rows.rows,
        )


def _boundary_rows(outcomes: list[tasks.ShardOutcome]) -> Spill:
    return sum((outcome.boundary_rows for outcome in outcomes), Spill())
