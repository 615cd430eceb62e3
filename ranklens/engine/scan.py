"""One pass of a job over a log.

It assumes the cheapest about the log: that each impression's rows are adjacent, that none is
repeated, and that text files can be cut anywhere. A task that finds otherwise raises, and the pass
starts over without that assumption.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from ranklens.engine import tasks
from ranklens.engine.seen_ids import Scattered, SeenIds, recurring_keys
from ranklens.engine.tasks import Job, Outcome, Spilled
from ranklens.engine.workers import Workers, dealt
from ranklens.errors import RanklensError
from ranklens.io.formats.base import SplitInsideQuotes
from ranklens.io.formats.sources import Source
from ranklens.io.grouping.read_stats import ReadStats
from ranklens.io.grouping.repeats import NeedsIdentities
from ranklens.io.inputs.events import check_one_kind
from ranklens.io.inputs.shards import Input
from ranklens.io.log import Log
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, partitions
from ranklens.summary.aggregates import PartialResult


def scan(
    log: Log, job: Job, workers: Workers, scratch: Location
) -> tuple[PartialResult, ReadStats]:
    work = tasks.Work(job, log.assembler, log.runs_by_query(), scratch)
    attempt = _Attempt(log, work, workers, regroup=bool(log.events or log.by_impression))
    while True:
        try:
            if attempt.regroup:
                outcomes, counts = attempt.regrouped()
            else:
                outcomes, counts = attempt.in_place(), Counter()
            break
        except NeedsIdentities:
            attempt = replace(attempt, identities=True)
        except Scattered:
            attempt = replace(attempt, regroup=True)
        except SplitInsideQuotes:
            attempt = replace(attempt, split=False)
    stats = sum((outcome.stats for outcome in outcomes), ReadStats(log.counts + counts))
    return PartialResult.merged([outcome.collected for outcome in outcomes]), stats


@dataclass(frozen=True)
class _Attempt:
    log: Log
    work: tasks.Work
    workers: Workers
    regroup: bool
    identities: bool = False
    split: bool = True

    def in_place(self) -> list[Outcome]:
        """Read the log as if grouped, prove that by its ids, and redo what is not."""
        rows = replace(self.log.rows, identities=self.identities)
        shards = rows.shards(self.log.sources, self.workers.jobs, self.split)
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

    def regrouped(self) -> tuple[list[Outcome], Counter[str]]:
        """Partition the log on disk by impression, beside its events and runs."""
        log, events = self.log, None
        if log.events:
            events = self._spill(*log.events, "Reading events")
            check_one_kind(events.counts, log.events[1][0].name)
            if not events.spill.rows:
                raise RanklensError(f"{log.events[1][0].name} holds no events.")
        runs = {
            name: self._spill(*run, "Reading a run").spill
            for name, run in log.by_impression.items()
        }
        rows = self._spill(replace(log.rows, identities=self.identities), log.sources, "Reading")
        outcomes = self._regroup(tasks.Regroup(self.work, rows.spill, events, runs))
        return outcomes, (rows + (events or Spilled())).counts

    def _spill(self, rows: Input, sources: list[Source], doing: str) -> Spilled:
        shards = rows.shards(sources, self.workers.jobs, self.split)
        task = tasks.SpillShard(rows, self.work.scratch)
        return sum(self.workers.map(task, shards, doing, sum(s.rows for s in shards)), Spilled())

    def _regroup(self, task: tasks.Regroup) -> list[Outcome]:
        beside = [*task.runs.values(), *([task.events.spill] if task.events else [])]
        parts = partitions(max(spill.rows for spill in (task.rows, *beside)))
        return self.workers.map(
            task, dealt(parts, 8 * self.workers.jobs), "Regrouping", task.rows.rows
        )


def _boundary_rows(outcomes: list[tasks.ShardOutcome]) -> Spill:
    return sum((outcome.boundary_rows for outcome in outcomes), Spill())
