"""A log with its runs and events, opened and checked but not yet read.

Opening looks only at headers, so that a wrong column name fails at once. The engine then reads
the rows, in parallel, through `Log.rows` and `Log.assembler`.
"""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ranklens.arrays.rows import Rows
from ranklens.errors import RanklensError, quote
from ranklens.io.columns.cells import Cells, parse_prices
from ranklens.io.columns.layout import Layout, LayoutFinder, Needs
from ranklens.io.columns.roles import expected_names, parse_mapping, watched_names
from ranklens.io.formats.base import Dialect, Reader, Wanted
from ranklens.io.formats.opening import decoding
from ranklens.io.formats.sources import Source, find_sources, without_repeats
from ranklens.io.grouping.assembly import Assembler
from ranklens.io.inputs.events import EventRows, parse_window
from ranklens.io.inputs.log_rows import LogRows
from ranklens.io.inputs.runs import RunLayout, RunRows
from ranklens.io.inputs.shards import Piece, Shard, cells_of, first_reader
from ranklens.io.run_table import RunLists, RunTable
from ranklens.options import Options
from ranklens.storage.locations import Location


class Log:
    def __init__(
        self,
        sources: list[Source],
        options: Options,
        needs: Needs,
        runs: Mapping[str, Any],
        scratch: Location,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.columns: dict[str, str] = {}
        self.other_sources: list[Source] = []
        mapping = parse_mapping(options.column)
        self.runs = {
            n: self._open_run(n, given, options, mapping, scratch) for n, given in runs.items()
        }
        required = dict(needs.roles) | ({"doc": "--run"} if runs else {})
        if any(run.keyed_by == "query" for run, _ in self.runs.values()):
            required["query"] = "a run keyed by query"
        optional = tuple(role for role in needs.optional if role not in required)
        finder = LayoutFinder(options, replace(needs, roles=required, optional=optional))

        watched = watched_names(mapping, "", "user") if "user" in optional else ()
        dialect = Dialect(
            options.encoding_of("log"), _split(options.names), finder.expected, watched=watched
        )
        # The largest file sets the layout, so that the order of the files does not.
        self._reader = first_reader(sorted(sources, key=lambda s: (-s.size, s.name)), dialect)
        with decoding(self._reader.source):
            self.layout = finder.layout(self._reader)
        self.columns = self.layout.described() | self.columns
        if self.by_impression and not self.layout.impression:
            raise RanklensError(
                "A run is keyed by impression, but the log has no impression column. "
                "Name it with -c impression=NAME."
            )
        possible = [s for s in sources if _may_match(s, self._reader, self.layout)]
        if not possible:
            raise RanklensError(f"--where matches none of the log's {len(sources):,} files.")
        self.sources = without_repeats(possible, by_content=not self.layout.impression)
        self.counts["skipped_files"] = len(sources) - len(possible)
        self.counts["duplicate_files"] = len(possible) - len(self.sources)
        self.rows = LogRows(dialect, finder, self.layout, self._reader.source.name)
        self.assembler = Assembler(finder, self.layout, [source.name for source in self.sources])
        self.events = self._open_events(options, mapping, scratch) if options.events else None

    @property
    def by_impression(self) -> dict[str, tuple[RunRows, list[Source]]]:
        """The runs that are as large as the log."""
        return {name: run for name, run in self.runs.items() if run[0].keyed_by == "impression"}

    def runs_by_query(self) -> dict[str, RunTable]:
        """The other runs, read into memory."""
        names = [name for name in self.runs if name not in self.by_impression]
        if not names:
            return {}
        with ThreadPoolExecutor(self.rows.finder.options.jobs) as pool:
            lists = list(pool.map(self._read_run, names))
        return {"query": RunTable(dict(zip(names, lists, strict=True)), reused=True)}

    def _read_run(self, name: str) -> RunLists:
        run, sources = self.runs[name]
        pieces = tuple(Piece(number, source, None) for number, source in enumerate(sources))
        parts = list(run.rows(Shard(pieces, 0), Counter()))
        if not parts:
            raise RanklensError(f"{sources[0].name} ranks no documents.")
        return RunLists.of(Rows.concat(parts))

    def _open_run(
        self, name: str, given: Any, options: Options, mapping: dict[str, str], scratch: Location
    ) -> tuple[RunRows, list[Source]]:
        sources = without_repeats(find_sources([given], scratch), by_content=False)
        self.other_sources += sources
        dialect = Dialect(
            options.encoding_of("run"),
            _split(options.run_names),
            expected_names(mapping, "run."),
            trec=True,
        )
        reader = first_reader(sources, dialect)
        with decoding(reader.source):
            layout = RunLayout.find(reader, mapping)
        roles = {
            layout.keyed_by: ",".join(layout.key),
            "doc": layout.doc,
            "score": layout.score,
            "rank": layout.rank,
        }
        self.columns |= {f"run.{role}": column for role, column in roles.items() if column}
        return RunRows(dialect, mapping, layout.keyed_by), sources

    def _open_events(
        self, options: Options, mapping: dict[str, str], scratch: Location
    ) -> tuple[EventRows, list[Source]]:
        sources = without_repeats(find_sources(options.events, scratch), by_content=False)
        self.other_sources += sources
        watched = watched_names(mapping, "events.", "event")
        dialect = Dialect(
            options.encoding_of("events"), None, expected_names(mapping, "events."), watched=watched
        )
        timed = parse_window(options.window) is not None
        events = EventRows(dialect, mapping, parse_prices(options.rewards), timed)
        reader = first_reader(sources, dialect)
        with decoding(reader.source):
            roles = events.roles(reader)
        self.columns |= {f"events.{role}": ",".join(names) for role, names in roles.items()}
        return events, sources

    def no_event_matches(self) -> RanklensError:
        assert self.events
        events, sources = self.events
        reader = first_reader(sources, events.dialect)
        roles = events.roles(reader)
        ours = _example(self._reader, (*self.layout.impression, self.layout.roles["doc"]))
        theirs = _example(reader, (*roles["impression"], *roles["doc"]))
        return RanklensError(
            f"No event in {sources[0].name} matches a shown document. The log has {ours}; the "
            f"events have {theirs}. Check -c events.impression=NAME and -c events.doc=NAME."
        )


def _split(names: str | None) -> tuple[str, ...] | None:
    return tuple(name.strip() for name in names.split(",")) if names else None


def _example(reader: Reader, columns: tuple[str, ...]) -> str:
    wanted: Wanted = dict.fromkeys(columns, "text")
    for chunk in reader.read(None, {name: "text" for name in columns if name in reader.columns}):
        if chunk.count:
            cells = cells_of(reader, chunk, wanted).columns
            return ", ".join(f"{name} {quote(cells[name][0].as_py())}" for name in columns)
    return "no rows"


def _may_match(source: Source, reader: Reader, layout: Layout) -> bool:
    """False if the file's partition values alone fail a condition."""
    for condition, column, on_id, _ in layout.filters:
        if column in source.partition and column not in reader.columns:
            cells = Cells(reader, {column: pa.array([source.partition[column]])}, 1, str)
            passes = condition.passes(condition.sides(cells, column, on_id))[0]
            if not passes and cells.faults is None:
                return False
    return True
