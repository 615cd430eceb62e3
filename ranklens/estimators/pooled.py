"""The policy-aware estimator: propensities pooled over all impressions of a query.

A reward on a document is worth its mean discount over its mean propensity, both taken over the
query's impressions. Pooling the discount too keeps the estimate unbiased for rankers whose order
varies with the position shown, as `logged` does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ranklens.arrays import Array
from ranklens.arrays.index import KeyIndex
from ranklens.arrays.keys import mix, pair_keys
from ranklens.arrays.rows import Rows
from ranklens.estimators.click_models import Propensities
from ranklens.estimators.extremes import Extremes
from ranklens.estimators.plan import Plan
from ranklens.estimators.terms import (
    clipped_at,
    family_name,
    gain_factors,
    per_impression,
    tally_terms,
    weight_sums,
)
from ranklens.io.batch import Batch
from ranklens.io.columns.cells import UNSHOWN
from ranklens.options import LOGGED
from ranklens.rankers.ranking import Ranking
from ranklens.rankers.selection import Selection
from ranklens.storage.locations import Location
from ranklens.storage.spill import Spill, SpillWriter
from ranklens.storage.sums import SumWriter, summed
from ranklens.summary.aggregates import Accumulator, Aggregates, Segment
from ranklens.summary.segments import Units, segment_keys
from ranklens.summary.table import Column, Table

# In place of a document, on the row that counts impressions.
_WHOLE_QUERY = np.uint64(0xD6E8FEB86659FD93)


def _keys_of(segments: Sequence[Segment]) -> Array:
    """Without --by the key is 0, which takes no room on disk."""
    return np.asarray(segment_keys(segments) - segment_keys([()]))


def _sum_names(plan: Plan) -> dict[str, list[str]]:
    names = [LOGGED, *(ranker.name for ranker in plan.rankers)]
    return {name: [f"sum:{metric}:{name}" for metric in plan.metric_names] for name in names}


class PoolCollector:
    """Writes, by query, the sums for each document and the rewarded rows."""

    def __init__(self, plan: Plan, scratch: Location) -> None:
        self._names = _sum_names(plan)
        self._sums = SumWriter(scratch, home="query")
        self._rewards = SpillWriter(scratch, buffer_bytes=8 << 20)

    def add(
        self,
        batch: Batch,
        orders: Mapping[str, Ranking],
        looks: Propensities,
        units: Units,
        segments: list[Segment],
    ) -> None:
        assert batch.docs is not None
        queries, of_impression = mix(batch.queries), _keys_of(segments).take(units.segments)

        def keyed(impression_index: Array, docs: Array) -> Rows:
            query, segment = queries.take(impression_index), of_impression.take(impression_index)
            return Rows(key=pair_keys(query + segment, docs), query=query, segment=segment)

        def add_sums(impression_index: Array, docs: Array, sums: Mapping[str, Array]) -> None:
            columns = [
                "sum:propensity",
                *(name for names in self._names.values() for name in names),
            ]
            zeros = np.zeros(len(impression_index))
            self._sums.add(
                Rows(
                    keyed(impression_index, docs),
                    **{name: sums.get(name, zeros) for name in columns},
                )
            )

        rows = Selection(batch)
        shown = rows if batch.all_shown else rows.subset(np.flatnonzero(batch.position != UNSHOWN))
        sums = {"sum:propensity": np.zeros(len(rows))}
        sums["sum:propensity"][shown.indices] = looks.propensities(shown)
        for name, order in orders.items():
            if listed := order.exposure():
                add_sums(
                    listed.impression_index,
                    listed.docs,
                    dict(zip(self._names[name], listed.discounts, strict=True)),
                )
            else:
                sums |= zip(self._names[name], order.discounts(rows), strict=True)
        add_sums(rows.impression_index, batch.docs, sums)
        add_sums(
            np.arange(len(batch)),
            np.full(len(batch), _WHOLE_QUERY),
            {"sum:propensity": np.ones(len(batch))},
        )

        rewarded = Selection(batch, batch.rewarded)
        rewards = keyed(rewarded.impression_index, rewarded.take(batch.docs))
        rewards |= {
            "impression": rewarded.broadcast(batch.keys),
            "reward": rewarded.take(batch.reward),
        }
        if units.buckets is not None:
            rewards["bucket"] = rewarded.broadcast(units.buckets)
        if looks.table is not None:
            rewards["parameter"] = looks.parameters(rewarded, rewarded.position)
        self._rewards.add(rewards, rewards["query"])

    def finish(self) -> dict[str, Spill]:
        return {"pool": self._sums.finish(), "pool rewards": self._rewards.finish()}


@dataclass(frozen=True)
class Pool:
    """The second step, which needs all of a query's sums in one place."""

    plan: Plan
    segments: tuple[Segment, ...]
    sums: Spill
    rewards: Spill

    def aggregates(self, partitions: list[range]) -> Aggregates:
        accumulator = Accumulator()
        accumulator.numbers(self.segments)
        for partition in partitions:
            if not (table := summed(self.sums.stream(partition))):
                continue
            across = Rows(table, key=table["key"] - table["segment"])
            if self.plan.by:
                self._accumulator(accumulator, table, partition, per_segment=True)
                across = summed([across])
            self._accumulator(accumulator, across, partition, per_segment=False)
        return accumulator.finish()

    def _accumulator(
        self, accumulator: Accumulator, table: Rows, partition: range, per_segment: bool
    ) -> None:
        plan, metrics = self.plan, self.plan.metric_names
        index, numbers = KeyIndex(table["key"]), KeyIndex(_keys_of(self.segments))
        home = table["query"] + table["segment"] if per_segment else table["query"]
        counting_rows = index.find(pair_keys(home, np.full(table.count, _WHOLE_QUERY)))
        impressions, seen = table["sum:propensity"][counting_rows], table["sum:propensity"] > 0
        weights = impressions / np.where(seen, table["sum:propensity"], np.inf)
        sums = {
            name: [table[column] for column in columns]
            for name, columns in _sum_names(plan).items()
        }
        discounts = {
            name: [total / impressions for total in totals] for name, totals in sums.items()
        }
        factors = gain_factors(discounts, metrics)
        units = Units(numbers.find(table["segment"]), len(self.segments), None)
        unshown: dict[Column, Array] = {
            (n, m): units.total(total * ~seen)
            for n, totals in sums.items()
            for m, total in zip(metrics, totals, strict=True)
        }
        accumulator.add(
            f"{family_name('pooled', False, per_segment)}/unshown",
            Table.per_segment("sum", unshown),
        )
        for clip in plan.clips if plan.pairs else ():
            extremes = Extremes(plan.pairs, metrics, clip)
            extremes.meet(discounts, weights, units)
            accumulator.add(
                f"{family_name('pooled', clip is not None, per_segment)}/extremes", extremes.table()
            )

        for rows in self.rewards.stream(partition):
            found = index.find(rows["key"] if per_segment else rows["key"] - rows["segment"])
            of_rewards = Units(
                numbers.find(rows["segment"]), len(self.segments), rows.get("bucket")
            )
            for clip in plan.clips:
                family = family_name("pooled", clip is not None, per_segment)
                corrected = rows["reward"] * clipped_at(weights[found], clip)
                terms = {column: corrected * factor[found] for column, factor in factors.items()}
                firsts, totals = per_impression(rows["impression"], list(terms.values()))
                tally_terms(accumulator, family, tuple(terms), totals, of_rewards.take(firsts))
                accumulator.add(
                    f"{family}/weights",
                    Table.per_segment("sum", weight_sums(weights[found], clip, of_rewards)),
                )
                if plan.model.fitted:  # a pair's rewards fall on positions as its propensities do
                    slopes = {column: -values for column, values in terms.items()}
                    accumulator.add(
                        f"{family}/gradient",
                        Table.sums(rows["parameter"], slopes, of_rewards.segments),
                    )
