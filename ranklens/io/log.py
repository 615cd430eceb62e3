"""A log with its runs and events, opened and checked but not yet read.

Opening looks only at headers, so that a wrong column name fails at once. The engine then reads
the rows, in parallel, through `Log.rows` and `Log.assembler`.
"""

import math
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ranklens.arrays.rows import Rows
from ranklens.errors import RanklensError, quote
from ranklens.io.columns.cells import Cells
from ranklens.io.columns.guardrails import find_guardrail
from ranklens.io.columns.layout import Layout, LayoutFinder, Needs
from ranklens.io.columns.padding import may_be_padded
from ranklens.io.columns.roles import (
    EVENTS,
    LOG,
    RUN,
    expected_names,
    parse_mapping,
    watched_names,
)
from ranklens.io.formats.base import Dialect, Reader, Wanted
from ranklens.io.formats.opening import decoding, open_reader
from ranklens.io.formats.sources import Source, find_sources, without_repeats
from ranklens.io.grouping.assembly import Assembler
from ranklens.io.inputs.events import EventRows, parse_window
from ranklens.io.inputs.log_rows import LogRows
from ranklens.io.inputs.run_order import check_run, ordered
from ranklens.io.inputs.runs import RunLayout, RunRows
from ranklens.io.inputs.shards import Piece, Shard, cells_of, first_reader
from ranklens.io.run_table import RunLists, RunTable
from ranklens.options import Options
from ranklens.storage.locations import Location

