"""What every command that reads a log holds while it runs."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from ranklens.analysis.log_health import check_something_left, sampling_in
from ranklens.engine.cluster import cluster_at
from ranklens.engine.forks import Forks
from ranklens.engine.scan import scan
from ranklens.engine.tasks import Job
from ranklens.engine.workers import Progress, Threads, Workers
from ranklens.errors import RanklensError
from ranklens.logs.layout import Needs
from ranklens.logs.log import Log
from ranklens.logs.receipt import Receipt
from ranklens.logs.sources import Source, find_sources
from ranklens.options import Options
from ranklens.stats.tallies import Harvest
from ranklens.storage.locations import Location
from ranklens.storage.scratch import scratch_folder

_ROWS_TO_JUDGE = 200  # fewer may have gaps by chance


@dataclass(frozen=True)
class Request:
    inputs: Sequence[Any]
    options: Options
    progress: Progress | None = None
    may_fork: bool = False  # the process is ranklens's own
    other_outputs: Mapping[str, str] = field(
        default_factory=dict
    )  # that the caller will write, by option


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
            if any(
                isinstance(s.data, Location) and s.data.identity == output.identity for s in sources
            ):
                raise RanklensError(
                    f"{option} {output.name} would overwrite an input. Choose another name."
                )

    def open_log(self, sources: list[Source], needs: Needs, runs: Mapping[str, Any]) -> Log:
        log = Log(sources, self.options, needs, runs, self.scratch)
        self.protect(log.other_sources)
        return log

    def read(self, log: Log, job: Job) -> tuple[Harvest, Receipt]:
        """Run the job, and refuse a log of which too little could be used."""
        harvest, receipt = scan(log, job, self.workers, self.scratch)
        found, first = receipt.counts, log.sources[0].name
        name = first if len(log.sources) == 1 else f"{first} and {len(log.sources) - 1:,} more"
        traffic = harvest.tallies.tables.get("traffic")
        if (
            found["events"]
            and not found["matched_events"]
            and (traffic or found["open_window_impressions"])
        ):
            raise log.no_event_matches()
        check_something_left(name, found, traffic and traffic.of(None))
        if found["rewarded_ids"] == found["unmatched_rewarded_ids"] > 0:
            raise RanklensError(
                f"{name}: none of the ids in column {log.layout.roles['rewarded']!r} is in its "
                f"row's {log.layout.roles['doc']!r}. If the column holds a reward per document, "
                "use -c reward=."
            )
        # Names of files and kinds of event served only the checks, and need not reach a summary.
        counts = Counter(
            {key: n for key, n in found.items() if not key.startswith(("unfinished:", "event:"))}
        )
        counts.update(
            files=len(log.sources),
            unfinished_files=sum(key.startswith("unfinished:") for key in found),
        )
        assert traffic
        whole = [
            traffic.of(None).total(n) for n in ("shown_rows", "spanned_positions", "rewarded_rows")
        ]
        for file, rows in receipt.rows.items() or [
            (0, whole)
        ]:  # good files must not hide a bad one
            if rows[0] >= _ROWS_TO_JUDGE and not self.options.allow_gaps and sampling_in(*rows):
                counts[f"sampled:{os.path.basename(log.sources[file].name)}"] = 1
        return harvest, Receipt(+counts, receipt.sums, receipt.sample)


def _workers(request: Request) -> AbstractContextManager[Workers]:
    options = request.options
    if options.scheduler:
        return cluster_at(options.scheduler, request.progress)
    # The object stores' clients keep threads and sockets, which a fork would break.
    remote = (
        "://" in repr((request.inputs, options, request.other_outputs))
        if request.may_fork
        else True
    )
    kind = Forks if sys.platform == "linux" and not remote else Threads
    return nullcontext(kind(options.jobs, request.progress))


@contextmanager
def session_for(request: Request) -> Iterator[Session]:
    options = request.options
    paths = {"--save": options.save, "--output": options.output, **request.other_outputs}
    outputs = {option: Location.of(path) for option, path in paths.items() if path}
    if len({output.identity for output in outputs.values()}) < len(outputs):
        raise RanklensError(f"{' and '.join(outputs)} name the same file.")
    for option, output in outputs.items():
        output.check_writable(option)
    with scratch_folder(options.temp_dir) as scratch:
        sources = find_sources(request.inputs, scratch)
        with _workers(request) as workers:
            session = Session(options, sources, scratch, workers, outputs)
            session.protect(sources)
            if options.propensities and os.path.isfile(options.propensities):
                session.protect(find_sources([options.propensities], scratch))
            yield session
