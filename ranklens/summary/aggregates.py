"""Tables by segment: the numbers of a summary, and what collects them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ranklens.arrays import Array
from ranklens.errors import RanklensError
from ranklens.options import MAX_SEGMENTS
from ranklens.storage.spill import Spill
from ranklens.summary.keys import TableKey
from ranklens.summary.table import Table

Segment = tuple[str | None, ...]
TRAFFIC = TableKey("traffic")


class Accumulator:
    """Collects tables, numbering segments as they turn up."""

    def __init__(self) -> None:
        self.segments: dict[Segment, int] = {}
        self._tables: dict[TableKey, list[Table]] = {}

    def numbers(self, segments: Sequence[Segment]) -> Array:
        numbers = [self.segments.setdefault(segment, len(self.segments)) for segment in segments]
        if len(self.segments) > MAX_SEGMENTS:
            raise RanklensError(
                f"--by makes more than {MAX_SEGMENTS:,} segments, the limit. Choose a coarser "
                "column, or narrow the log with --where."
            )
        return np.array(numbers, np.int64)

    def add(self, name: TableKey, table: Table) -> None:
        tables = self._tables.setdefault(name, [])
        tables.append(table)
        if (
            len(tables) > 32
            or len(tables) * table.values.size > 500_000 + 2 * tables[0].values.size
        ):
            tables[:] = [self._kept(name, Table.combined(tables))]

    def _kept(self, name: TableKey, table: Table) -> Table:
        """What stays in memory of a table that has grown."""
        return table

    def add_all(self, aggregates: "Aggregates") -> None:
        numbers = self.numbers(aggregates.segments)
        for name, table in aggregates.tables.items():
            self.add(name, table.renumbered(numbers))

    def finish(self) -> "Aggregates":
        ordered = sorted(self.segments, key=_natural_order)
        numbers = np.argsort([self.segments[segment] for segment in ordered])
        tables = {
            name: Table.combined([table.renumbered(numbers) for table in parts])
            for name, parts in self._tables.items()
        }
        return Aggregates(tuple(ordered), tables)


def _natural_order(segment: Segment) -> list[tuple[bool, int, str]]:
    """Numbers by size, text by alphabet, and the empty label last."""
    return [
        (not label, len(label) if label and label.isdecimal() else 99, label or "")
        for label in segment
    ]


@dataclass(frozen=True)
class Aggregates:
    segments: tuple[Segment, ...] = ()
    tables: dict[TableKey, Table] = field(default_factory=dict)

    @staticmethod
    def merged(parts: Sequence["Aggregates"]) -> "Aggregates":
        accumulator = Accumulator()
        for part in parts:
            accumulator.add_all(part)
        return accumulator.finish()

    @property
    def traffic(self) -> Table | None:
        """The log's counts by segment. None if no impression was read."""
        return self.tables.get(TRAFFIC)


@dataclass(frozen=True)
class PartialResult:
    """What a job took from some impressions: tallies, and rows on disk for a later step."""

    aggregates: Aggregates = field(default_factory=Aggregates)
    spills: dict[str, Spill] = field(default_factory=dict)

    @staticmethod
    def merged(parts: Sequence["PartialResult"]) -> "PartialResult":
        spills: dict[str, Spill] = {}
        for part in parts:
            spills |= {n: spills.get(n, Spill()) + spill for n, spill in part.spills.items()}
        return PartialResult(Aggregates.merged([part.aggregates for part in parts]), spills)