_PARTS_SAMPLED = 16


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
        parse_window(options.window)

        watched = watched_names(mapping, LOG, "user") if "user" in optional else ()
        dialect = Dialect(
            options.encoding_of("log"), _split(options.names), finder.expected, watched=watched
        )
        # The largest file sets the layout, so that the order of the files does not.
        by_size = sorted(sources, key=lambda source: (-source.size, source.name))
        self._reader = first_reader(by_size, dialect)
        finder.fields[LOG] = _fields_of(by_size, self._reader, dialect)
        events = self._find_events(options, mapping, scratch) if options.events else None
        if events:
            finder.fields[EVENTS] = _fields_of(*events)
        with decoding(self._reader.source):
            self.layout = self._find_layout(finder, events[1] if events else None)
        if finder.fields[LOG]:  # a field that is taken for null must not turn up far down a part
            used = [*self.layout.needed.values(), *self.layout.guardrails.values()]
            used += [*self.layout.labels.values(), *(v.column for v in self.layout.values.values())]
            dialect = replace(dialect, watched=(*watched, *(n.rpartition(".")[2] for n in used)))
        self.columns = self.layout.described() | self.columns
        if self.by_impression and not self.layout.impression:
            raise RanklensError(
                "A run is keyed by impression, but the log has no impression column. "
                "Name it with -c impression=NAME."
            )
        # Only the ids in a file can tell its events from those that match nothing.
        possible = [s for s in sources if events or _may_match(s, self._reader, self.layout)]
        if not possible:
            raise RanklensError(f"--where matches none of the log's {len(sources):,} files.")
        self.sources = without_repeats(possible, by_content=not self.layout.impression)
        self.counts["skipped_files"] = len(sources) - len(possible)
        self.counts["duplicate_files"] = len(possible) - len(self.sources)
        self.rows = LogRows(dialect, finder, self.layout, self._reader.source.name)
        self.assembler = Assembler(finder, self.layout, [source.name for source in self.sources])
        self.events = self._open_events(finder, *events) if events else None

    def _find_layout(self, finder: LayoutFinder, events: Reader | None) -> Layout:
        own = finder.columns(self._reader)
        theirs = finder.columns(events, EVENTS) if events else None
        finder.guardrails = [
            find_guardrail(name, own, theirs, finder.prices or ())
            for name in dict.fromkeys(finder.needs.guardrails)
        ]
        layout = finder.layout(self._reader)
        if (
            layout.doc
            and layout.values
            and "doc" not in layout.roles
            and may_be_padded(self._reader, layout.doc, layout.lists)
        ):
            return layout.with_optional("doc", layout.doc)
        return layout

    def column_of(self, role: str) -> str | None:
        """The log's likely column for a role that is not read."""
        return self.rows.finder.columns(self._reader).if_clear(role)

    @property
    def by_impression(self) -> dict[str, tuple[RunRows, list[Source]]]:
        """The runs that are as large as the log."""
        return {name: run for name, run in self.runs.items() if run[0].keyed_by == "impression"}

    def runs_by_query(self, counts: Counter[str]) -> dict[str, RunTable]:
        """The other runs, read into memory."""
        names = [name for name in self.runs if name not in self.by_impression]
        if not names:
            return {}
        with ThreadPoolExecutor(self.rows.finder.options.jobs) as pool:
            lists, own_counts = zip(*pool.map(self._read_run, names), strict=True)
        counts.update(sum(own_counts, Counter[str]()))
        return {"query": RunTable(dict(zip(names, lists, strict=True)), reused=True)}

    def _read_run(self, name: str) -> tuple[RunLists, Counter[str]]:
        run, sources = self.runs[name]
        pieces = tuple(Piece(number, source, None) for number, source in enumerate(sources))
        rows = Rows.concat(list(run.rows(Shard(pieces, 0), Counter())))
        if not rows:
            raise RanklensError(f"{sources[0].name} ranks no documents.")
        counts = Counter[str]()
        rows = ordered(rows, name, counts)
        check_run(name, counts)
        return RunLists.of(rows), counts

    def _open_run(
        self, name: str, given: Any, options: Options, mapping: dict[str, str], scratch: Location
    ) -> tuple[RunRows, list[Source]]:
        sources = without_repeats(find_sources([given], scratch), by_content=False)
        self.other_sources += sources
        dialect = Dialect(
            options.encoding_of("run"),
            _split(options.run_names),
            expected_names(mapping, RUN),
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
        return RunRows(dialect, mapping, layout.keyed_by, options.padding), sources

    def _find_events(
        self, options: Options, mapping: dict[str, str], scratch: Location
    ) -> tuple[list[Source], Reader, Dialect]:
        sources = without_repeats(find_sources(options.events, scratch), by_content=False)
        self.other_sources += sources
        dialect = Dialect(
            encoding=options.encoding_of("events"),
            expected=expected_names(mapping, EVENTS),
            watched=watched_names(mapping, EVENTS, "event"),
        )
        return sources, first_reader(sources, dialect), dialect

    def _open_events(
        self, finder: LayoutFinder, sources: list[Source], reader: Reader, dialect: Dialect
    ) -> tuple[EventRows, list[Source]]:
        events = EventRows(dialect, finder, timed="time" in self.layout.roles)
        with decoding(reader.source):
            roles = events.layout(reader).roles
        self.columns |= {f"events.{role}": ",".join(names) for role, names in roles.items()}
        self.events_reader = reader
        return replace(events, timed="time" in roles, valued="reward" in roles), sources

    def no_event_matches(self) -> RanklensError:
        assert self.events
        events, sources = self.events
        roles = events.layout(self.events_reader).roles
        ours = _example(self._reader, (*self.layout.impression, self.layout.roles["doc"]))
        theirs = _example(self.events_reader, (*roles["impression"], *roles["doc"]))
        return RanklensError(
            f"No event in {sources[0].name} matches a shown document. The log has {ours}; the "
            f"events have {theirs}. Check -c events.impression=NAME and -c events.doc=NAME."
        )


def _split(names: str | None) -> tuple[str, ...] | None:
    return tuple(name.strip() for name in names.split(",")) if names else None


def _fields_of(sources: list[Source], first: Reader, dialect: Dialect) -> list[str]:
    """Those of a sample of the parts, if their format leaves out the fields that are null."""
    if not first.omits_nulls or len(sources) == 1:
        return []
    sample = sources[:: math.ceil(len(sources) / _PARTS_SAMPLED)]
    readers = (open_reader(source, dialect) for source in sample)
    return list({name: 0 for r in readers if r and r.omits_nulls for name in r.columns})


def _example(reader: Reader, columns: tuple[str, ...]) -> str:
    wanted: Wanted = dict.fromkeys(columns, "text")
    for chunk in reader.read(None, {name: "text" for name in columns if name in reader.columns}):
        if chunk.count:
            cells = cells_of(reader, chunk, wanted).columns
            return ", ".join(f"{name} {quote(cells[name][0].as_py())}" for name in columns)
    return "no rows"


def _may_match(source: Source, reader: Reader, layout: Layout) -> bool:
    """False if the file's partition values alone fail a condition."""
    for where in layout.filters:
        column = where.column
        if column in source.partition and column not in reader.columns:
            cells = Cells(reader, {column: pa.array([source.partition[column]])}, 1, str)
            passes = where.condition.passes(where.sides(cells))[0]
            if not passes and cells.faults is None:
                return False
    return True
