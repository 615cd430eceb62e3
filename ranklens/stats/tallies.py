"""Tables by segment: the numbers of a summary, and what collects them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ranklens.arrays import Array
from ranklens.errors import RanklensError
from ranklens.options import MAX_SEGMENTS
from ranklens.stats.table import Table
from ranklens.storage.spill import Spill

Segment = tuple[str | None, ...]


def check_segment_count(count: int) -> None:
    if count > MAX_SEGMENTS:
        raise RanklensError(
            f"--by makes more than {MAX_SEGMENTS:,} segments, the limit. Choose a coarser column, "
            "or narrow the log with --where."
        )


class Tally:
    """Collects tables, numbering segments as they turn up."""

    def __init__(self) -> None:
        self.segments: dict[Segment, int] = {}
        self._tables: dict[str, list[Table]] = {}

    def numbers(self, segments: Sequence[Segment]) -> Array:
        numbers = [self.segments.setdefault(segment, len(self.segments)) for segment in segments]
        check_segment_count(len(self.segments))
        return np.array(numbers, np.int64)

    def add(self, name: str, table: Table) -> None:
        tables = self._tables.setdefault(name, [])
        tables.append(table)
        if (
            len(tables) > 32
            or len(tables) * table.values.size > 500_000 + 2 * tables[0].values.size
        ):
            tables[:] = [Table.combined(tables)]

    def add_all(self, tallies: "Tallies") -> None:
        numbers = self.numbers(tallies.segments)
        for name, table in tallies.tables.items():
            self.add(name, table.renumbered(numbers))

    def finish(self) -> "Tallies":
        ordered = sorted(self.segments, key=_natural_order)
        numbers = np.argsort([self.segments[segment] for segment in ordered])
        tables = {
            name: Table.combined([table.renumbered(numbers) for table in parts])
            for name, parts in self._tables.items()
        }
        return Tallies(tuple(ordered), tables)


def _natural_order(segment: Segment) -> list[tuple[bool, int, str]]:
    """Numbers by size, text by alphabet, and the empty label last."""
    return [
        (not label, len(label) if label and label.isdecimal() else 99, label or "")
        for label in segment
    ]


@dataclass(frozen=True)
class Tallies:
    segments: tuple[Segment, ...] = ()
    tables: dict[str, Table] = field(default_factory=dict)

    @staticmethod
    def merged(parts: Sequence["Tallies"]) -> "Tallies":
        tally = Tally()
        for part in parts:
            tally.add_all(part)
        return tally.finish()

    def __add__(self, other: "Tallies") -> "Tallies":
        return Tallies.merged([self, other])


@dataclass(frozen=True)
class Harvest:
    """What a job took from some impressions: tallies, and rows on disk for a later step."""

    tallies: Tallies = field(default_factory=Tallies)
    spills: dict[str, Spill] = field(default_factory=dict)

    @staticmethod
    def merged(parts: Sequence["Harvest"]) -> "Harvest":
        spills: dict[str, Spill] = {}
        for part in parts:
            spills |= {n: spills.get(n, Spill()) + spill for n, spill in part.spills.items()}
        return Harvest(Tallies.merged([part.tallies for part in parts]), spills)
