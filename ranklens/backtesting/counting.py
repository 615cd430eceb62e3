"""The back-test's pass over the log: each document's record in each arm, and each arm's total.

A *group* is an arm within a segment. Nothing here depends on the propensities, so they may be
fitted from the same pass.
"""

from collections.abc import Sequence

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.keys import EMPTY_KEY, mix, pair_keys
from ranklens.arrays.rows import Rows
from ranklens.click_models.base import ClickModel
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.propensities.pairs import PairCollector, check_arm_count
from ranklens.storage.locations import Location
from ranklens.storage.sums import SumWriter
from ranklens.summary.aggregates import Accumulator, PartialResult
from ranklens.summary.keys import TableKey
from ranklens.summary.segments import OWN_UNIT, segment_keys, units_in
from ranklens.summary.table import Column, Table

UNITS = TableKey("arms by unit")
HALVES = ("first half", "second half")
WHOLE_QUERY = np.uint64(0xC2B2AE3D27D4EB4F)
"""In place of a document, on the cell whose showings count the query's impressions."""

_POSITION_STEP = np.uint64(0xD1342543DE82EF95)  # any large odd number


def half_of(mixed_queries: Array) -> Array:
    halves: Array = (mixed_queries & np.uint64(1)).view(np.int64)
    return halves


def record_keys(mixed_queries: Array, groups: Array, docs: Array) -> Array:
    """One key for a query and a document in a group."""
    return pair_keys(mix(mixed_queries + groups), docs)


class ArmCollector:
    def __init__(self, columns: Sequence[str], given: ClickModel | None, scratch: Location) -> None:
        """`columns` make the groups, with the arm last."""
        self._columns, self._given = columns, given
        self._arms: set[str | None] = set()
        self._sums = Accumulator()
        self._showings = SumWriter(scratch, home="query")
        self._rewards = SumWriter(scratch, home="query")

    def add(self, batch: Batch) -> None:
        self._arms.update(filter(None, batch.labels[self._columns[-1]].names))
        check_arm_count(self._columns[-1], len(self._arms))
        if self._given:
            self._given.curves_of(batch)  # refuses traffic that the curves do not cover
        unit = "user" if "user" in batch.ids else "impression"
        units = units_in(batch, self._columns, self._sums, unit)
        totals = batch.per_impression(batch.reward.astype(np.float64))
        sums: dict[Column, Array | None] = {("impressions",): None, ("reward",): totals}
        sums["squares",] = totals**2
        buckets = np.full(len(batch), OWN_UNIT) if units.buckets is None else units.buckets
        self._sums.add(UNITS, Table.sums(buckets, sums, units.segments))

        assert batch.docs is not None
        queries = mix(batch.queries)
        groups = segment_keys(list(self._sums.segments)).take(units.segments)
        named = batch.queries != EMPTY_KEY
        usable = (batch.position != UNSHOWN) & (batch.docs != EMPTY_KEY) & batch.per_row(named)
        whole = Rows(query=queries, group=groups, key=mix(queries + groups))
        rows = Rows({name: batch.per_row(column) for name, column in whole.items()})
        rows = _cells(rows, batch.docs, batch.position)
        whole = _cells(whole, np.full(len(batch), WHOLE_QUERY), np.ones(len(batch), np.int64))
        for part in (rows.filter(usable), whole.filter(named)):
            self._showings.add(Rows(part | {"sum:showings": np.ones(part.count)}))
        rewarded = batch.rewarded[usable.take(batch.rewarded)]
        reward = batch.reward.take(rewarded).astype(np.float64)
        sums_of_rewards = {"sum:reward": reward, "sum:squares": reward**2}
        self._rewards.add(Rows(rows.take(rewarded) | sums_of_rewards))

    def finish(self) -> PartialResult:
        spills = {"arm showings": self._showings.finish(), "arm rewards": self._rewards.finish()}
        return PartialResult(self._sums.finish(), spills)


def _cells(rows: Rows, docs: Array, positions: Array) -> Rows:
    """With the document and the position beside the query and the group, and in the key."""
    keys = pair_keys(rows["key"], docs)
    keys += positions.astype(np.uint64) * _POSITION_STEP
    return Rows(rows, key=keys, doc=docs, position=positions)


class HalvesCollector(PairCollector):
    """Counts for a fit on each half of the queries. The design's subsets are HALVES."""

    def add(self, batch: Batch, members: object = None) -> None:
        halves = half_of(mix(batch.queries))
        super().add(batch, {name: halves == number for number, name in enumerate(HALVES)})
