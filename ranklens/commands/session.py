"""What every command that reads a log holds while it runs.

A session finds the sources, starts the workers and makes the temporary folder, and takes them down
however the command ends. It checks the outputs first, so that no work is done for nothing.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from ranklens.commands.outputs import checked_outputs
from ranklens.diagnostics.reading import checked
from ranklens.engine.cluster import cluster_at
from ranklens.engine.forks import Forks
from ranklens.engine.scan import scan
from ranklens.engine.tasks import Job
from ranklens.engine.workers import Progress, Threads, Workers
from ranklens.errors import RanklensError
from ranklens.io.columns.layout import Needs
from ranklens.io.formats.sources import Source, check_unchanged, find_sources
from ranklens.io.grouping.read_stats import ReadStats
from ranklens.io.log import Log
from ranklens.options import Options
from ranklens.storage.locations import Location
from ranklens.storage.scratch import scratch_folder
from ranklens.summary.aggregates import PartialResult


@dataclass(frozen=True)
class Request:
    inputs: Sequence[Any]
    options: Options
    progress: Progress | None = None
    may_fork: bool = False  # the process is ranklens's own
    other_outputs: Mapping[str, str] = field(default_factory=dict)  # the caller's, by option


@dataclass(frozen=True)
class Session:
    options: Options
    sources: list[Source]
    scratch: Location
    workers: Workers
    outputs: dict[str, Location]

    def protect(self, sources: Iterable[Source]) -> None:
        """Refuse to write over an input."""
        for option, output in self.outputs.items():
            if output.identity in (source.identity for source in sources):
                raise RanklensError(
                    f"{option} {output.name} would overwrite an input. Choose another name."
                )

    def open_log(self, sources: list[Source], needs: Needs, runs: Mapping[str, Any]) -> Log:
        log = Log(sources, self.options, needs, runs, self.scratch)
        self.protect(log.other_sources)
        return log

    def read(self, log: Log, job: Job, learns: bool = False) -> tuple[PartialResult, ReadStats]:
        """Run the job, and refuse a log of which too little could be used."""
        sources = [*log.sources, *log.other_sources]
        try:
            collected, stats = scan(log, job, self.workers, self.scratch, learns)
        except RanklensError:
            check_unchanged(sources)  # a change would be the real cause
            raise
        check_unchanged(sources)
        traffic = collected.aggregates.traffic
        return collected, checked(stats, log, traffic, self.options.allow_gaps)


def _workers(request: Request) -> AbstractContextManager[Workers]:
    options = request.options
    if options.scheduler:
        return cluster_at(options.scheduler, request.progress)
    # The object stores' clients keep threads and sockets, which a fork would break.
    may_fork = request.may_fork and sys.platform == "linux"
    if may_fork and "://" not in repr((request.inputs, options, request.other_outputs)):
        return nullcontext(Forks(options.jobs, request.progress))
    return nullcontext(Threads(options.jobs, request.progress))


@contextmanager
def session_for(request: Request, command: str | None = None) -> Iterator[Session]:
    """`command` is needed where it decides the kind of an output: see `outputs.KINDS`."""
    options = request.options
    outputs = checked_outputs(command, options, request.other_outputs)
    with scratch_folder(options.temp_dir) as scratch:
        sources = find_sources(request.inputs, scratch)
        with _workers(request) as workers:
            session = Session(options, sources, scratch, workers, outputs)
            session.protect(sources)
            if isinstance(options.propensities, str) and os.path.isfile(options.propensities):
                session.protect(find_sources([options.propensities], scratch))
            yield session
